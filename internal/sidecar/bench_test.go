package sidecar

import (
	"net/http"
	"testing"

	"github.com/valyala/fasthttp"
)

// BenchmarkRoute measures the handlers alone, with no socket.
func BenchmarkRoute(b *testing.B) {
	const query = "/allow?resource=/search&key=user-42&priority=high&cost=2&label.region=eu"
	var c fasthttp.RequestCtx
	c.Request.Header.SetMethod(http.MethodPost)
	c.Request.Header.SetHost("test")
	call := func(b *testing.B, s *Sidecar, uri []byte, want int) {
		c.Response.Reset()
		c.Request.SetRequestURIBytes(uri)
		if s.route(&c); c.Response.StatusCode() != want {
			b.Fatalf("got %d %s", c.Response.StatusCode(), c.Response.Body())
		}
	}
	allow, leased := []byte(query), []byte(query+"&lease=true")

	b.Run("allow", func(b *testing.B) {
		b.ReportAllocs()
		for s := newSidecar(b, 1); b.Loop(); {
			call(b, s, allow, http.StatusOK)
		}
	})
	b.Run("lease and done", func(b *testing.B) {
		b.ReportAllocs()
		var done []byte
		for s := newSidecar(b, 1); b.Loop(); {
			call(b, s, leased, http.StatusOK)
			body := c.Response.Body()
			id := body[len(`{"decision":"allow","lease":"`) : len(body)-len(`"}`)]
			done = append(append(done[:0], "/done?outcome=success&lease="...), id...)
			call(b, s, done, http.StatusNoContent)
		}
	})
	b.Run("refuse", func(b *testing.B) {
		b.ReportAllocs()
		s := newSidecar(b, 1)
		s.report(s.post(string(leased)).field("lease"), "failure")
		for b.Loop() {
			call(b, s, allow, http.StatusTooManyRequests)
		}
	})
}
