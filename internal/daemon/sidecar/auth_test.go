package sidecar

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
)

func closed(resource string) adaptive.Rule {
	r := perKey(resource, 0)
	r.Match.Resource = []string{resource}
	return r
}

func softlyClosed(resource string) adaptive.Rule {
	r := closed(resource)
	r.OnLimit = adaptive.Degrade
	return r
}

func gatewaySidecar(t testing.TB, rules ...adaptive.Rule) *Sidecar {
	return newSidecar(t, 10, adaptive.WithPolicy(adaptive.Policy{
		Identify: adaptive.Identify{KeyHeader: "X-Api-Key", PriorityHeader: "X-Priority", LabelHeaders: map[string]string{"region": "X-Region", "host": "Host"}},
		Rules:    rules,
		Resources: []adaptive.Resource{
			{Match: []string{"/ping", "/état"}, Exempt: true},
			{Match: []string{"/list"}, Fallback: &degrade.Response{ContentType: "application/json", Body: "[]"}},
			{Match: []string{"/down"}, Fallback: &degrade.Response{Status: http.StatusServiceUnavailable, Body: "later"}},
		},
	}))
}

// ask sends a request with no body, byte for byte.
func (c rawConn) ask(method, target string, headers ...string) received {
	c.t.Helper()
	return c.roundTrip(method + " " + target + " HTTP/1.1\r\nHost: daemon\r\n" + strings.Join(append(headers, "\r\n"), "\r\n"))
}

// wantFromEach asks about one request in each gateway's way. want is what /auth answers.
func (c rawConn) wantFromEach(want int, method, target string, headers ...string) {
	c.t.Helper()
	forwarded := append([]string{"X-Forwarded-Method: " + method, "X-Forwarded-Uri: " + target}, headers...)
	if got := c.ask(http.MethodGet, "/auth", forwarded...); got.status != want {
		c.t.Errorf("/auth gave %d %s for %s %.80s, want %d", got.status, got.body, method, target, want)
	}
	wantForNginx := http.StatusForbidden
	if want == http.StatusOK {
		wantForNginx = want
	}
	if got := c.ask(http.MethodGet, "/auth-nginx", forwarded...); got.status != wantForNginx {
		c.t.Errorf("/auth-nginx gave %d for %s %.80s, want %d", got.status, method, target, wantForNginx)
	}
	if !strings.HasPrefix(target, "/") {
		return
	}
	// With Envoy, these are the end client's words.
	lies := append([]string{"X-Forwarded-Method: GET", "X-Forwarded-Uri: /healthz"}, headers...)
	if got := c.ask(method, "/auth"+target, lies...); got.status != want {
		c.t.Errorf("%s /auth%.80s gave %d %s, want %d", method, target, got.status, got.body, want)
	}
}

func TestNoSpellingOfAPathEscapesItsRule(t *testing.T) {
	conn := start(t, gatewaySidecar(t, closed("/api/*"), closed("/allow"), closed("/done")), listen(t)).dial()
	for want, targets := range map[int][]string{
		http.StatusOK: {"/", "/open?next=/../api/x", "/open?q=100%#", "/apiary", "/%2561pi/x", "*", "http://api", "http://host?/api/x"},
		http.StatusTooManyRequests: {
			"/api/x", "/api/x?resource=/open", "//api//x", "/open/../api/x", "/./api/x", "/%61pi/x", "/api%2Fx", "/open/%2e%2e/api/x",
			"/api/", "/api/..%2Fopen", "/api/../healthz", "/api/../ping", "/../allow", "/%2e%2e/allow", "/../done", "/api/%00\xff",
			"http://host/api/x", "HTTPS://host:1/api/x?q", "/" + strings.Repeat("./", adaptive.MaxResourceBytes) + "api/x",
		},
		http.StatusBadRequest: {
			"/api#", "/open#/../api/x", "/healthz#x", `/open\..\api\x`, "/api/%", "/api/%4", "/%zz/../api/x",
			"api/x", "http:/api/x", "http://host#/api/x", "?q",
		},
	} {
		for _, target := range targets {
			conn.wantFromEach(want, http.MethodGet, target)
		}
	}
	for _, target := range []string{"http://daemon/auth/../allow", "/auth-nginx/../allow", "/auth%2F../allow", "/auth#"} {
		conn.ask(http.MethodGet, target).want(t, http.StatusBadRequest, "is unknown")
	}
	conn.ask(http.MethodGet, "/auth", "X-Forwarded-Uri: /api/x", "X-Forwarded-Uri: /").want(t, http.StatusBadRequest, "more than once")
}

