package adaptivehttp_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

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

func refused(t testing.TB) func() { return serving(tripped(newLimiter(t)), "/broken") }

func BenchmarkHandler(b *testing.B) {
	for name, prepare := range map[string]func(testing.TB) func(){"admitted": admitted, "refused": refused} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for serve := prepare(b); b.Loop(); {
				serve()
			}
		})
	}
}

func TestAllocations(t *testing.T) {
	// One holds the response's state and the request's copy; the other is the context.
	if n := testing.AllocsPerRun(1000, admitted(t)); n > 2 {
		t.Errorf("an admitted request allocates %v times, want at most 2", n)
	}
	// These are header values. The third is a Retry-After of 100 or more.
	if n := testing.AllocsPerRun(1000, refused(t)); n > 3 {
		t.Errorf("a refusal allocates %v times, want at most 3", n)
	}
}
