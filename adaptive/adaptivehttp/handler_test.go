package adaptivehttp_test

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

func wantAnswer(t *testing.T, w *httptest.ResponseRecorder, status int, decision, reason string) {
	t.Helper()
	h := w.Header()
	if w.Code != status || h.Get("Adaptived-Decision") != decision || h.Get("Adaptived-Reason") != reason || h.Get("Cache-Control") != "no-store" {
		t.Errorf("got %d %v, want %d, %s for %s, not to be stored", w.Code, h, status, decision, reason)
	}
}

// withOpenBreaker returns a handler whose breaker for /broken is open.
func withOpenBreaker(l *adaptive.Limiter, options ...adaptivehttp.Option) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/broken", answering(http.StatusInternalServerError))
	h := adaptivehttp.Handler(l, mux, options...)
	record(h, http.MethodGet, "/broken")
	return h
}

func TestOpenBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := withOpenBreaker(newLimiter(t), nil, adaptivehttp.WithRequest(nil), adaptivehttp.WithRefusal(nil), adaptivehttp.WithFallback(nil))
		time.Sleep(500 * time.Millisecond)
		w := record(h, http.MethodGet, "/x/../broken")
		wantAnswer(t, w, http.StatusServiceUnavailable, "refuse", "breaker")
		if got := w.Header().Get("Retry-After"); got != "3600" {
			t.Errorf("Retry-After is %q, want 3600", got)
		}
		if w := record(h, http.MethodGet, "/other"); w.Code != http.StatusNotFound {
			t.Errorf("another path got %d", w.Code)
		}
	})
}

func TestOverloadSparesProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(5), adaptive.WithMaxQPS(5))
		h := adaptivehttp.Handler(l, answering(http.StatusOK), adaptivehttp.WithFallback(answering(http.StatusTeapot)))
		w := record(h, http.MethodGet, "/")
		for i := 0; i < 100 && w.Code == http.StatusOK; i++ {
			w = record(h, http.MethodGet, "/")
		}
		wantAnswer(t, w, http.StatusServiceUnavailable, "refuse", "overload")
		if w := record(h, http.MethodGet, "/healthz"); w.Code != http.StatusOK {
			t.Errorf("a probe got %d", w.Code)
		}
	})
}

func TestObserveRefusesNothing(t *testing.T) {
	h := withOpenBreaker(newLimiter(t, adaptive.WithMode(adaptive.Observe)), adaptivehttp.WithFallback(answering(http.StatusTeapot)))
	if w := record(h, http.MethodGet, "/broken"); w.Code != http.StatusInternalServerError || len(w.Header()) != 0 {
		t.Errorf("got %d %v, want the handler's own answer", w.Code, w.Header())
	}
}

func TestRefusalHeaders(t *testing.T) {
	for wait, want := range map[time.Duration]struct{ seconds, millis string }{
		-time.Second:            {"1", "1"},
		0:                       {"1", "1"},
		200 * time.Millisecond:  {"1", "200"},
		2 * time.Second:         {"2", "2000"},
		2*time.Second + 1:       {"3", "2001"},
		2500 * time.Millisecond: {"3", "2500"},
		math.MaxInt64 - 1:       {"9223372037", "9223372036855"},
	} {
		refusal := adaptivehttp.RefusalOf(adaptive.Decision{RetryAfter: wait, Rule: "per-user"}, adaptive.ErrLimited)
		got := http.Header{}
		refusal.SetHeaders(got.Set)
		if refusal.Status != http.StatusTooManyRequests || !reflect.DeepEqual(got, http.Header{
			"Adaptived-Decision": {"refuse"}, "Adaptived-Reason": {"rule"}, "Adaptived-Rule": {"per-user"},
			"Retry-After": {want.seconds}, "Retry-After-Ms": {want.millis},
		}) {
			t.Errorf("a wait of %v gives %d %v, want 429 and Retry-After %s", wait, refusal.Status, got, want)
		}
	}
}

func TestWithRefusal(t *testing.T) {
	h := withOpenBreaker(newLimiter(t), adaptivehttp.WithRefusal(func(w http.ResponseWriter, _ *http.Request, r adaptivehttp.Refusal) {
		if r.Status != http.StatusServiceUnavailable || !errors.Is(r.Err, adaptive.ErrBreakerOpen) || r.RetryAfter <= 0 {
			t.Errorf("the refusal is %+v", r)
		}
		// The values share an array, which Add must not write into.
		w.Header().Add("Cache-Control", "private")
		w.WriteHeader(http.StatusTeapot)
	}))
	wantAnswer(t, record(h, http.MethodGet, "/broken"), http.StatusTeapot, "refuse", "breaker")
}

func TestFallbacksAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithMaxFallbacks(1))
		h := withOpenBreaker(l, adaptivehttp.WithFallback(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			_, _ = io.WriteString(w, "cached")
		})))
		var first sync.WaitGroup
		first.Go(func() { wantAnswer(t, record(h, http.MethodGet, "/broken"), http.StatusOK, "degrade", "breaker") })
		synctest.Wait()
		wantAnswer(t, record(h, http.MethodGet, "/broken"), http.StatusServiceUnavailable, "refuse", "breaker")
		first.Wait()
		wantAnswer(t, record(h, http.MethodGet, "/broken"), http.StatusOK, "degrade", "breaker")
		wantCalls(t, l, adaptive.Calls{Admitted: 1, Failed: 1, CutOff: 3})
	})
}

func TestPanickingFallbackFreesItsSlot(t *testing.T) {
	l := newLimiter(t)
	h := withOpenBreaker(l, adaptivehttp.WithFallback(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("broken") })))
	defer func() {
		if value, stats := recover(), l.Fallbacks().Stats(); value == nil || stats.InFlight != 0 {
			t.Errorf("recovered %v with fallbacks at %+v", value, stats)
		}
	}()
	record(h, http.MethodGet, "/broken")
}

func TestInvalidRequestIs400(t *testing.T) {
	l := newLimiter(t, adaptive.WithMode(adaptive.Lenient))
	w := record(adaptivehttp.Handler(l, answering(http.StatusOK),
		adaptivehttp.WithFallback(answering(http.StatusOK)),
		adaptivehttp.WithRequest(func(*http.Request) adaptive.Request { return adaptive.Request{Key: strings.Repeat("k", 1025)} }),
	), http.MethodGet, "/")
	wantAnswer(t, w, http.StatusBadRequest, "refuse", "invalid")
	if !strings.Contains(w.Body.String(), "key is 1025 bytes") || w.Header().Get("Retry-After") != "" {
		t.Errorf("got %q with %v", w.Body, w.Header())
	}
	wantCalls(t, l, adaptive.Calls{})
}

func TestDeadlineWhileWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t)
		oneWorker := make(chan struct{}, 1)
		var waitedOut int
		var mu sync.Mutex
		h := adaptivehttp.Handler(l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			oneWorker <- struct{}{}
			time.Sleep(10 * time.Millisecond)
			<-oneWorker
			w.WriteHeader(http.StatusOK)
		}), adaptivehttp.WithRefusal(func(w http.ResponseWriter, _ *http.Request, r adaptivehttp.Refusal) {
			mu.Lock()
			defer mu.Unlock()
			if errors.Is(r.Err, context.DeadlineExceeded) {
				waitedOut++
			}
			w.WriteHeader(r.Status)
		}))
		var calls sync.WaitGroup
		for range 2000 {
			time.Sleep(2500 * time.Microsecond)
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Millisecond)
				defer cancel()
				w := httptest.NewRecorder()
				if h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)); w.Code != http.StatusOK {
					wantAnswer(t, w, http.StatusServiceUnavailable, "refuse", "overload")
				}
			})
		}
		calls.Wait()
		if inFlight := l.Status().InFlight; waitedOut == 0 || inFlight != 0 {
			t.Errorf("%d deadlines passed in the queue and %d slots are held, want some and none", waitedOut, inFlight)
		}
	})
}

func TestNestedCallsShareTheSlot(t *testing.T) {
	l := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(5), adaptive.WithMaxQPS(5))
	record(adaptivehttp.Handler(l, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for range 100 {
			inFlight, err := adaptive.Do(r.Context(), l, adaptive.Request{Resource: "database"},
				func(context.Context) (int, error) { return l.Status().InFlight, nil }, nil)
			if inFlight != 1 || err != nil {
				t.Fatalf("a nested call saw %d in flight, %v", inFlight, err)
			}
		}
	})), http.MethodGet, "/")
	wantCalls(t, l, oneSuccess)
}
