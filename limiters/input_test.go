package limiters_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/adaptived/adaptived/limiters"
)

func failure[T any](_ T, err error) error { return err }

func TestBadSettingsAreNamed(t *testing.T) {
	token, leaky := must(limiters.NewTokenBucket(1, 2)), must(limiters.NewLeakyBucket(1, 2))
	fixed, sliding := must(limiters.NewFixedWindow(2, day)), must(limiters.NewSlidingWindow(2, day, 2))
	concurrency := must(limiters.NewConcurrency(2))
	badRate := func(r float64) []error {
		return []error{failure(limiters.NewTokenBucket(r, 1)), failure(limiters.NewLeakyBucket(r, 1)), token.SetRate(r, 1), leaky.SetRate(r, 1)}
	}
	for want, errs := range map[string][]error{
		"rate is NaN":   badRate(math.NaN()),
		"rate is +Inf":  badRate(math.Inf(1)),
		"rate is -0.5":  badRate(-0.5),
		"rate is 1e+19": badRate(1e19),
		"burst is -1":   {failure(limiters.NewTokenBucket(1, -1)), token.SetRate(1, -1)},
		"queue is -1":   {failure(limiters.NewLeakyBucket(1, -1)), leaky.SetRate(1, -1)},
		"limit is -1": {
			failure(limiters.NewFixedWindow(-1, day)), failure(limiters.NewSlidingWindow(-1, day, 1)), failure(limiters.NewConcurrency(-1)),
			fixed.SetLimit(-1), sliding.SetLimit(-1), concurrency.SetLimit(-1),
		},
		"window is 0s":                {failure(limiters.NewFixedWindow(1, 0)), failure(limiters.NewSlidingWindow(1, 0, 1))},
		"subWindows is 0":             {failure(limiters.NewSlidingWindow(1, day, 0))},
		"subWindows is 4097":          {failure(limiters.NewSlidingWindow(1, day, 4097))},
		"subWindows is 4; use 1 to 3": {failure(limiters.NewSlidingWindow(1, 3, 4))},
	} {
		for _, err := range errs {
			if !errors.Is(err, limiters.ErrInvalidSetting) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an invalid setting: %s", err, want)
			}
		}
	}
	for _, l := range []timed{token, leaky, fixed, sliding} {
		equal(t, "passes under the old settings", l.Take(2).OK, true)
	}
}

func TestBadCostsChangeNothing(t *testing.T) {
	eachTimed(t, func(t *testing.T, build func() timed) {
		synctest.Test(t, func(t *testing.T) {
			l, c := build(), must(limiters.NewConcurrency(10))
			l.Take(4)
			before := l.Take(10)
			for cost, want := range map[int]error{
				-1: limiters.ErrNegativeCost, math.MinInt: limiters.ErrNegativeCost,
				11: limiters.ErrCostTooLarge, math.MaxInt: limiters.ErrCostTooLarge,
			} {
				equal(t, "Take", l.Take(cost).Err(), want)
				equal(t, "RetryAfter", l.Take(cost).RetryAfter, limiters.Never)
				equal(t, "Wait", l.Wait(t.Context(), cost), want)
				equal(t, "Concurrency.Wait", failure(c.Wait(t.Context(), cost)), want)
				l.RefundAt(time.Now(), cost)
			}
			equal(t, "afterwards", l.Take(10), before)
			equal(t, "cause", before.Err(), limiters.ErrLimited)
			equal(t, "in flight", c.InFlight(), 0)
		})
	})
}

func TestLargestSettingsDoNotOverflow(t *testing.T) {
	for _, l := range []timed{
		must(limiters.NewTokenBucket(limiters.MaxRate, math.MaxInt)),
		must(limiters.NewTokenBucket(math.SmallestNonzeroFloat64, math.MaxInt)),
		must(limiters.NewLeakyBucket(1e-9, math.MaxInt)),
		must(limiters.NewFixedWindow(math.MaxInt, math.MaxInt64)),
		must(limiters.NewSlidingWindow(math.MaxInt, math.MaxInt64, limiters.MaxSubWindows)),
	} {
		equal(t, "everything", l.TakeAt(at(year), math.MaxInt).OK, true)
		for _, cost := range []int{1, math.MaxInt} {
			if r := l.TakeAt(at(year), cost); r.OK || r.RetryAfter <= 0 || r.Remaining != 0 {
				t.Errorf("%T: cost %d got %+v", l, cost, r)
			}
		}
		if r := l.TakeAt(time.Unix(1<<40, 0), 0); r.Remaining < 0 {
			t.Errorf("%T: got %+v far in the future", l, r)
		}
	}
}

func TestSimulatedTimeCanStartAnywhere(t *testing.T) {
	eachTimed(t, func(t *testing.T, build func() timed) {
		for _, start := range []time.Time{{}, at(0), time.Now(), time.Now().Add(100 * year)} {
			l := build()
			equal(t, "first", l.TakeAt(start, 10).OK, true)
			wait := l.TakeAt(start, 10).RetryAfter
			equal(t, "just before", l.TakeAt(start.Add(wait-1), 10).OK, false)
			equal(t, "on time", l.TakeAt(start.Add(wait), 10).OK, true)
		}
	})
}

// stepWallClock returns now as time.Now would have, had the wall clock been
// stepped by some seconds. Package time offers no way to make such a value.
func stepWallClock(t *testing.T, now time.Time, seconds int64) time.Time {
	stepped := now
	*(*int64)(unsafe.Pointer(&stepped)) += seconds << 30
	equal(t, "wall step", stepped.Unix()-now.Unix(), seconds)
	equal(t, "monotonic step", stepped.Sub(now), 0)
	return stepped
}

func TestWallClockStepsChangeNothing(t *testing.T) {
	eachTimed(t, func(t *testing.T, build func() timed) {
		l, now := build(), time.Now()
		l.TakeAt(now, 10)
		want := l.TakeAt(now, 10)
		equal(t, "after a step forward", l.TakeAt(stepWallClock(t, now, 3600), 10), want)
		equal(t, "after a step back", l.TakeAt(stepWallClock(t, now.Add(want.RetryAfter), -3600), 10).OK, true)
	})
}

func TestDecisionsDoNotAllocate(t *testing.T) {
	eachTimed(t, func(t *testing.T, build func() timed) {
		synctest.Test(t, func(t *testing.T) {
			l, c := build(), must(limiters.NewConcurrency(1))
			equal(t, "allocations", testing.AllocsPerRun(10, func() {
				time.Sleep(3 * time.Second)
				l.TakeAt(time.Now(), 1)
				l.RefundAt(time.Now(), 1)
				count(20, l.Allow)
				_ = l.Take(1).Err()
				permit, _ := c.Take(1)
				c.Take(1)
				permit.Release()
			}), 0)
		})
	})
}
