package bench

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// measure times call on every CPU, and fails unless each call reports that it
// did what the benchmark says. i counts one goroutine's calls.
func measure(b *testing.B, call func(i int) bool) {
	measureEach(b, func() func(int) bool { return call })
}

// measureEach is measure for calls that need something of their own in each goroutine.
func measureEach(b *testing.B, prepare func() func(i int) bool) {
	var wrong atomic.Int64
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		call := prepare()
		for i := 0; pb.Next(); i++ {
			if !call(i) {
				wrong.Add(1)
			}
		}
	})
	b.StopTimer()
	if n := wrong.Load(); n > 0 {
		b.Fatalf("%d of %d calls did not do what this benchmark measures", n, b.N)
	}
}

func noContent(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }

// measureHandler times a middleware around noContent.
func measureHandler(b *testing.B, h http.Handler) {
	measureEach(b, func() func(int) bool {
		ctx, cancel := context.WithCancel(b.Context())
		b.Cleanup(cancel)
		r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/search", nil)
		w := &statusWriter{header: http.Header{}}
		return func(int) bool {
			w.status = 0
			h.ServeHTTP(w, r)
			return w.status == http.StatusNoContent
		}
	})
}

type statusWriter struct {
	header http.Header
	status int
	_      [128]byte // keeps two goroutines' writers off one cache line
}

func (w *statusWriter) Header() http.Header         { return w.header }
func (w *statusWriter) WriteHeader(status int)      { w.status = status }
func (w *statusWriter) Write(p []byte) (int, error) { return len(p), nil }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
