package adaptivehttp_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/degrade"
)

const (
	proxy    = "10.0.0.1:4711"
	stranger = "192.0.2.7:4711"
)

func rules(r ...adaptive.Rule) adaptive.Policy { return adaptive.Policy{Rules: r} }

func blockAll() adaptive.Rule {
	return adaptive.Rule{Name: "closed", Limit: adaptive.Per(0, time.Second)}
}

func fivePerKey(t *testing.T, overrides ...adaptive.Override) *adaptive.Limiter {
	return limiterOf(t, adaptive.Policy{
		Identify: adaptive.Identify{
			TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
			KeyHeader:      "x-api-key",
			PriorityHeader: "X-Priority",
			LabelHeaders:   map[string]string{"site": "host"},
		},
		Rules: []adaptive.Rule{{Name: "per-key", Per: []string{"key"}, Limit: adaptive.Per(5, time.Minute), Overrides: overrides}},
	})
}

// passing sends 100 requests, with each # in a header line replaced by the request's number.
func passing(h http.Handler, peer, header string, lines ...string) (passed int) {
	for i := range 100 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = strings.ReplaceAll(peer, "#", strconv.Itoa(i))
		for _, line := range lines {
			r.Header.Add(header, strings.ReplaceAll(line, "#", strconv.Itoa(i)))
		}
		if h.ServeHTTP(w, r); w.Code == http.StatusOK {
			passed++
		}
	}
	return passed
}

func TestAClientCannotMintQuotas(t *testing.T) {
	for name, c := range map[string]struct {
		peer, header string
		lines        []string
		key          string
	}{
		"untrusted peer":    {stranger, "X-Forwarded-For", []string{"198.51.100.#"}, "192.0.2.7"},
		"proxy appends":     {proxy, "X-Forwarded-For", []string{"198.51.100.#, 203.0.113.7"}, "203.0.113.7"},
		"proxy adds a line": {proxy, "X-Forwarded-For", []string{"198.51.100.#", "203.0.113.7:#"}, "203.0.113.7"},
		"malformed entry":   {proxy, "X-Forwarded-For", []string{"198.51.100.#, junk#"}, "10.0.0.1"},
		"one IPv6 network":  {"[2001:db8::#]:1", "", nil, "2001:db8::/64"},
		"second key first":  {stranger, "X-Api-Key", []string{"#", "mine"}, "192.0.2.7"},
		"second key last":   {stranger, "X-Api-Key", []string{"mine", "#"}, "192.0.2.7"},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := fivePerKey(t)
			passed := passing(adaptivehttp.Handler(l, answering(http.StatusOK)), c.peer, c.header, c.lines...)
			if _, err := l.Allow(t.Context(), adaptive.Request{Key: c.key}); passed != 5 || err == nil {
				t.Errorf("%s: %d passed and then %s got %v, want 5 and a refusal", name, passed, c.key, err)
			}
		})
	}
}

func TestKeysFromTheHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := adaptivehttp.Handler(fivePerKey(t, adaptive.Override{
			Match: adaptive.Match{Key: []string{"partner-1", "172.16.*"}}, Limit: adaptive.Unlimited(),
		}), answering(http.StatusOK))
		long := strings.Repeat("k", 5000)
		for _, c := range []struct {
			peer, key string
			want      int
		}{
			{stranger, "partner-1", 100}, {"172.16.0.1:1", "", 100}, {stranger, "172.16.0.1", 5},
			{stranger, "192.0.2.7", 5}, {stranger, "", 5}, {stranger, long + "a", 5}, {stranger, long + "b", 5},
		} {
			if got := passing(h, c.peer, "X-Api-Key", c.key); got != c.want {
				t.Errorf("%d passed from %s with the key %.20q, want %d", got, c.peer, c.key, c.want)
			}
		}
	})
}

func TestDescribeFollowsThePolicy(t *testing.T) {
	l, r := fivePerKey(t), httptest.NewRequest(http.MethodGet, "http://shop.example/a//b", nil)
	r.RemoteAddr, r.Header = proxy, http.Header{"X-Api-Key": {"ada"}, "X-Priority": {"high"}}
	if got := fmt.Sprint(adaptivehttp.Describe(l, r)); got != "{/a/b []  GET false ada 10.0.0.1 high 0 0 0 [{site shop.example}]}" {
		t.Errorf("the request is %s", got)
	}
	if err := l.SetPolicy(adaptive.Policy{}); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(adaptivehttp.Describe(l, r)); got != "{/a/b []  GET false 10.0.0.1 10.0.0.1 normal 0 0 0 []}" {
		t.Errorf("with no policy the request is %s", got)
	}
}

