package adaptive_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
)

func TestDoneCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, fragile())
		first := admit(t.Context(), t, l, search())
		duplicate := first
		first.Done(adaptive.Failure)

		// This call is likely to reuse the first one's memory.
		second := admit(t.Context(), t, l, search())
		for range 10 {
			first.Done(adaptive.Failure)
			duplicate.Done(adaptive.Failure)
		}
		adaptive.Decision{}.Done(adaptive.Failure)
		equal(t, "in flight", l.Status().InFlight, 1)

		var all sync.WaitGroup
		for range 8 {
			all.Go(func() { second.Done(adaptive.Success) })
		}
		all.Wait()
		admit(t.Context(), t, l, search()).Done(adaptive.Outcome(99))
		equal(t, "in flight", l.Status().InFlight, 0)
		equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: 3, Succeeded: 1, Failed: 1, Ignored: 1})
		equal(t, "the breaker", stateOf(l, search().Resource), breaker.Closed)
	})
}

func TestAnOpenBreakerInEachMode(t *testing.T) {
	for _, c := range []struct {
		mode     adaptive.Mode
		err      error
		degrade  bool
		admitted uint64
	}{
		{adaptive.Adaptive, adaptive.ErrBreakerOpen, true, 4},
		{adaptive.Lenient, adaptive.ErrBreakerOpen, true, 4},
		{adaptive.Strict, adaptive.ErrBreakerOpen, false, 4},
		{adaptive.Observe, nil, false, 6},
	} {
		bubble(t, c.mode.String(), func(t *testing.T) {
			l := newLimiter(t, adaptive.WithMode(c.mode), fragile())
			trip(t, l, search().Resource)
			d, err := call(l, search(), adaptive.Success)
			is(t, err, c.err)
			equal(t, "Degrade", d.Degrade, c.degrade)
			_, err = l.Allow(t.Context(), search())
			is(t, err, c.err)
			equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: c.admitted, Succeeded: c.admitted - 4, Failed: 4, CutOff: 2})
			equal(t, "the breaker", stateOf(l, search().Resource), breaker.Open)
			admit(t.Context(), t, l, adaptive.Request{Resource: "/other"})
		})
	}
}

func TestABreakerClosesAfterAProbeAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		changes := make(chan breaker.State, 10)
		l := newLimiter(t, log.option(), adaptive.WithBreaker(breaker.Settings{
			MinRequests: 4,
			OnChange:    func(_ string, _, to breaker.State) { changes <- to },
		}))
		trip(t, l, search().Resource)
		refusal, _ := call(l, search(), adaptive.Failure)
		time.Sleep(refusal.RetryAfter)
		probe := admit(t.Context(), t, l, search())
		_, err := call(l, search(), adaptive.Success)
		is(t, err, adaptive.ErrBreakerOpen)
		probe.Done(adaptive.Success)
		admit(t.Context(), t, l, search())
		synctest.Wait()
		log.says(t, `level=WARN msg="breaker open" resource=/search`, `level=INFO msg="breaker closed" resource=/search`)
		equal(t, "changes heard", len(changes), 3)
	})
}

func TestShedCallsTellTheBreakerNothing(t *testing.T) {
	for _, outcome := range []adaptive.Outcome{adaptive.Success, adaptive.Failure} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, adaptive.WithMode(adaptive.Strict), fragile())
			spendRate(t, l)
			before := l.Status().Calls
			for key := range 100 {
				_, err := call(l, adaptive.Request{Resource: "/search", Key: strconv.Itoa(key)}, outcome)
				is(t, err, adaptive.ErrOverloaded)
			}
			before.Shed += 100
			equal(t, "calls", l.Status().Calls, before)

			// It takes exactly four failures, as if there had been no calls.
			time.Sleep(2 * time.Second)
			trip(t, l, "/search")
		})
	}
}

func TestCallsThatMeetAnOpenBreakerSpendNoRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithMode(adaptive.Strict), fragile())
		trip(t, l, search().Resource)
		for range 100 {
			_, err := call(l, search(), adaptive.Success)
			is(t, err, adaptive.ErrBreakerOpen)
		}
		spendRate(t, l)
		equal(t, "admitted", l.Status().Calls.Admitted, adaptive.DefaultMinQPS)
	})
}

