package agreement

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/internal/daemon/sidecar/sidecartest"
)

// answer is what an end client gets. Its status is 0 if its request was let through.
type answer struct {
	status int
	header http.Header
	body   string
}

// clients has the interfaces that read an end client's request and write its refusal.
func clients(t *testing.T, text string) map[string]func(method, path string, header http.Header) answer {
	asking := daemonWith(t, text, "", "")
	ways := map[string]func(string, string, http.Header) answer{
		"auth": func(method, path string, header http.Header) answer {
			return askAsGateway(asking, method, path, header.Clone())
		},
	}
	for name, front := range fronts() {
		client, url := front(t, daemonWith(t, text, "", ""), http.HandlerFunc(work))
		ways[name] = func(method, path string, header http.Header) answer {
			request := must(http.NewRequestWithContext(t.Context(), method, url+path, nil))
			request.Header = header
			response, err := client.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			if response.StatusCode == worked {
				return answer{}
			}
			return answer{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
		}
	}
	return ways
}

func askAsGateway(d sidecartest.Daemon, method, path string, header http.Header) answer {
	header.Set("X-Forwarded-Method", method)
	header.Set("X-Forwarded-Uri", path)
	response := post(d, "/auth", header)
	if response.StatusCode() == http.StatusOK {
		return answer{}
	}
	a := answer{response.StatusCode(), http.Header{}, string(response.Body())}
	for name, value := range response.Header.All() {
		a.header.Add(string(name), string(value))
	}
	return a
}

func headers(pairs ...string) http.Header {
	header := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		header.Set(pairs[i], pairs[i+1])
	}
	return header
}

func TestEveryInterfaceReadsTheMethodTheAddressAndAPreflight(t *testing.T) {
	for name, ask := range clients(t, `
identify: {key: {header: X-Key}, address: {header: CF-Connecting-IP}}
rules:
  - {name: writes, match: {resource: "PUT /users/{id}"}, per: [address], limit: 1/day}
  - {name: closed, match: {address: 10.0.0.0/8}, limit: 0/s}`) {
		from := func(address string, more ...string) http.Header {
			return headers(append(more, "CF-Connecting-IP", address, "X-Forwarded-For", "10.9.9.9")...)
		}
		for i, c := range []struct {
			method string
			header http.Header
			rule   string
		}{
			{"PUT", from("192.0.2.1", "X-Key", "a"), ""}, {"PUT", from("192.0.2.1", "X-Key", "b"), "writes"}, {"GET", from("192.0.2.1"), ""},
			{"PUT", from("192.0.2.2"), ""}, {"OPTIONS", from("10.0.0.1"), "closed"},
			{"OPTIONS", from("10.0.0.1", "Origin", "https://app.example", "Access-Control-Request-Method", "PUT"), ""},
		} {
			if got := ask(c.method, "/users/7", c.header).header.Get("Adaptived-Rule"); got != c.rule {
				t.Errorf("%s: call %d is refused by %q, want %q", name, i+1, got, c.rule)
			}
		}
	}
}

func TestEveryInterfaceWordsARefusalAlike(t *testing.T) {
	const text = `
refusal: {headers: {access-control-allow-origin: "*"}}
rules:
  - {name: own, match: {resource: /own}, limit: 0/s, refusal: {content_type: application/json, body: '{"error":"quota"}', headers: {X-Plan: free}}}
  - {name: usual, match: {resource: /usual}, limit: 0/s}`
	for name, ask := range clients(t, text) {
		own := ask("GET", "/own", headers("Accept", "application/json"))
		if h := own.header; own.status != http.StatusTooManyRequests || own.body != `{"error":"quota"}` || h.Get("Content-Type") != "application/json" ||
			h.Get("X-Plan") != "free" || h.Get("Access-Control-Allow-Origin") != "*" || !strings.Contains(h.Get("Access-Control-Expose-Headers"), "Retry-After") {
			t.Errorf("%s: the rule's own refusal is %+v", name, own)
		}
		for accept, want := range map[string]bool{
			"application/json, text/plain, */*": true, "Application/Problem+JSON": true, "*/*": false, "application/json;q=0": false, "text/html, application/json; q=0.5": false,
		} {
			usual := ask("GET", "/usual", headers("Accept", accept))
			var problem struct {
				Title, Rule string
				Status      int
			}
			_ = json.Unmarshal([]byte(usual.body), &problem)
			isProblem := usual.header.Get("Content-Type") == "application/problem+json" && problem.Title == "Too Many Requests" && problem.Status == usual.status && problem.Rule == "usual"
			if isProblem != want || usual.header.Get("Access-Control-Allow-Origin") != "*" {
				t.Errorf("%s: a client that accepts %s gets %+v", name, accept, usual)
			}
		}
	}
	var allow struct {
		Refusal struct {
			Body    string
			Headers map[string]string
		}
	}
	body := post(daemonWith(t, text, "", ""), "/allow?resource=/own", nil).Body()
	if err := json.Unmarshal(body, &allow); err != nil || allow.Refusal.Body != `{"error":"quota"}` || allow.Refusal.Headers["X-Plan"] != "free" {
		t.Errorf("/allow answers %s: %v", body, err)
	}
}

func TestAllowTakesAMethodAndAnAddress(t *testing.T) {
	d := daemonWith(t, "rules: [{name: r, match: {method: POST, address: 10.0.0.0/8}, limit: 0/s}]", "", "")
	for query, want := range map[string]int{
		"method=post&address=10.0.0.1": 429, "method=POST&address=10.0.0.1:4711": 429, "method=GET&address=10.0.0.1": 200,
		"method=POST&address=": 200, "method=POST&address=10.0.0.0/8": 400,
	} {
		if got := post(d, "/allow?"+query, nil); got.StatusCode() != want {
			t.Errorf("%s gets %d %s, want %d", query, got.StatusCode(), got.Body(), want)
		}
	}
	if got := askAsGateway(d, "", "/", headers("X-Forwarded-For", "10.0.0.1")); !strings.Contains(got.body, "X-Forwarded-Method is missing") {
		t.Errorf("a gateway that hides the method gets %+v", got)
	}
}
