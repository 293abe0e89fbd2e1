package adaptive_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
)

// witness counts calls as their callers saw them.
type witness struct {
	shed, cutOff, gaveUp atomic.Uint64
	ended                [adaptive.Ignored + 1]atomic.Uint64
}

// call makes a call of a random kind. Whole milliseconds make calls, deadlines
// and ticks fall on the same instants, where they really run in parallel.
func (w *witness) call(t *testing.T, l *adaptive.Limiter, slots chan struct{}, random *rand.Rand) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+random.IntN(150))*time.Millisecond)
	defer cancel()
	r := adaptive.Request{Resource: strconv.Itoa(random.IntN(5)), Key: strconv.Itoa(random.IntN(20))}
	d, err := l.Admit(ctx, r)
	switch {
	case errors.Is(err, adaptive.ErrOverloaded):
		w.shed.Add(1)
	case errors.Is(err, adaptive.ErrBreakerOpen):
		w.cutOff.Add(1)
	case errors.Is(err, context.DeadlineExceeded):
		w.gaveUp.Add(1)
	case err != nil:
		t.Error(err)
	default:
		if _, err := adaptive.Do(l.Within(t.Context(), r, d), l, r, succeed, nil); err != nil {
			t.Errorf("a nested call: %v", err)
		}
		slots <- struct{}{}
		time.Sleep(time.Duration(5+random.IntN(10)) * time.Millisecond)
		<-slots
	}
	outcome := adaptive.Success
	if r.Resource == "0" {
		outcome = adaptive.Failure
	} else if random.IntN(10) == 0 {
		outcome = adaptive.Ignored
	}
	if err == nil {
		w.ended[outcome].Add(1)
	}
	var twice sync.WaitGroup
	twice.Go(func() { d.Done(outcome) })
	d.Done(outcome)
	twice.Wait()
}

func TestCountsAddUpUnderStress(t *testing.T) {
	for _, mode := range []adaptive.Mode{adaptive.Adaptive, adaptive.Strict} {
		bubble(t, mode.String(), func(t *testing.T) {
			l := newLimiter(t, adaptive.WithMode(mode), adaptive.WithMinQPS(300), adaptive.WithBreaker(breaker.Settings{OpenFor: 50 * time.Millisecond}))
			var (
				seen    witness
				callers sync.WaitGroup
			)
			slots := make(chan struct{}, 3)
			end := time.Now().Add(5 * time.Second)
			callers.Go(func() {
				for last := uint64(0); time.Now().Before(end); time.Sleep(time.Millisecond) {
					admitted := l.Status().Calls.Admitted
					if admitted < last {
						t.Errorf("admitted fell from %d to %d", last, admitted)
					}
					last = admitted
				}
			})
			for caller := range uint64(100) {
				callers.Go(func() {
					for random := rand.New(rand.NewPCG(1, caller)); time.Now().Before(end); {
						time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
						seen.call(t, l, slots, random)
					}
				})
				time.Sleep(10 * time.Millisecond)
			}
			callers.Wait()

			want := adaptive.Calls{
				Shed: seen.shed.Load(), CutOff: seen.cutOff.Load(),
				Succeeded: seen.ended[adaptive.Success].Load(),
				Failed:    seen.ended[adaptive.Failure].Load(),
				Ignored:   seen.ended[adaptive.Ignored].Load(),
			}
			want.Admitted = want.Succeeded + want.Failed + want.Ignored
			equal(t, "calls", l.Status().Calls, want)
			equal(t, "in flight", l.Status().InFlight, 0)
			if min(want.Shed, want.CutOff, want.Succeeded, want.Failed, want.Ignored, seen.gaveUp.Load()) == 0 {
				t.Errorf("some ending never occurred: %+v, and %d gave up", want, seen.gaveUp.Load())
			}
		})
	}
}