func TestAProbeThatDoesNotRunIsFreed(t *testing.T) {
	for name, turnAway := range map[string]func(*testing.T, *adaptive.Limiter){
		"shed at once": func(t *testing.T, l *adaptive.Limiter) {
			spendRate(t, l)
			_, err := l.Admit(t.Context(), search())
			is(t, err, adaptive.ErrOverloaded)
		},
		"shed after a wait": func(t *testing.T, l *adaptive.Limiter) {
			for _, d := range fill(t, l) {
				defer d.Done(adaptive.Success)
			}
			is(t, (<-wait(t.Context(), t, l)).err, adaptive.ErrOverloaded)
		},
		"out of time": func(t *testing.T, l *adaptive.Limiter) {
			for _, d := range fill(t, l) {
				defer d.Done(adaptive.Success)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			is(t, (<-wait(ctx, t, l)).err, context.DeadlineExceeded)
		},
		"allowed, with no report": func(t *testing.T, l *adaptive.Limiter) {
			_, err := l.Allow(t.Context(), search())
			is(t, err, nil)
		},
	} {
		bubble(t, name, func(t *testing.T) {
			l := newNarrowLimiter(t, fragile())
			time.Sleep(time.Minute)
			trip(t, l, search().Resource)
			time.Sleep(openFor)
			turnAway(t, l)
			time.Sleep(2 * time.Second)
			equal(t, "the breaker", stateOf(l, search().Resource), breaker.HalfOpen)
			admit(t.Context(), t, l, search()).Done(adaptive.Success)
			equal(t, "the breaker", stateOf(l, search().Resource), breaker.Closed)
		})
	}
}

func TestAWaitingCallTakesASlotAsSoonAsItIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newNarrowLimiter(t)
		held, start := fill(t, l), time.Now()
		waiting := wait(t.Context(), t, l)
		held[0].Done(adaptive.Success)
		is(t, (<-waiting).err, nil)
		equal(t, "the wait", time.Since(start), 0)
		equal(t, "in flight", l.Status().InFlight, 2)
	})
}

func TestAWaitIsShorterThanTheMaximumDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newNarrowLimiter(t, adaptive.WithMaxDelay(400*time.Millisecond))
		fill(t, l)
		start := time.Now()
		got := <-wait(t.Context(), t, l)
		is(t, got.err, adaptive.ErrOverloaded)
		between(t, "the wait", time.Since(start), 50*time.Millisecond, 400*time.Millisecond)
		between(t, "RetryAfter", got.RetryAfter, time.Millisecond, 5*time.Second)
		got.Done(adaptive.Success)
		equal(t, "in flight", l.Status().InFlight, 2)
		equal(t, "shed", l.Status().Calls.Shed, 1)
	})
}

func TestAWaitingCallWhoseContextEndsLeavesNoTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newNarrowLimiter(t)
		held := fill(t, l)
		before := l.Status().Calls
		// More calls than the queue can hold, had they stayed in it.
		for range 100 {
			ctx, cancel := context.WithCancel(t.Context())
			waiting := wait(ctx, t, l)
			cancel()
			got := <-waiting
			is(t, got.err, context.Canceled)
			equal(t, "Degrade", got.Degrade, false)
			got.Done(adaptive.Success)
		}
		equal(t, "calls", l.Status().Calls, before)
		held[0].Done(adaptive.Success)
		equal(t, "in flight", l.Status().InFlight, 1)
	})
}

func TestACallCanceledAsItsTurnComesIsAdmittedOrNotCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newNarrowLimiter(t)
		for range 50 {
			held := fill(t, l)
			want := l.Status().Calls.Admitted
			ctx, cancel := context.WithCancel(t.Context())
			waiting := wait(ctx, t, l)
			cancel()
			held[0].Done(adaptive.Success)
			held[1].Done(adaptive.Success)
			got := <-waiting
			if !errors.Is(got.err, context.Canceled) {
				is(t, got.err, nil)
				want++
			}
			got.Done(adaptive.Success)
			equal(t, "admitted", l.Status().Calls.Admitted, want)
			equal(t, "in flight", l.Status().InFlight, 0)
			time.Sleep(time.Second)
		}
	})
}

func TestACallThatNeverReportsBackLosesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lease = 7 * time.Second
		l := newNarrowLimiter(t, adaptive.WithLeaseTimeout(lease))
		before := l.Status().Calls
		lost := fill(t, l)
		time.Sleep(lease - time.Second)
		is(t, (<-wait(t.Context(), t, l)).err, adaptive.ErrOverloaded)

		// A resting loop may be a second late each time.
		time.Sleep(lease + 3*time.Second)
		equal(t, "in flight", l.Status().InFlight, 0)
		held := fill(t, l)
		for _, d := range append(lost[:], lost[:]...) {
			d.Done(adaptive.Ignored)
			equal(t, "in flight after a late Done", l.Status().InFlight, 2)
		}
		for _, d := range held {
			d.Done(adaptive.Success)
		}
		equal(t, "in flight", l.Status().InFlight, 0)
		equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: before.Admitted + 4, Succeeded: before.Succeeded + 2, Ignored: 2, Shed: 1})
	})
}

func TestCloseReleasesWaitersAndLiftsTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newNarrowLimiter(t)
		held := fill(t, l)
		is(t, (<-wait(t.Context(), t, l)).err, adaptive.ErrOverloaded)
		waiting := [...]<-chan answer{wait(t.Context(), t, l), wait(t.Context(), t, l)}
		equal(t, "shedding", l.Status().Shedding, true)

		var closing sync.WaitGroup
		for range 3 {
			closing.Go(l.Close)
		}
		closing.Wait()
		for _, w := range waiting {
			got := <-w
			is(t, got.err, nil)
			got.Done(adaptive.Success)
		}
		for range 1000 {
			admit(t.Context(), t, l, search()).Done(adaptive.Success)
		}
		held[0].Done(adaptive.Success)
		if s := l.Status(); s.InFlight != 1 || s.Enforcing || s.Shedding {
			t.Errorf("status after Close = %+v", s)
		}
	})
}
