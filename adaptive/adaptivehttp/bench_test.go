package adaptivehttp_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

// discard costs nothing, so that only the middleware is measured.
type discard http.Header

func (d discard) Header() http.Header             { return http.Header(d) }
func (discard) Write(p []byte) (int, error)       { return len(p), nil }
func (discard) WriteString(s string) (int, error) { return len(s), nil }
func (discard) WriteHeader(int)                   {}
func (discard) Flush()                            {}

func serving(h http.Handler, path string) func() {
	w, r := discard{}, httptest.NewRequest(http.MethodGet, path, nil)
	return func() { h.ServeHTTP(w, r) }
}

func admitted(t testing.TB) func() {
	return serving(adaptivehttp.Handler(newLimiter(t), answering(http.StatusOK)), "/search")
}

func refused(t testing.TB) func() { return serving(withOpenBreaker(newLimiter(t)), "/broken") }

func limitedTo(t testing.TB, limit adaptive.Limit) func() {
	return serving(adaptivehttp.Handler(limiterOf(t, adaptive.Policy{
		Identify: adaptive.Identify{LabelHeaders: map[string]string{"site": "Host"}},
		Rules:    []adaptive.Rule{{Name: "per-user", Per: []string{"key"}, Limit: limit}},
	}), answering(http.StatusOK)), "/search")
}

func withinRule(t testing.TB) func() { return limitedTo(t, adaptive.Per(1e9, time.Second)) }
func overRule(t testing.TB) func()   { return limitedTo(t, adaptive.Per(1, time.Hour)) }

func BenchmarkHandler(b *testing.B) {
	for name, prepare := range map[string]func(testing.TB) func(){"admitted": admitted, "refused": refused, "within a rule": withinRule, "over a rule": overRule} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for serve := prepare(b); b.Loop(); {
				serve()
			}
		})
	}
}
