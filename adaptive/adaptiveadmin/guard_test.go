package adaptiveadmin

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/adaptive"
)

type access int

const (
	always access = iota
	withToken
	never
)

type caller struct {
	name, peer, host string
	local            net.Addr
	headers          []string
	http10           bool
	admin, metrics   access
}

func (c caller) request(method, path, authorization string) *http.Request {
	r := localRequest(method, path, `{"mode":"observe"}`)
	r.RemoteAddr, r.Host = cmp.Or(c.peer, r.RemoteAddr), cmp.Or(c.host, r.Host)
	for _, header := range append([]string{"Authorization: " + authorization}, c.headers...) {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	if c.http10 {
		r.ProtoMinor = 0
	}
	return r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, c.local))
}

func callers() []caller {
	const outside, keepAlive = "192.0.2.7:50000", "Connection: keep-alive"
	socket := &net.UnixAddr{Name: "admin.sock"}
	return []caller{
		{name: "curl"},
		{name: "IPv6", peer: "[::1]:50000", host: "[::1]:7071"},
		{name: "IPv4 in IPv6", peer: "[::ffff:127.0.0.1]:50000", host: "LocalHost.:7071"},
		{name: "the dashboard", host: "localhost:7071", headers: []string{keepAlive, "Sec-Fetch-Site: same-origin", "Origin: http://localhost:7071"}},
		{name: "a socket", peer: "@", local: socket, host: "adaptived"},

		{name: "another machine", peer: outside, admin: withToken},
		{name: "one that claims loopback", peer: outside, headers: []string{"X-Forwarded-For: 127.0.0.1"}, admin: withToken},
		{name: "an unknown peer", peer: "@", admin: withToken},
		{name: "a mesh", peer: "127.0.0.6:50000", local: &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}, admin: withToken},
		{name: "a proxy", headers: []string{"X-Forwarded-For: 192.0.2.7"}, admin: withToken},
		{name: "a proxy that passes on a claim", headers: []string{"X-Forwarded-For: 127.0.0.1"}, admin: withToken},
		{name: "a standard proxy", headers: []string{"Forwarded: for=192.0.2.7"}, admin: withToken},
		{name: "a proxy on a socket", peer: "@", local: socket, headers: []string{"X-Real-IP: 192.0.2.7"}, admin: withToken},
		{name: "a bare nginx", http10: true, admin: withToken},
		{name: "Prometheus by name", host: "node-1.example:7071", headers: []string{"User-Agent: Prometheus/3.0.0"}, admin: withToken},
		{name: "another scraper by name", peer: outside, host: "node-1.example", headers: []string{keepAlive}, admin: withToken},

		{name: "a rebound page", host: "site.example:7071", headers: []string{keepAlive, "Origin: http://site.example:7071"}, admin: withToken, metrics: withToken},
		{name: "one posing as a proxied scraper", host: "localhost.site.example", headers: []string{keepAlive, "User-Agent: Prometheus/3.0.0", "Via: 1.1 p"}, admin: withToken, metrics: withToken},
		{name: "one through a tunnel to a socket", peer: "@", local: socket, host: "127.0.0.1.site.example", headers: []string{keepAlive}, admin: withToken, metrics: withToken},

		{name: "another site", headers: []string{"Sec-Fetch-Site: cross-site"}, admin: never, metrics: never},
		{name: "another port", headers: []string{"Sec-Fetch-Site: same-site"}, admin: never, metrics: never},
		{name: "a frame", headers: []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: iframe"}, admin: never, metrics: never},
		{name: "an old browser", headers: []string{"Origin: http://site.example"}, admin: never, metrics: never},
		{name: "a sandboxed page", headers: []string{"Origin: null"}, admin: never, metrics: never},
	}
}

func TestWhoIsServed(t *testing.T) {
	page := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	for _, set := range []string{"", " " + token + "\n"} {
		h := newHandler(t, set)
		for _, c := range callers() {
			for _, sent := range []string{"", "Bearer ", "Bearer " + token + "x", "Basic " + token, "bearer " + token} {
				check := func(handler http.Handler, method, path string, needs access) (served bool) {
					t.Helper()
					want := http.StatusForbidden
					if needs == always || needs == withToken && set != "" && sent == "bearer "+token {
						want = http.StatusOK
					} else if needs == withToken && set != "" {
						want = http.StatusUnauthorized
					}
					w := answer(handler, c.request(method, path, sent))
					if w.Code != want || strings.Contains(w.Body.String(), token) || (w.Header().Get("WWW-Authenticate") != "") != (want == http.StatusUnauthorized) {
						t.Errorf("%s, token %q, sending %q: %s %s gave %d %.200s, want %d", c.name, set, sent, method, path, w.Code, w.Body, want)
					}
					if needs == withToken && set == "" {
						wantIn(t, w.Body.String(), "--admin-token", "ADAPTIVED_ADMIN_TOKEN")
					}
					wantIn(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
					return want == http.StatusOK
				}
				for _, path := range []string{"/", "/live", "/status", "/tuning"} {
					check(h, http.MethodGet, path, c.admin)
				}
				check(h.Guard(page), http.MethodPost, "/explain", c.admin)
				check(h.GuardMetrics(page), http.MethodGet, "/metrics", c.metrics)
				if served := check(h, http.MethodPut, "/tuning", c.admin); served != (h.limiter.Mode() == adaptive.Observe) {
					t.Errorf("%s, token %q, sending %q: the mode is %v", c.name, set, sent, h.limiter.Mode())
				}
				h.limiter.ResetTuning()
			}
		}
	}
}

func TestALinkFromAnotherSiteOnlyOpensThePage(t *testing.T) {
	h, link := newHandler(t, ""), caller{headers: []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}}
	for method, want := range map[string]int{http.MethodGet: http.StatusOK, http.MethodPost: http.StatusForbidden} {
		if got := answer(h, link.request(method, "/", "")).Code; got != want {
			t.Errorf("%s gave %d, want %d", method, got, want)
		}
	}
}

func TestABadTokenIsNamedAndNotShown(t *testing.T) {
	for _, bad := range []string{"secret word", "secret\x00", "secrét"} {
		if _, err := New(nil, WithToken(bad)); err == nil || !strings.Contains(err.Error(), "admin-token") || strings.Contains(err.Error(), "secr") {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}
