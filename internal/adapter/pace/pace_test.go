package pace

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

// noSignals keeps the load on the machine from refusing a test's calls.
type noSignals struct{}

func (noSignals) Read() signals.Reading { return signals.Reading{} }

func newPacer(t *testing.T, waiting bool) *Pacer {
	l, err := adaptive.New(adaptive.WithSignals(noSignals{}), adaptive.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return New(Config{Limiter: l, Waiting: waiting})
}

func exchange(ctx context.Context, p *Pacer, call Call, a Answer) error {
	d, ticket, err := p.Admit(ctx, &call)
	if err == nil {
		ticket.Answer(ctx, &call, a)
		d.Done(adaptive.Ignored)
		ticket.End()
	}
	return err
}

func TestWhatIsRememberedIsBoundedAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPacer(t, false)
		for i := range maxFlows + 10 {
			call := Call{Destination: fmt.Sprint(i % (maxDestinations + 10)), Credentials: Credentials{APIKey: fmt.Sprint(i)}}
			for _, call.Method = range []string{"GET", "PUT"} {
				_ = exchange(t.Context(), p, call, Answer{Kind: Limited, RetryAfter: time.Second})
			}
		}
		counts := func() [3]int64 {
			return [...]int64{int64(len(p.destinations)), p.pauses.used.Load(), p.flows.used.Load()}
		}
		if got, want := counts(), [...]int64{maxDestinations, maxPauses, maxFlows}; got != want {
			t.Errorf("the destinations, pauses and flows are %v, want %v", got, want)
		}
		time.Sleep(2 * throttleLife)
		_ = exchange(t.Context(), p, Call{Destination: "new"}, Answer{Kind: Accepted})
		if got, want := counts(), [...]int64{1, 0, 0}; got != want {
			t.Errorf("later they are %v, want %v", got, want)
		}
	})
}

func TestWaitersAreBounded(t *testing.T) {
	for _, a := range []Answer{{Kind: Limited, RetryAfter: time.Minute}, {Kind: Accepted, Quota: Quota{Reset: time.Minute}}} {
		synctest.Test(t, func(t *testing.T) {
			p := newPacer(t, true)
			_ = exchange(t.Context(), p, Call{}, a)
			p.waiters.used.Store(maxWaiters - 1)
			ctx, leave := context.WithCancel(t.Context())
			go func() { _ = exchange(ctx, p, Call{}, a) }()
			synctest.Wait()
			if err := exchange(ctx, p, Call{}, a); !errors.Is(err, adaptive.ErrLimited) {
				t.Errorf("%+v: one waiter too many got %v", a, err)
			}
			leave()
			if synctest.Wait(); p.waiters.used.Load() != maxWaiters-1 {
				t.Errorf("%+v: a waiter that left still counts", a)
			}
		})
	}
}