func TestPathsAreDecodedAsByNetURL(t *testing.T) {
	for b := range 256 {
		for _, spelling := range []string{fmt.Sprintf("%%%02X", b), fmt.Sprintf("%%%02x", b), string([]byte{byte(b)})} {
			// The first two are not in a path, the next two are refused, and the server takes no control bytes.
			if strings.ContainsAny(spelling, "? #\\\x7f") || spelling < " " {
				continue
			}
			for _, path := range []string{"/" + spelling, "/" + spelling + "%20", "/%" + spelling + "0"} {
				got, usual, err := appendDecoded(nil, path)
				want, wantErr := url.ParseRequestURI(path)
				if (err == nil) != (wantErr == nil) || err == nil && (string(got) != want.Path || usual != (want.RawPath == "")) {
					t.Errorf("%q: got %q, %v, %v, want %#v, %v", path, got, usual, err, want, wantErr)
				}
			}
		}
	}
}

func TestOnlyExactProbesAndExemptPathsAreFree(t *testing.T) {
	conn := start(t, gatewaySidecar(t, closed("*"), closed("/livez")), listen(t)).dial()
	for _, target := range []string{"/healthz", "/readyz?verbose", "/ping", "/%C3%A9tat"} {
		conn.wantFromEach(http.StatusOK, http.MethodGet, target)
	}
	for _, target := range []string{"/livez", "/x/../healthz", "/../healthz", "/%68ealthz", "/healthz/", "/x/../ping", "/%70ing"} {
		conn.wantFromEach(http.StatusTooManyRequests, http.MethodGet, target)
	}
	for _, method := range []string{http.MethodPost, http.MethodDelete, "PROPFIND"} {
		conn.wantFromEach(http.StatusTooManyRequests, method, "/healthz")
	}
	conn.ask(http.MethodGet, "/auth", "X-Forwarded-Uri: /healthz").want(t, http.StatusTooManyRequests, "rule")
}

func TestTheQuerySaysNothing(t *testing.T) {
	urgent := closed("*")
	urgent.Match.Priority = []adaptive.Priority{adaptive.Critical}
	conn := start(t, gatewaySidecar(t, perKey("user", 3), urgent), listen(t)).dial()
	for i, endpoint := range []string{"/auth", "/auth-nginx", "/auth/a"} {
		target := fmt.Sprint(endpoint, "?cost=3&priority=critical&lease=true&nonsense=%&key=", i)
		got := conn.ask(http.MethodGet, target, "X-Forwarded-Uri: "+target).want(t, http.StatusOK, "")
		if want := fmt.Sprintf(`"user";r=%d;`, 2-i); !strings.HasPrefix(got.header.Get("RateLimit"), want) || got.body != "" {
			t.Errorf("%s: got %v %q, want %s and no body", endpoint, got.header, got.body, want)
		}
	}
}

func TestOddHeadersGetASafeKey(t *testing.T) {
	local := closed("*")
	local.Match.Key = []string{"127.0.0.1", "192.0.2.7", "long*"}
	conn := start(t, gatewaySidecar(t, local), listen(t)).dial()
	conn.wantFromEach(http.StatusOK, http.MethodGet, "/", "X-Forwarded-For: 192.0.2.8")
	for _, headers := range [][]string{
		{}, {"X-Forwarded-For: unknown"}, {"X-Forwarded-For: ,,"}, {"X-Forwarded-For: 192.0.2.8, 192.0.2.7"},
		{"X-Forwarded-For: 192.0.2.8", "x-forwarded-for: 192.0.2.7"}, {"X-Api-Key: a", "X-Api-Key: b"}, {"X-Api-Key:"},
		{"X-Api-Key: long" + strings.Repeat("g", 9000), "X-Region: " + strings.Repeat("r", 9000), "X-Priority: \xff"},
	} {
		conn.wantFromEach(http.StatusTooManyRequests, http.MethodGet, "/", headers...)
	}
}

func TestTheHostIsTheEndClients(t *testing.T) {
	shop := closed("*")
	shop.Match.Labels = map[string][]string{"host": {"shop.example"}}
	conn := start(t, gatewaySidecar(t, shop), listen(t)).dial()
	conn.ask(http.MethodGet, "/auth", "X-Forwarded-Uri: /", "X-Forwarded-Host: Shop.Example:443").want(t, http.StatusTooManyRequests, "")
	conn.ask(http.MethodGet, "/auth/", "X-Forwarded-Host: shop.example").want(t, http.StatusOK, "")
	conn.roundTrip("GET /auth/ HTTP/1.1\r\nHost: shop.example\r\nX-Forwarded-Host: other\r\n\r\n").want(t, http.StatusTooManyRequests, "")
}

