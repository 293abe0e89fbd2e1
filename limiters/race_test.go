package limiters_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/limiters"
)

// inParallel makes calls from four goroutines and counts those that pass.
func inParallel(callsEach int, try func(call int) bool) int {
	var passed atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for call := range callsEach {
				if try(call) {
					passed.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return int(passed.Load())
}

func TestParallelCallsAndRetunesKeepTheCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 5000
		token, leaky := must(limiters.NewTokenBucket(1, limit)), must(limiters.NewLeakyBucket(limit*1e9, 1))
		fixed, sliding := must(limiters.NewFixedWindow(limit, day)), must(limiters.NewSlidingWindow(limit, day, 4))
		for l, retune := range map[timed]func(call int) error{
			token:   func(call int) error { return token.SetRate(float64(call)/3, limit+call) },
			leaky:   func(call int) error { return leaky.SetRate(limit*1e9, call) },
			fixed:   func(int) error { return fixed.SetLimit(limit) },
			sliding: func(int) error { return sliding.SetLimit(limit) },
		} {
			passed := inParallel(2000, func(call int) bool {
				switch call % 20 {
				case 0:
					if err := retune(call); err != nil {
						t.Error(err)
					}
				case 7:
					if l.Take(1).OK {
						l.RefundAt(time.Now(), 1)
					}
				case 13:
					return l.Take(1).OK
				}
				return l.Allow()
			})
			equal(t, "passed", passed+count(10, l.Allow), limit)
		}
	})
}

func TestAllowKeepsToTheRateOnTheRealClock(t *testing.T) {
	start := time.Now()
	b := must(limiters.NewTokenBucket(1e5, 100))
	passed := inParallel(20_000, func(call int) bool {
		if call%100 == 0 {
			return b.Take(1).OK
		}
		return b.Allow()
	})
	if most := 100 + int(time.Since(start)/(10*time.Microsecond)); passed < 100 || passed > most {
		t.Errorf("%d passed, want 100 to %d", passed, most)
	}
}

// A goroutine that is paused after reading the clock must not take others'
// later calls for an empty bucket.
func TestAllowIsNotMisledByAnOldClockReading(t *testing.T) {
	b := must(limiters.NewTokenBucket(1e9, 1000))
	step := time.Hour
	for range 10 {
		var since time.Duration
		for before := time.Now(); since == 0; {
			since = time.Since(before)
		}
		step = min(step, since)
	}
	if step > time.Microsecond {
		t.Skip("the clock is too coarse to refill between calls")
	}
	equal(t, "passed", inParallel(20_000, func(int) bool { return b.Allow() }), 80_000)
}

func TestWaitIsChargedOnlyIfItPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := must(limiters.NewTokenBucket(1000, 1e6))
		b.Take(1e6)
		start := time.Now()
		passed := inParallel(300, func(call int) bool {
			ctx, cancel := context.WithCancel(t.Context())
			defer time.AfterFunc(time.Duration(call%5)*ms, cancel).Stop()
			return b.Wait(ctx, 1) == nil
		})
		equal(t, "some passed and some left", passed > 0 && passed < 1200, true)
		equal(t, "tokens", passed+b.Take(0).Remaining, int(time.Since(start)/ms))
	})
}

func TestConcurrencyIsNeverExceeded(t *testing.T) {
	c := must(limiters.NewConcurrency(2))
	var inside atomic.Int64
	within := inParallel(1000, func(call int) bool {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if call%3 == 0 {
			go cancel()
		}
		permit, err := c.Wait(ctx, 1)
		defer permit.Release()
		if err != nil {
			return call%3 == 0
		}
		ok := inside.Add(1) <= 2 && c.SetLimit(1+call%2) == nil
		runtime.Gosched()
		inside.Add(-1)
		return ok
	})
	equal(t, "calls within the limit", within, 4000)
	equal(t, "in flight", c.InFlight(), 0)
}
