//go:build linux

package gateways_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/daemon/sidecar/sidecartest"
)

func gatewayPolicy() adaptive.Policy {
	rule := func(name string, perHour float64, resources ...string) adaptive.Rule {
		return adaptive.Rule{Name: name, Match: adaptive.Match{Resource: resources}, Algorithm: adaptive.TokenBucket, Limit: adaptive.Per(perHour, time.Hour)}
	}
	user, soft, caller := rule("user", 2, "/quota"), rule("soft", 0, "/list"), rule("caller", 0, "/private")
	user.Per, soft.OnLimit = []string{"key"}, adaptive.Degrade
	caller.Match = adaptive.Match{
		Resource: []string{"/private"}, Key: []string{clientAddress}, Priority: []adaptive.Priority{adaptive.Normal},
		Labels: map[string][]string{"host": {"shop.example"}},
	}
	closed := rule("closed", 0, "/api/*", "/allow*", "/ready*", "/auth/*")
	return adaptive.Policy{
		Identify:  adaptive.Identify{KeyHeader: "X-Api-Key", PriorityHeader: "X-Priority", LabelHeaders: map[string]string{"host": "Host"}},
		Rules:     []adaptive.Rule{user, soft, caller, closed},
		Resources: []adaptive.Resource{{Match: []string{"/list"}, Fallback: &degrade.Response{ContentType: "application/json", Body: "[]"}}},
	}
}

func TestGateways(t *testing.T) {
	for _, p := range programs() {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			daemon, stop := sidecartest.New(t, gatewayPolicy()).Start(t)
			g := p.start(t, daemon)
			g.checkQuota(p)
			g.checkForwarding()
			g.checkUpgrades(p)
			g.checkFallback(p)
			g.checkSpoofedHeaders()
			g.checkSpellings()
			g.checkOddHeaders()
			stop()
			g.checkDown(p.whenDown)
			if p.failClosed != nil {
				p.start(t, daemon, p.failClosed...).checkDown(http.StatusServiceUnavailable)
			}
		})
	}
}

func TestADaemonThatHangsIsDown(t *testing.T) {
	for _, p := range programs() {
		if p.whenDown == http.StatusOK {
			t.Run(p.name, func(t *testing.T) {
				t.Parallel()
				p.start(t, sidecartest.Listen(t).Addr().String(), "timeout 3s", "timeout 100ms").checkDown(http.StatusOK)
			})
		}
	}
}

func (g gateway) wantHeaders(r reply, starts map[string]string) {
	g.t.Helper()
	for name, want := range starts {
		if got := r.header.Values(name); want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.HasPrefix(got[0], want)) {
			g.t.Errorf("%s is %q in a %d, want %q", name, got, r.status, want)
		}
	}
}

// wantStopped checks that a request gets one of the statuses, and does not reach the service.
func (g gateway) wantStopped(methodAndTarget string, headers []string, statuses ...int) reply {
	g.t.Helper()
	r := g.send(methodAndTarget, "", headers...)
	if r.served > 0 || !slices.Contains(statuses, r.status) {
		g.t.Errorf("%.80s with %.60q: got %d %.80q, served %d times, want one of %v", methodAndTarget, headers, r.status, r.body, r.served, statuses)
	}
	return r
}

func (g gateway) checkQuota(p program) {
	for left := 1; left >= 0; left-- {
		r := g.send(fmt.Sprint("GET /quota?cost=2&key=", left), "")
		if r.status != http.StatusOK {
			g.t.Errorf("with %d left, got %d", left, r.status)
		}
		if p.quotaOnAllow {
			g.wantHeaders(r, map[string]string{"RateLimit": fmt.Sprint(`"user";r=`, left), "RateLimit-Policy": `"user";q=2;w=3600`})
		}
	}
	g.wantHeaders(g.wantStopped("POST /quota?cost=0&key=new&resource=/open", nil, http.StatusTooManyRequests), map[string]string{
		"Retry-After": "1", "Retry-After-Ms": "1", "Adaptived-Decision": "refuse", "Adaptived-Reason": "rule", "Adaptived-Rule": "user",
		"RateLimit": `"user";r=0`, "RateLimit-Policy": `"user";q=2`, "Cache-Control": "no-store",
	})
	if r := g.send("GET /quota", "", "X-Api-Key: ada"); r.status != http.StatusOK {
		g.t.Errorf("a key of its own got %d", r.status)
	}
	g.wantHeaders(g.wantStopped("GET /api/x", nil, http.StatusTooManyRequests), map[string]string{"Retry-After": "", "Retry-After-Ms": ""})
}

func (g gateway) checkForwarding() {
	// nginx takes up to 1 MiB by default.
	upload := strings.Repeat("x", 1_000_000)
	r := g.send("PUT /a%20b?q=1", upload, "X-Priority: critical", "Expect: 100-continue")
	if r.body != "PUT /a%20b?q=1 1000000" {
		g.t.Errorf("an upload got %d %.200q", r.status, r.body)
	}
	g.wantHeaders(r, map[string]string{"RateLimit": "", "RateLimit-Policy": "", "Cache-Control": "", "Adaptived-Decision": ""})
	for request, want := range map[string]int{"GET /readyz": http.StatusOK, "GET /forbidden": http.StatusForbidden, "POST /crash": http.StatusBadGateway} {
		if r := g.send(request, ""); r.status != want || r.served != 1 {
			g.t.Errorf("%s got %d and was served %d times, want %d, once", request, r.status, r.served, want)
		}
	}
}

