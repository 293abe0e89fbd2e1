package adaptivehttp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/breaker"
)

func TestTheFallbackAnswersForAHandlerThatNeverReturns(t *testing.T) {
	for patience, want := range map[time.Duration]int{time.Second: http.StatusAccepted, 100 * time.Millisecond: http.StatusOK} {
		synctest.Test(t, func(t *testing.T) {
			h := adaptivehttp.Handler(newLimiter(t), http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) }),
				adaptivehttp.WithFallback(answering(http.StatusAccepted)))
			ctx, leave := context.WithCancel(t.Context())
			go h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
			time.Sleep(patience)
			leave()
			synctest.Wait()
			if got := record(h, http.MethodGet, "/").Code; got != want {
				t.Errorf("after a client left at %v the next got %d, want %d", patience, got, want)
			}
			time.Sleep(time.Minute)
		})
	}
}

// direct is a transport to a handler in this process.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	d.ServeHTTP(w, r)
	return w.Result(), nil
}

func TestAServiceThatAnswersItsExcessWith503KeepsItsCapacity(t *testing.T) {
	for name, guard := range map[string]func(*adaptive.Limiter, http.Handler) http.RoundTripper{
		"middleware": func(l *adaptive.Limiter, h http.Handler) http.RoundTripper { return direct{adaptivehttp.Handler(l, h)} },
		"transport": func(l *adaptive.Limiter, h http.Handler) http.RoundTripper {
			return adaptivehttp.Transport(l, direct{h})
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			capacity, served := rate.NewLimiter(100, 5), 0
			transport := guard(newLimiter(t, adaptive.WithBreaker(breaker.Settings{})), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if capacity.Allow() {
					served++
				} else {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			}))
			for range 20 * 300 {
				if response, err := transport.RoundTrip(httptest.NewRequest(http.MethodGet, "http://shop/", nil)); err == nil {
					response.Body.Close()
				}
				time.Sleep(time.Second / 300)
			}
			if served < 20*99 {
				t.Errorf("through the %s %d calls succeeded in 20 s, want 100 a second", name, served)
			}
		})
	}
}