// retry spends a rule's quota, and checks that a retry at the Retry-After it returns passes.
func retry(t *testing.T, rule adaptive.Rule) string {
	h := adaptivehttp.Handler(limiterOf(t, rules(rule)), answering(http.StatusOK))
	w := record(h, http.MethodGet, "/")
	for i := 0; i < 100 && w.Code == http.StatusOK; i++ {
		w = record(h, http.MethodGet, "/")
	}
	wantAnswer(t, w, http.StatusTooManyRequests, "refuse", "rule")
	header := w.Header().Get("Retry-After")
	seconds, _ := strconv.Atoi(header)
	time.Sleep(time.Duration(seconds) * time.Second)
	if w := record(h, http.MethodGet, "/"); w.Code != http.StatusOK {
		t.Errorf("%v at %v: a retry after %q s got %d", rule.Algorithm, rule.Limit, header, w.Code)
	}
	return header
}

func TestARetryAtRetryAfterPasses(t *testing.T) {
	for rate, want := range map[float64]string{5: "1", 0.4: "3", 0.5: "2"} {
		synctest.Test(t, func(t *testing.T) {
			if got := retry(t, adaptive.Rule{Name: "r", Limit: adaptive.Per(rate, time.Second), Burst: 1}); got != want {
				t.Errorf("at %v/s Retry-After is %q, want %s", rate, got, want)
			}
		})
	}
	for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.LeakyBucket, adaptive.FixedWindow, adaptive.SlidingWindow} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(17300 * time.Millisecond)
			retry(t, adaptive.Rule{Name: "r", Algorithm: algorithm, Limit: adaptive.Per(7, time.Minute)})
		})
	}
}

func TestNoRetryAfterForACallThatCanNeverPass(t *testing.T) {
	w := record(adaptivehttp.Handler(limiterOf(t, rules(blockAll())), answering(http.StatusOK)), http.MethodGet, "/")
	wantAnswer(t, w, http.StatusTooManyRequests, "refuse", "rule")
	if h := w.Header(); h["Retry-After"] != nil || h.Get("RateLimit") != `"closed";r=0` || strings.Contains(w.Body.String(), "again") {
		t.Errorf("got %v %q", h, w.Body)
	}
}

func TestRateLimitHeadersDescribeTheTightestRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := adaptive.Match{Resource: []string{"/api"}}
		h := adaptivehttp.Handler(limiterOf(t, rules(
			adaptive.Rule{Name: "loose", Match: api, Limit: adaptive.Per(100, time.Minute)},
			adaptive.Rule{Name: `é "x"`, Match: api, Algorithm: adaptive.FixedWindow, Limit: adaptive.Per(2, time.Minute)},
		)), answering(http.StatusOK))
		const name = `%C3%A9 %22x%22`
		time.Sleep(15 * time.Second)
		for _, want := range []struct{ left, rule string }{{"1", ""}, {"0", ""}, {"0", name}} {
			got := record(h, http.MethodGet, "/api").Header()
			if got.Get("RateLimit-Policy") != `"`+name+`";q=2;w=60` || got.Get("RateLimit") != `"`+name+`";r=`+want.left+";t=45" ||
				got.Get("Adaptived-Rule") != want.rule {
				t.Errorf("the headers are %v, want %+v", got, want)
			}
		}
		if got := record(h, http.MethodGet, "/other").Header(); len(got) > 0 {
			t.Errorf("with no rule the headers are %v", got)
		}
	})
}

func TestQuotaHeaders(t *testing.T) {
	for q, want := range map[adaptive.Quota][2]string{
		{Rule: "a", Limit: 3, Remaining: 2}:                                   {`"a";q=3;qu="concurrent-requests"`, `"a";r=2`},
		{Rule: "a", Limit: 5, Period: 100 * time.Millisecond, Reset: 1}:       {`"a";q=50;w=1`, `"a";r=0;t=1`},
		{Rule: "a", Limit: 1, Period: 2500 * time.Millisecond, Remaining: -1}: {`"a";q=1;w=3`, `"a";r=0`},
		{Rule: " a\\%\r\n\x7f ", Period: time.Hour, Reset: adaptive.Never}:    {`"%20a%5C%25%0D%0A%7F%20";q=0;w=3600`, `"%20a%5C%25%0D%0A%7F%20";r=0`},
		{Rule: "a", Limit: adaptive.MaxCount, Period: adaptive.MinPeriod}:     {`"a";q=999999999999999;w=1`, `"a";r=0`},
	} {
		got := string(adaptivehttp.AppendQuotaHeaders(nil, q))
		if got != "Ratelimit-Policy: "+want[0]+"\r\nRatelimit: "+want[1]+"\r\n" {
			t.Errorf("%+v gives %q, want %q", q, got, want)
		}
	}
}