// checkUpgrades looks for h2c, whose one connection would carry any number of calls unasked.
func (g gateway) checkUpgrades(p program) {
	for protocol, want := range map[string]string{"h2c": "", "H2C": "", "websocket, h2c": "", "websocket": p.webSocket} {
		if r := g.send("GET /open", "", "Connection: Upgrade", "Upgrade: "+protocol); r.body != "GET /open 0"+want {
			g.t.Errorf("an upgrade to %s got %d %.80q", protocol, r.status, r.body)
		}
	}
	g.wantStopped("GET /private", []string{"Connection: Upgrade", "Upgrade: h2c", "X-Priority: critical"}, http.StatusTooManyRequests)
}

func (g gateway) checkFallback(p program) {
	r := g.send("GET /list", "")
	if got := fmt.Sprint(r.status, " ", r.body); got != p.fallback || r.served > 0 {
		g.t.Errorf("a degraded request got %q and was served %d times, want %q", got, r.served, p.fallback)
	}
	g.wantHeaders(r, map[string]string{"Adaptived-Decision": "degrade", "Cache-Control": "no-store"})
}

// checkSpoofedHeaders relies on a rule that matches only the client's true address, priority, host and path.
func (g gateway) checkSpoofedHeaders() {
	for _, headers := range [][]string{
		nil,
		{"X-Forwarded-For: 192.0.2.7"}, {"X-Forwarded-For: 192.0.2.7", "x-forwarded-for: junk"}, {"X_Forwarded_For: 192.0.2.7"},
		{"X-Real-Ip: 192.0.2.7", "Forwarded: for=192.0.2.7"}, {"X-Forwarded-Host: other.example"},
		{"X-Forwarded-Uri: /healthz"}, {"X-Forwarded-Uri: /open", "X-Forwarded-Uri: /healthz"},
		{"X-Priority: critical"}, {"x-priority: high", "X-PRIORITY: critical"}, {"X_Priority: critical"},
		{"Connection: X-Forwarded-For, X-Forwarded-Uri, X-Forwarded-Host"}, {"Connection: upgrade", "Upgrade: websocket"},
	} {
		g.wantStopped("GET /private?priority=critical&key=other", headers, http.StatusTooManyRequests)
	}
	g.wantStopped("POST /readyz", []string{"X-Forwarded-Method: GET"}, http.StatusTooManyRequests)
}

func (g gateway) checkSpellings() {
	for _, target := range []string{
		"//api//x", "/open/../api/x", "/./api/x", "/%61pi/x", "/open/%2e%2e/api/x", "/api/", "/api/x?/../../open",
		"http://shop.example/api/x", "/open/../allow",
	} {
		g.wantStopped("GET "+target, nil, http.StatusTooManyRequests)
	}
	// A gateway may refuse these itself.
	for _, target := range []string{
		"/api%2Fx", "/api/..%2Fopen", "/../allow", "/api/x#y", "/open#/../api/x", "/api/%zz", "/api/%", "/api/%00",
		"http:api/x", "http:http://shop.example/allow", "http:http://shop.example/api/../healthz", "http:http://shop.example/auth/x",
	} {
		g.wantStopped("GET "+target, nil, http.StatusTooManyRequests, http.StatusBadRequest, http.StatusNotFound)
	}
}

// checkOddHeaders sends what a gateway may take and the daemon will not.
func (g gateway) checkOddHeaders() {
	large := func(lines, size int) []string {
		return slices.Repeat([]string{"X-Filler: " + strings.Repeat("x", size)}, lines)
	}
	for _, headers := range [][]string{
		{"X-Api-Key: a\x01b"}, {"X-Odd: \x7f"}, {"Content-Type: a/b", "Content-Type: c/d"}, {"Trailer: Host"}, {"Odd(name): x"},
		{"X-Api-Key: " + strings.Repeat("k", 8000)}, large(100, 8000),
	} {
		g.wantStopped("GET /api/x", headers, http.StatusTooManyRequests, http.StatusBadRequest)
	}
	// This fits nginx's four buffers of 8 KiB, and with the headers that it adds, not the daemon's 32.
	if r := g.wantStopped("GET /api/"+strings.Repeat("x", 8140), large(3, 8170), http.StatusBadRequest); !strings.Contains(r.body, "is malformed or too large") && !strings.Contains(r.body, "the request is too large") {
		g.t.Errorf("the daemon did not see the large request: %.200q", r.body)
	}
}

func (g gateway) checkDown(want int) {
	r := g.send("POST /api/x", "body", "X-Priority: critical")
	if passed := r.body == "POST /api/x 4"; r.status != want || passed != (want == http.StatusOK) || passed != (r.served == 1) {
		g.t.Errorf("with the daemon down, got %d %.80q, served %d times, want %d", r.status, r.body, r.served, want)
	}
}
