package proxy

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func withTwoSlots(r *rig) {
	withPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "jobs", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(2)}}})(r)
}

const hangUp = 100 * time.Millisecond

// abandon sends request, and hangs up.
func (r *rig) abandon(request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), hangUp)
	defer cancel()
	if response, err := r.client.Do(request.WithContext(ctx)); err == nil {
		defer response.Body.Close()
		// A pipe has no buffer, so a client that did not read would count as a slow one.
		_, _ = io.Copy(io.Discard, response.Body)
	}
	<-ctx.Done()
}

func TestHangingUpFreesNoSlotOfARule(t *testing.T) {
	get := func(r *rig) *http.Request { return r.request(http.MethodGet, "/", nil) }
	for name, c := range map[string]struct {
		protocol func(*rig)
		request  func(*rig) *http.Request
	}{
		"HTTP1": {func(*rig) {}, get},
		"HTTP2": {overH2C, get},
		"gRPC":  {overH2C, func(r *rig) *http.Request { return r.bareGRPC("Te", "trailers") }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var jobs atomic.Int64
				r := newPipedRig(t, func(http.ResponseWriter, *http.Request) {
					jobs.Add(1)
					time.Sleep(2 * time.Second)
				}, c.protocol, withTwoSlots)
				for range 10 {
					r.abandon(c.request(r))
				}
				if jobs.Load() != 2 {
					t.Errorf("%d jobs ran at once, want 2", jobs.Load())
				}
				time.Sleep(2 * time.Second)
				r.wantCalls(adaptive.Calls{Admitted: 2, Ignored: 2, Limited: 8})
				if r.want(r.do(c.request(r)), http.StatusOK, ""); jobs.Load() != 3 {
					t.Error("the slots did not come back with the answers")
				}
			})
		})
	}
}

func TestWhenAnAbandonedCallIsCanceled(t *testing.T) {
	for name, c := range map[string]struct {
		adjust                 func(*rig)
		streamAt, stopAt, want time.Duration
	}{
		"under no rule":              {adjust: func(*rig) {}, want: hangUp},
		"a stream that has begun":    {adjust: withTwoSlots, streamAt: time.Millisecond, want: hangUp},
		"a stream that begins later": {adjust: withTwoSlots, streamAt: time.Second, want: time.Second},
		"no answer":                  {adjust: withTwoSlots, want: time.Minute},
		"a shutdown":                 {adjust: withTwoSlots, stopAt: time.Second, want: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, protocol func(*rig)) {
				synctest.Test(t, func(t *testing.T) {
					start, canceled := time.Now(), make(chan time.Duration, 1)
					r := newPipedRig(t, func(w http.ResponseWriter, r *http.Request) {
						if c.streamAt > 0 {
							time.Sleep(c.streamAt)
							begin(w, "part")
						}
						hang(w, r)
						canceled <- time.Since(start)
					}, protocol, c.adjust)
					r.abandon(r.request(http.MethodGet, "/", nil))
					if c.stopAt > 0 {
						time.AfterFunc(c.stopAt-hangUp, r.cancelAll)
					}
					if got := <-canceled; got != c.want {
						t.Errorf("it was canceled after %v, want %v", got, c.want)
					}
					r.wantCalls(oneIgnored)
				})
			})
		})
	}
}