func TestThePolicysFallbackBeatsTheOption(t *testing.T) {
	degrading, rejecting := blockAll(), blockAll()
	degrading.OnLimit = adaptive.Degrade
	rejecting.Name, rejecting.Match.Resource = "hard", []string{"/list/hard"}
	p := rules(degrading, rejecting)
	p.Resources = []adaptive.Resource{{Match: []string{"/list*"}, Fallback: &degrade.Response{Status: http.StatusAccepted, Body: "[]"}}}
	l := limiterOf(t, p)
	plain := adaptivehttp.Handler(l, answering(http.StatusOK))
	optioned := adaptivehttp.Handler(l, answering(http.StatusOK), adaptivehttp.WithFallback(answering(http.StatusTeapot)))

	wantAnswer(t, record(plain, http.MethodGet, "/list"), http.StatusAccepted, "degrade", "rule")
	wantAnswer(t, record(optioned, http.MethodGet, "/list"), http.StatusAccepted, "degrade", "rule")
	wantAnswer(t, record(optioned, http.MethodGet, "/other"), http.StatusTeapot, "degrade", "rule")
	wantAnswer(t, record(plain, http.MethodGet, "/other"), http.StatusTooManyRequests, "refuse", "rule")
	wantAnswer(t, record(optioned, http.MethodGet, "/list/hard"), http.StatusTooManyRequests, "refuse", "rule")
}

func TestAStreamKeepsItsSlotInAConcurrencyRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiterOf(t, rules(adaptive.Rule{Name: "streams", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1)}))
		const length = 10 * adaptive.DefaultLeaseTimeout
		h := adaptivehttp.Handler(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/stream" {
				_, _ = io.WriteString(w, "first")
				w.(http.Flusher).Flush()
				time.Sleep(length)
			}
		}))
		go record(h, http.MethodGet, "/stream")
		time.Sleep(length - time.Second)
		wantCalls(t, l, oneSuccess)
		wantAnswer(t, record(h, http.MethodGet, "/"), http.StatusTooManyRequests, "refuse", "rule")
		time.Sleep(2 * time.Second)
		if w := record(h, http.MethodGet, "/"); w.Code != http.StatusOK {
			t.Errorf("after the stream a request got %d", w.Code)
		}
	})
}

func TestNoSpellingOfAPathEscapesItsRule(t *testing.T) {
	api := blockAll()
	api.Match.Resource = []string{"/api/*"}
	h := adaptivehttp.Handler(limiterOf(t, rules(api)), answering(http.StatusOK))
	for target, escapes := range map[string]bool{
		"/api/": false, "//api/": false, "/x/../api/": false, "/./api/.": false, "//api/x/..": false, "/x%2F..%2Fapi%2F": false,
		"/api/..%2Fx": false, "//api/..%2Fx": false, "/./%61pi/..%2fx": false, "/x/%2e%2e/api/a%2F..%2F..%2Fb": false, `/x\..\api\y`: false,

		"/api": true, "//api": true, "/x/api/": true, "//x/a%2Fb/": true,
	} {
		if w := record(h, http.MethodGet, target); (w.Code == http.StatusOK) != escapes {
			t.Errorf("%s got %d", target, w.Code)
		}
	}
}

func TestOnlyWhatIsExemptEscapesTheRules(t *testing.T) {
	named := blockAll()
	named.Name, named.Match.Resource = "named", []string{"/readyz"}
	p := rules(blockAll(), named)
	p.Resources = []adaptive.Resource{{Match: []string{"/internal/ping", "/static/*", "/docs/"}, Exempt: true}}
	l := limiterOf(t, p)
	describing := adaptivehttp.WithRequest(func(r *http.Request) adaptive.Request { return adaptivehttp.Describe(l, r) })
	for _, option := range []adaptivehttp.Option{nil, describing} {
		h := adaptivehttp.Handler(l, answering(http.StatusOK), option)
		for target, exempt := range map[string]bool{
			"/healthz": true, "/internal/ping": true, "/internal/ping?x=/../": true, "/docs/": true,
			"/static/a/": true, "/static/a%20b": true, "/static/a%2Fb": true,

			"/readyz": false, "/work": false, "/work/../internal/ping": false, "/work/%2e%2e/internal/ping": false,
			"/work/..%2Finternal%2Fping": false, "/internal%2Fping": false, "/internal/%70ing": false,
			"//internal/ping": false, "/internal/ping/": false, "/static/../work": false,
			"/static/..%2Fwork": false, "/static%2Fa": false, "/work/../static/a": false,
		} {
			if w := record(h, http.MethodGet, target); (w.Code == http.StatusOK) != exempt {
				t.Errorf("%s got %d, want exempt: %v", target, w.Code, exempt)
			}
		}
	}
	if calls := l.Status().Calls; calls.Admitted > 0 {
		t.Errorf("exempt requests were counted: %+v", calls)
	}
}
