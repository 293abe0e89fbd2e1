package limiters_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/limiters"
)

type outcome struct {
	after time.Duration
	err   error
}

// begin starts a wait and returns once it has blocked or ended.
func begin(ctx context.Context, wait func(context.Context, int) error, cost int) <-chan outcome {
	done, start := make(chan outcome, 1), time.Now()
	go func() {
		err := wait(ctx, cost)
		done <- outcome{time.Since(start), err}
	}()
	synctest.Wait()
	return done
}

func TestCancelledWaitCostsNothing(t *testing.T) {
	for cancelAt, want := range map[time.Duration]struct {
		outcome
		left int
	}{
		200 * ms: {outcome{200 * ms, context.Canceled}, 2},
		600 * ms: {outcome{500 * ms, nil}, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := must(limiters.NewTokenBucket(10, 10))
			count(10, b.Allow)
			ctx, cancel := context.WithCancel(t.Context())
			done := begin(ctx, b.Wait, 5)
			time.Sleep(cancelAt)
			cancel()
			cancel()
			equal(t, "Wait", <-done, want.outcome)
			equal(t, "passed", count(10, b.Allow), want.left)
		})
	}
}

func TestPacingResumesAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for burst, b := range map[int]timed{10: must(limiters.NewTokenBucket(1, 10)), 1: must(limiters.NewLeakyBucket(1, 10))} {
			b.Take(10)
			time.Sleep(30 * time.Second)
			start := time.Now()
			for call := 1; call <= 20; call++ {
				equal(t, "Wait", b.Wait(t.Context(), 1), nil)
				equal(t, "returned at", time.Since(start), time.Duration(max(call-burst, 0))*time.Second)
			}
		}
	})
}

func TestWaitKnowsWhetherItsDeadlineCanBeMet(t *testing.T) {
	eachTimed(t, func(t *testing.T, build func() timed) {
		synctest.Test(t, func(t *testing.T) {
			l := build()
			l.Take(10)
			begin(t.Context(), l.Wait, 6)
			wait := l.Take(4).RetryAfter
			short, cancelShort := context.WithTimeout(t.Context(), wait-1)
			defer cancelShort()
			equal(t, "too short", <-begin(short, l.Wait, 4), outcome{0, limiters.ErrDeadline})
			enough, cancel := context.WithTimeout(t.Context(), wait)
			defer cancel()
			equal(t, "just enough", <-begin(enough, l.Wait, 4), outcome{wait, nil})
		})
	})
	equal(t, "ErrDeadline matches the context's error", errors.Is(limiters.ErrDeadline, context.DeadlineExceeded), true)
}

func TestEndedContextIsNotCharged(t *testing.T) {
	b := must(limiters.NewTokenBucket(0, 1))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "Wait", b.Wait(ctx, 1), context.Canceled)
	equal(t, "Allow", b.Allow(), true)
}

func TestWaitersPassInOrderWhenPromised(t *testing.T) {
	eachTimed(t, func(t *testing.T, build func() timed) {
		checkOnFakeTime(t, func(t *rapid.T) {
			l := build()
			l.Take(10)
			leaver, leave := context.WithCancel(context.Background())
			begin(leaver, l.Wait, 2)
			begin(context.Background(), l.Wait, 1)
			leave()
			synctest.Wait()
			promised := map[<-chan outcome]time.Duration{}
			last := time.Now()
			for _, cost := range rapid.SliceOfN(rapid.IntRange(1, 2), 1, 4).Draw(t, "costs") {
				time.Sleep(time.Duration(rapid.IntRange(0, 400).Draw(t, "gap")) * ms)
				if r := l.Take(cost); !r.OK {
					promised[begin(context.Background(), l.Wait, cost)] = r.RetryAfter
					equal(t, "overtakes", time.Now().Add(r.RetryAfter).Before(last), false)
					last = time.Now().Add(r.RetryAfter)
				}
			}
			wait := l.Take(10).RetryAfter
			time.Sleep(wait - 1)
			equal(t, "just before", l.Take(10).OK, false)
			time.Sleep(time.Nanosecond)
			equal(t, "on time", l.Take(10).OK, true)
			for done, after := range promised {
				equal(t, "Wait", <-done, outcome{after, nil})
			}
		})
	})
}

func TestNobodyOvertakesAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := must(limiters.NewTokenBucket(10, 10))
		count(5, b.Allow)
		ctx, cancel := context.WithCancel(t.Context())
		begin(ctx, b.Wait, 10)
		small := begin(t.Context(), b.Wait, 1)
		time.Sleep(100 * ms)
		equal(t, "passed", count(10, b.Allow), 0)
		equal(t, "allocations", testing.AllocsPerRun(10, func() { b.Take(1) }), 0)
		cancel()
		equal(t, "once the first has left", <-small, outcome{100 * ms, nil})
	})
}

func TestRetuneReachesWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := must(limiters.NewTokenBucket(1, 10))
		b.Take(10)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		first, large, hurried := begin(t.Context(), b.Wait, 2), begin(t.Context(), b.Wait, 5), begin(ctx, b.Wait, 3)
		time.Sleep(time.Second)
		equal(t, "slower", b.SetRate(0.25, 4), nil)
		equal(t, "above the new burst", <-large, outcome{time.Second, limiters.ErrCostTooLarge})
		equal(t, "now too late", <-hurried, outcome{time.Second, limiters.ErrDeadline})
		time.Sleep(2 * time.Second)
		equal(t, "faster", b.SetRate(5, 4), nil)
		equal(t, "served at each rate in turn", <-first, outcome{3100 * ms, nil})

		w := must(limiters.NewFixedWindow(1, day))
		w.Take(1)
		done := begin(t.Context(), w.Wait, 1)
		equal(t, "SetLimit", w.SetLimit(2), nil)
		equal(t, "under a higher limit", <-done, outcome{0, nil})
	})
}

func TestRefundReachesWaiters(t *testing.T) {
	eachTimed(t, func(t *testing.T, build func() timed) {
		synctest.Test(t, func(t *testing.T) {
			l := build()
			l.Take(10)
			done := begin(t.Context(), l.Wait, 10)
			l.RefundAt(time.Now(), 10)
			equal(t, "Wait", <-done, outcome{0, nil})
		})
	})
}

func TestLeakyQueueIsBoundedByCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := must(limiters.NewLeakyBucket(10, 3))
		b.Take(1)
		ctx, cancel := context.WithCancel(t.Context())
		begin(ctx, b.Wait, 1)
		second := begin(t.Context(), b.Wait, 2)
		equal(t, "when full", b.Wait(t.Context(), 1), limiters.ErrQueueFull)
		cancel()
		synctest.Wait()
		third := begin(t.Context(), b.Wait, 1)
		equal(t, "moved up", <-second, outcome{100 * ms, nil})
		equal(t, "in the freed place", <-third, outcome{300 * ms, nil})
	})
}

func TestWaitersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := must(limiters.NewTokenBucket(1, 1))
		b.Take(1)
		errs := make(chan error, limiters.MaxWaiters+1)
		for range cap(errs) {
			go func() { errs <- b.Wait(t.Context(), 1) }()
		}
		synctest.Wait()
		equal(t, "turned away", len(errs), 1)
		equal(t, "cause", <-errs, limiters.ErrQueueFull)
	})
}

func TestConcurrencyWaitersTakeFreedRoomInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := must(limiters.NewConcurrency(3))
		hold := func(ctx context.Context, cost int) error { return failure(c.Wait(ctx, cost)) }
		permit, _ := c.Take(2)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		impatient, large, small := begin(ctx, hold, 2), begin(t.Context(), hold, 3), begin(t.Context(), hold, 1)
		_, r := c.Take(1)
		equal(t, "behind the queue", r.RetryAfter, limiters.Unknown)
		equal(t, "at its deadline", <-impatient, outcome{time.Second, context.DeadlineExceeded})
		permit.Release()
		equal(t, "on release", <-large, outcome{time.Second, nil})
		time.Sleep(time.Second)
		equal(t, "SetLimit", c.SetLimit(4), nil)
		equal(t, "under a higher limit", <-small, outcome{2 * time.Second, nil})
		equal(t, "in flight", c.InFlight(), 4)
	})
}