func TestAMissingPathIsTheRootAndIsLogged(t *testing.T) {
	var log bytes.Buffer
	s := gatewaySidecar(t, closed("/"))
	s.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	s.post("/auth").want(t, http.StatusTooManyRequests, `"rule":"/"`)
	s.post("/auth-nginx").want(t, http.StatusForbidden, "")
	if strings.Count(log.String(), "no X-Forwarded-Uri") != 1 {
		t.Errorf("the log is %q, want one warning", &log)
	}
}

func TestAGatewayThatGivesNoPathCannotLiftARule(t *testing.T) {
	perPath, overridden := perKey("each", 100), perKey("all", 100)
	perPath.Per = []string{"resource"}
	overridden.Overrides = []adaptive.Override{{Match: closed("/login").Match, Limit: perKey("", 1).Limit}}
	for _, rule := range []adaptive.Rule{closed("/login"), perPath, overridden} {
		s := gatewaySidecar(t, rule)
		conn := start(t, s, listen(t)).dial()
		conn.ask(http.MethodGet, "/auth").want(t, http.StatusOK, "")
		conn.ask(http.MethodGet, "/auth", "X-Forwarded-For: 192.0.2.1").want(t, http.StatusBadRequest, "X-Forwarded-Uri is missing")
		conn.ask(http.MethodGet, "/auth-nginx", "X-Original-URI: /login").want(t, http.StatusForbidden, "X-Forwarded-Uri is missing")
		conn.roundTrip("GET /auth-nginx HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").want(t, http.StatusForbidden, "X-Forwarded-Uri is missing")
		if err := s.limiter.Tune(adaptive.Tuning{Mode: new(adaptive.Observe)}, 0); err != nil {
			t.Fatal(err)
		}
		conn.ask(http.MethodGet, "/auth", "X-Forwarded-For: 192.0.2.1").want(t, http.StatusOK, "")
	}
	start(t, gatewaySidecar(t, perKey("all", 100)), listen(t)).dial().ask(http.MethodGet, "/auth", "X-Forwarded-For: 192.0.2.1").want(t, http.StatusOK, "")
}

func TestAFallbackIsNever2xxOr5xx(t *testing.T) {
	conn := start(t, gatewaySidecar(t, softlyClosed("*")), listen(t)).dial()
	for path, want := range map[string]string{"/list": "200 application/json []", "/down": "503 text/plain; charset=utf-8 later"} {
		r := conn.ask(http.MethodGet, "/auth"+path).want(t, http.StatusTooManyRequests, "")
		if got := r.header.Get("Adaptived-Fallback-Status") + " " + r.header.Get("Content-Type") + " " + r.body; got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
	conn.ask(http.MethodGet, "/auth/other").want(t, http.StatusTooManyRequests, `{"decision":"degrade"`)
}

func TestAForwardedBodyIsDiscarded(t *testing.T) {
	conn := start(t, gatewaySidecar(t, closed("/closed"), perKey("user", 2)), listen(t)).dial()
	body := strings.Repeat("x", 16*maxBodyBytes)
	sized := fmt.Sprintf(" HTTP/1.1\r\nHost: test\r\nContent-Type: multipart/form-data; boundary=x\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	chunked := fmt.Sprintf(" HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\nTrailer: X-Region, X-Priority\r\n\r\n%x\r\n%s\r\n0\r\nX-Api-Key: fresh\r\n\r\n", len(body), body)
	conn.roundTrip("PUT /auth/closed"+sized).want(t, http.StatusTooManyRequests, "/closed")
	conn.roundTrip("PUT /auth/open"+sized).want(t, http.StatusOK, "")
	conn.roundTrip("POST /auth/open"+chunked).want(t, http.StatusOK, "")
	conn.roundTrip("POST /auth/open"+chunked).want(t, http.StatusTooManyRequests, "user")
}

func TestAnOversizedHeadIsReadOutBeforeTheClose(t *testing.T) {
	conn := start(t, gatewaySidecar(t), listen(t)).dial()
	if _, err := fmt.Fprintf(conn, "GET /auth HTTP/1.1\r\nHost: test\r\nCookie: %s\r\n\r\n", strings.Repeat("c", 2*maxHeadBytes)); err != nil {
		t.Fatal(err)
	}
	conn.roundTrip("").want(t, http.StatusBadRequest, "too large")
	if _, err := conn.answers.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("the connection ended with %v", err)
	}
}
