package policy

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/adaptived/adaptived/adaptive"
)

// withPolicy is withSample for a policy's text.
func withPolicy(t *testing.T, text string, test func(*testing.T, *adaptive.Limiter)) {
	t.Helper()
	p := parsed(t, text)
	synctest.Test(t, func(t *testing.T) { test(t, newLimiter(t, adaptive.WithPolicy(p))) })
}

func from(address, key string) adaptive.Request {
	return adaptive.Request{Key: key, Address: netip.MustParseAddr(address)}
}

func TestMethodsAndPlaceholders(t *testing.T) {
	withPolicy(t, `
rules:
  - {name: listed, match: {resource: ["POST /login", "GET /users/{id}", /a/:b/c, "/exact/{$}"]}, limit: 0/s}
  - {name: writes, match: {resource: /items/*, method: [put, DELETE]}, limit: 0/s}
resources:
  - {match: /items/*, mode: strict}
  - {match: "DELETE /items/{id}", exempt: true}`, func(t *testing.T, l *adaptive.Limiter) {
		for call, want := range map[string]string{
			"POST /login": "listed", "post /LOGIN/": "listed", "GET /login": "", " /login": "", " POST /login": "listed",
			"GET /users/7": "listed", "HEAD /Users/7;x": "listed", "GET /users/7/posts": "", "GET /users": "", "PUT /users/7": "",
			"PUT /a/1/c": "listed", "PUT /a/1/2/c": "", "GET /exact": "listed", "GET /exact/x": "",
			"PUT /items/1": "writes", "POST /items/1": "", "DELETE /items/1": "", "DELETE /items/1/all": "writes",
		} {
			method, resource, _ := strings.Cut(call, " ")
			if d, _ := l.Allow(t.Context(), adaptive.Request{Method: method, Resource: resource}); d.Rule != want {
				t.Errorf("%s is refused by %q, want %q", call, d.Rule, want)
			}
		}
	})
}

func TestAddressesInMatchAndPer(t *testing.T) {
	withPolicy(t, `
rules:
  - name: r
    per: [address]
    limit: 2/h
    overrides: [{match: {address: [172.16.0.0/12, "2001:db8:1::/48", 192.0.2.7]}, limit: unlimited}]`, func(t *testing.T, l *adaptive.Limiter) {
		for _, office := range []string{"172.31.255.1", "::ffff:172.16.0.1", "2001:db8:1:2::3", "192.0.2.7"} {
			admit(t, l, from(office, "k"), 5)
		}
		admit(t, l, from("172.32.0.1", "one token"), 1)
		expect(t, l, from("::ffff:172.32.0.1", "another"), 1, "r")
		admit(t, l, from("2001:db8:2::1", "k"), 1)
		expect(t, l, from("2001:db8:2::2", "k"), 1, "r")
	})
}

func TestAPreflightMeetsOnlyTheRulesThatNameOptions(t *testing.T) {
	withPolicy(t, `rules: [{name: all, per: [method], limit: 1/h}, {name: options, match: {method: OPTIONS}, limit: 4/h}]`, func(t *testing.T, l *adaptive.Limiter) {
		expect(t, l, adaptive.Request{Method: "OPTIONS"}, 1, "all")
		expect(t, l, adaptive.Request{Method: "OPTIONS", Preflight: true}, 3, "options")
		expect(t, l, adaptive.Request{Method: "GET"}, 1, "all")
		expect(t, l, adaptive.Request{Method: "get"}, 0, "all")
	})
}

func TestExplainSaysWhatWasNotGiven(t *testing.T) {
	withPolicy(t, `
rules:
  - {name: free, match: {resource: "POST /a", labels: {plan: free}}, limit: 1/s}
  - {name: elsewhere, match: {resource: /b, labels: {plan: free}}, limit: 1/s}
  - {name: each, per: [address, key], limit: 1/s, overrides: [{match: {labels: {region: eu}}, limit: 2/s}]}`, func(t *testing.T, l *adaptive.Limiter) {
		e := must(l.Explain(t.Context(), adaptive.Request{Resource: "/a"}))
		if got := fmt.Sprint(e.NotGiven); got != "[{free 0 [method label.plan]} {each 0 [address]} {each 1 [label.region]}]" || !strings.Contains(e.Summary, "label.plan") {
			t.Errorf("got %s and %q", got, e.Summary)
		}
		all := from("192.0.2.1", "k")
		all.Resource, all.Method, all.Labels = "/a", "GET", []adaptive.Label{{Name: "plan", Value: "pro"}, {Name: "region", Value: "us"}}
		if e := must(l.Explain(t.Context(), all)); e.NotGiven != nil {
			t.Errorf("got %v for a call that gives everything", e.NotGiven)
		}
	})
}

func TestCheckObjectsToWhatCanNeverMatchAndLoadDoesNot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.yaml")
	for fields, want := range map[string]string{
		`match: {key: 172.16.0.0/12}`:                                                     "write address: 172.16.0.0/12",
		`match: {resource: PSOT /login}`:                                                  "PSOT is not a method",
		`match: {resource: "/search?q=*"}`:                                                "without its query",
		`match: {resource: POST /login, method: GET}`:                                     "does not list POST",
		`match: {resource: /ping}`:                                                        "exempt",
		`match: {method: GET}, overrides: [{match: {method: PUT}, limit: 2/s}]`:           "with that method",
		`match: {resource: /a/*}, overrides: [{match: {resource: /b}, limit: 2/s}]`:       "with that resource",
		`overrides: [{match: {key: a}, limit: 2/s}, {match: {key: a}, limit: 3/s}]`:       "override 1 takes",
		`match: {key: "2001:db8::/64", resource: [/ping, "GET /u/{id}"], method: HEAD}`:   "",
		`match: {resource: /a/*}, overrides: [{match: {resource: "/{x}/b"}, limit: 2/s}]`: "",
	} {
		write(t, path, "rules: [{name: r, limit: 1/s, "+fields+"}]\nresources: [{match: /ping, exempt: true}]")
		must(Load(path))
		if _, err := Check(path); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}

func TestTheHashFollowsWhatAPolicyMeans(t *testing.T) {
	hash := func(text string) string {
		return newLimiter(t, adaptive.WithPolicy(parsed(t, text))).Status().Policy.Hash
	}
	const rules = "rules: [{name: a, limit: 1/s}, {name: b, limit: 5/m}]\n"
	first := hash(rules)
	if same := hash("# a comment\nrules: [{name: b, limit: 5 per minute}, {name: a, limit: 1/s}]"); same != first || first == "" {
		t.Errorf("the same policy has the hashes %q and %q", first, same)
	}
	for _, other := range []string{strings.Replace(rules, "5", "6", 1), rules + "adaptive: {beta: 2}", rules + "identify: {trusted_proxies: []}"} {
		if hash(other) == first {
			t.Errorf("the hash overlooks a change: %s", other)
		}
	}
}
