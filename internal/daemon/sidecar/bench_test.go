package sidecar

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
)

// routes returns calls to the handlers alone, with no socket.
func routes() map[string]func(testing.TB) func() {
	const query = "/allow?resource=/search&key=user-42&priority=high&cost=2&label.region=eu"
	allow, leased := []byte(query), []byte(query+"&lease=true")
	var c fasthttp.RequestCtx
	c.Init2(&caller{peer: "127.0.0.1:4711", connected: context.Background()}, nil, false)
	c.Request.Header.SetMethod(http.MethodPost)
	c.Request.Header.SetHost("test")
	call := func(t testing.TB, s *Sidecar, uri []byte, want int) {
		c.Response.Reset()
		c.Request.SetRequestURIBytes(uri)
		if s.Route(&c); c.Response.StatusCode() != want {
			t.Fatalf("got %d %s", c.Response.StatusCode(), c.Response.Body())
		}
	}
	repeating := func(t testing.TB, s *Sidecar, want int) func() { return func() { call(t, s, allow, want) } }

	for name, value := range map[string]string{
		"X-Forwarded-Uri": "/search/caf%C3%A9/?q=1", "X-Forwarded-Method": "GET", "X-Forwarded-For": "192.0.2.7, 127.0.0.1", "X-Priority": "high", "X-Region": "eu",
	} {
		c.Request.Header.Set(name, value)
	}
	gateway := func(uri string, want int) func(testing.TB) func() {
		return func(t testing.TB) func() {
			s, uri := gatewaySidecar(t, adaptive.Rule{Name: "per-user", Per: []string{"key"}, Limit: adaptive.Per(1e9, time.Second)},
				closed("/closed"), softlyClosed("/list")), []byte(uri)
			return func() { call(t, s, uri, want) }
		}
	}

	return map[string]func(testing.TB) func(){
		"auth":                 gateway("/auth", http.StatusOK),
		"auth for nginx":       gateway("/auth-nginx", http.StatusOK),
		"auth refusing":        gateway("/auth/closed?q=1", http.StatusTooManyRequests),
		"auth with a fallback": gateway("/auth/list", http.StatusTooManyRequests),
		"allow":                func(t testing.TB) func() { return repeating(t, newSidecar(t, 1), http.StatusOK) },
		"lease and done": func(t testing.TB) func() {
			s, done := newSidecar(t, 1), []byte(nil)
			return func() {
				call(t, s, leased, http.StatusOK)
				body := c.Response.Body()
				id := body[len(`{"decision":"allow","lease":"`) : len(body)-len(`"}`)]
				done = append(append(done[:0], "/done?outcome=success&lease="...), id...)
				call(t, s, done, http.StatusNoContent)
			}
		},
		"refuse": func(t testing.TB) func() {
			s := newSidecar(t, 1)
			s.report(s.post(string(leased)).field("lease"), "failure")
			return repeating(t, s, http.StatusTooManyRequests)
		},
		"within a rule": func(t testing.TB) func() {
			return repeating(t, newSidecar(t, 1, withRules(adaptive.Rule{Name: "per-user", Per: []string{"key"}, Limit: adaptive.Per(1e9, time.Second)})), http.StatusOK)
		},
		"over a rule": func(t testing.TB) func() {
			s := newSidecar(t, 1, withRules(perKey("per-user", 2)))
			call(t, s, allow, http.StatusOK)
			return repeating(t, s, http.StatusTooManyRequests)
		},
	}
}

func BenchmarkRoute(b *testing.B) {
	for name, prepare := range routes() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for call := prepare(b); b.Loop(); {
				call()
			}
		})
	}
}
