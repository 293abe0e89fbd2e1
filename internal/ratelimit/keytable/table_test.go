package keytable_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/limiters"
)

// timed is what the buckets and windows have in common.
type timed interface {
	TakeAt(now time.Time, cost int) limiters.Result
	RefundAt(now time.Time, cost int)
}

func bucketSpec(limit int, period time.Duration, burst int) limiters.Spec {
	return limiters.Spec{Algorithm: limiters.TokenBucketAlgorithm, Limit: limit, Period: period, Burst: burst}
}

func windowSpec(limit int, period time.Duration) limiters.Spec {
	return limiters.Spec{Algorithm: limiters.SlidingWindowAlgorithm, Limit: limit, Period: period}
}

func chargeFor(l *keytable.Limit, counter, key uint64) keytable.Charge {
	return keytable.Charge{Limit: l, ID: keytable.ID{Counter: counter, KeyHash: [2]uint64{key, 1}}, Cost: 1}
}

// passes counts how many of so many calls by one key pass under l.
func passes(table *keytable.Table, l *keytable.Limit, calls int) int {
	return count(calls, func() bool { return table.Take([]keytable.Charge{chargeFor(l, 1, 1)}) })
}

func TestEachKeyCountsAsALimiterOfItsOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := limiters.Spec{
			Algorithm: limiters.Algorithm(rapid.IntRange(1, 4).Draw(t, "algorithm")),
			Limit:     rapid.IntRange(1, 8).Draw(t, "limit"),
			Period:    rapid.SampledFrom([]time.Duration{time.Second, 7 * time.Second}).Draw(t, "period"),
			Burst:     rapid.IntRange(1, 8).Draw(t, "burst"),
		}
		// Larger counts outgrow a packed window.
		scale := rapid.SampledFrom([]int{1, 341, 512}).Draw(t, "scale")
		s.Limit, s.Burst = s.Limit*scale, s.Burst*scale
		perSecond := float64(s.Limit) / s.Period.Seconds()
		standalone := map[uint64]timed{}
		table, limit, now := must(keytable.New(100)), must(keytable.NewLimit(s)), midnight
		for range 200 {
			now = now.Add(time.Duration(rapid.IntRange(0, 100).Draw(t, "pause")) * ms)
			key := rapid.Uint64Range(0, 20).Draw(t, "key")
			if standalone[key] == nil {
				standalone[key] = []timed{
					must(limiters.NewTokenBucket(perSecond, s.Burst)), must(limiters.NewLeakyBucket(perSecond, s.Burst)),
					must(limiters.NewFixedWindow(s.Limit, s.Period)), must(limiters.NewSlidingWindow(s.Limit, s.Period, keytable.QuotaSubWindows)),
				}[s.Algorithm-1]
			}
			c := []keytable.Charge{chargeFor(limit, 1, key)}
			c[0].Cost = rapid.IntRange(0, 4).Draw(t, "cost") * scale
			table.PeekAt(now.Add(time.Hour), c)
			table.PeekAt(now, c)
			peeked := c[0].Result
			table.TakeAt(now, c)
			equal(t, "result", c[0].Result, standalone[key].TakeAt(now, c[0].Cost))
			equal(t, "peek", peeked, c[0].Result)
			if c[0].Made && s.Algorithm != limiters.LeakyBucketAlgorithm {
				look, size := []keytable.Charge{{Limit: limit, ID: c[0].ID}}, s.Limit
				if s.Algorithm.IsBucket() {
					size = s.Burst
				}
				for early := range time.Duration(2) {
					table.PeekAt(now.Add(c[0].Reset-early), look)
					equal(t, "all is back", look[0].Result.Remaining == size, early == 0)
				}
			}
			if c[0].Made && rapid.Bool().Draw(t, "refund") {
				standalone[key].RefundAt(now, c[0].Cost)
				table.Refund(c)
				table.Refund(c)
			}
		}
	})
}

func TestRacingCallsAreChargedToAllQuotasOrNone(t *testing.T) {
	table := must(keytable.New(100_000))
	total, each := must(keytable.NewLimit(bucketSpec(1, year, 3000))), must(keytable.NewLimit(windowSpec(2, year)))
	var (
		callers sync.WaitGroup
		passed  atomic.Int64
	)
	for caller := range 8 {
		callers.Go(func() {
			for key := range uint64(1500) {
				charges := []keytable.Charge{chargeFor(total, 1, 0), chargeFor(each, 2, key)}
				charges[0], charges[caller%2] = charges[caller%2], charges[0]
				if table.Take(charges) {
					passed.Add(1)
				}
			}
		})
	}
	callers.Wait()
	equal(t, "passed", passed.Load(), 3000)
}

func TestAFloodOfKeysFreesNoKeyAtItsLimitAndLocksNobodyOut(t *testing.T) {
	for _, maxKeys := range []int{20, 1000, 20_000} {
		synctest.Test(t, func(t *testing.T) {
			k := must(limiters.NewKeyed(bucketSpec(5, time.Hour, 5), maxKeys))
			heavy := maxKeys * 2 / 5
			for i := range heavy {
				k.Take("drained"+strconv.Itoa(i), 5)
				k.Take("heavy"+strconv.Itoa(i), 4)
			}
			for i := range 5 * maxKeys {
				equal(t, "a newcomer passes", k.Allow(strconv.Itoa(i)), true)
				equal(t, "within the bound", k.Stats().Held <= maxKeys, true)
			}
			for i := range heavy {
				equal(t, "left to a drained key", k.Take("drained"+strconv.Itoa(i), 0).Remaining, 0)
				equal(t, "left to a heavy key", k.Take("heavy"+strconv.Itoa(i), 0).Remaining, 1)
			}
			equal(t, "overflowed", k.Stats().Overflowed, 0)
			equal(t, "evicted", int(k.Stats().Evicted), 2*heavy+5*maxKeys-k.Stats().Held)
		})
	}
}

func TestNewcomersShareAQuotaOnlyWhileEveryKeyIsAtItsLimit(t *testing.T) {
	for _, maxKeys := range []int{1, 10_000} {
		synctest.Test(t, func(t *testing.T) {
			k := must(limiters.NewKeyed(windowSpec(5, time.Minute), maxKeys))
			for i := range maxKeys {
				k.Take(strconv.Itoa(i), 5)
			}
			newcomer := 0
			newcomers := func() bool { newcomer++; return k.Allow("new" + strconv.Itoa(newcomer)) }
			equal(t, "newcomers that pass", count(100, newcomers), 5)
			equal(t, "a held key passes", k.Allow("0"), false)
			k.Release("0", 1)
			equal(t, "newcomers once one key has room", count(100, newcomers), 100)
			equal(t, "held", k.Stats().Held, maxKeys)
		})
	}
}

func TestAKeyWithCallsInFlightIsNeverDropped(t *testing.T) {
	k := must(limiters.NewKeyed(limiters.Spec{Algorithm: limiters.ConcurrencyAlgorithm, Limit: 100}, 10))
	k.Take("busy", 1)
	for i := range 1000 {
		equal(t, "a newcomer passes", k.Allow(strconv.Itoa(i)), true)
		k.Release(strconv.Itoa(i), 1)
	}
	k.Sweep()
	equal(t, "remaining", k.Take("busy", 0).Remaining, 99)
	equal(t, "held", k.Stats().Held, 1)
}

func TestASweepForgetsOnlyIdleKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := must(keytable.New(1000))
		quick, slow := must(keytable.NewLimit(bucketSpec(1, time.Second, 5))), must(keytable.NewLimit(bucketSpec(5, time.Hour, 5)))
		equal(t, "the slow bucket", passes(table, slow, 10), 5)
		for key := range uint64(100_000) {
			table.Take([]keytable.Charge{chargeFor(quick, 2, key)})
			equal(t, "within the bound", table.Stats().Held <= 1000, true)
		}
		time.Sleep(61 * time.Second)
		table.Sweep(1)
		equal(t, "held", table.Stats().Held, 1)
		equal(t, "the slow bucket", passes(table, slow, 10), 0)
	})
}

func TestWhatWasSpentSurvivesAReplacement(t *testing.T) {
	fixed := func(limit int) limiters.Spec {
		return limiters.Spec{Algorithm: limiters.FixedWindowAlgorithm, Limit: limit, Period: time.Hour}
	}
	for name, c := range map[string]struct {
		from, to    limiters.Spec
		spent, want int
	}{
		"a smaller bucket":       {bucketSpec(10, time.Second, 10), bucketSpec(5, time.Second, 5), 3, 5},
		"a smaller, drained one": {bucketSpec(10, time.Second, 10), bucketSpec(5, time.Second, 5), 8, 2},
		"a larger bucket":        {bucketSpec(5, time.Hour, 5), bucketSpec(10, time.Hour, 10), 5, 5},
		"a lower window":         {fixed(10), fixed(5), 3, 2},
		"a higher window":        {windowSpec(5, time.Hour), windowSpec(8, time.Hour), 5, 3},
		"another period":         {windowSpec(5, time.Minute), windowSpec(6, time.Hour), 4, 2},
		"window to bucket":       {windowSpec(5, time.Hour), bucketSpec(5, time.Hour, 7), 4, 3},
		"bucket to window":       {bucketSpec(5, time.Hour, 7), fixed(5), 4, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				table, from, to := must(keytable.New(10)), must(keytable.NewLimit(c.from)), must(keytable.NewLimit(c.to))
				equal(t, "spent", passes(table, from, c.spent), c.spent)
				table.Replace(from, to)
				// A call that began before the replacement still names the old limit.
				equal(t, "passes", passes(table, from, 1)+passes(table, to, 20), c.want)
			})
		})
	}
}

func TestANewRateHoldsFromTheTimeOfTheReplacement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := must(keytable.New(10))
		slow, fast := must(keytable.NewLimit(bucketSpec(1, time.Second, 100))), must(keytable.NewLimit(bucketSpec(10, time.Second, 100)))
		passes(table, slow, 100)
		time.Sleep(3 * time.Second)
		table.Replace(slow, fast)
		time.Sleep(2 * time.Second)
		equal(t, "passes", passes(table, fast, 100), 3+20)
	})
}

func TestMovingBetweenBucketsNeitherRefillsNorLocksOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := must(keytable.New(10))
		large, small := must(keytable.NewLimit(bucketSpec(1000, time.Hour, 1000))), must(keytable.NewLimit(bucketSpec(5, time.Hour, 5)))
		blocked := must(keytable.NewLimit(bucketSpec(0, time.Second, 0)))
		passes(table, large, 900)
		equal(t, "under the small one", passes(table, small, 10), 0)
		equal(t, "under the blocked one", passes(table, blocked, 10), 0)
		equal(t, "back under the large one", passes(table, large, 1000), 100)

		c := []keytable.Charge{chargeFor(small, 1, 1)}
		table.Take(c)
		equal(t, "the wait is within the large one's period", c[0].Result.RetryAfter <= time.Hour, true)
		time.Sleep(c[0].Result.RetryAfter)
		equal(t, "after the wait", passes(table, small, 10), 1)
	})
}

func TestAQueuedCallIsToldWhenItsTurnComes(t *testing.T) {
	for cost := 1; cost <= 3; cost++ {
		wantTurnsForetold(t, cost)
	}
}

func wantTurnsForetold(t *testing.T, cost int) {
	t.Helper()
	for _, algorithm := range []limiters.Algorithm{1, 2, 3, 4} {
		for ahead := 1; ahead < 25; ahead++ {
			table, now := must(keytable.New(10)), midnight
			limit := must(keytable.NewLimit(limiters.Spec{Algorithm: algorithm, Limit: 5, Period: time.Second, Burst: 5}))
			c := []keytable.Charge{chargeFor(limit, 1, 1)}
			c[0].Cost = cost
			count(5, func() bool { return table.TakeAt(now, c) })
			c[0].Ahead = ahead * cost
			equal(t, "overtakes", table.TakeAt(now, c), false)
			foretold := now.Add(c[0].Result.RetryAfter)
			c[0].Ahead = 0
			for served := 0; served <= ahead; {
				if table.TakeAt(now, c) {
					served++
				}
				now = now.Add(c[0].Result.RetryAfter)
			}
			tolerance := time.Duration(0)
			if algorithm == limiters.SlidingWindowAlgorithm {
				tolerance = now.Sub(midnight) / 10
			}
			if now.Sub(foretold).Abs() > tolerance {
				t.Errorf("%v, %d ahead of cost %d: foretold %v, and it took %v", algorithm, ahead, cost, foretold.Sub(midnight), now.Sub(midnight))
			}
		}
	}
}

func TestANewKeyInASlidingWindowAllocatesNothingOfItsOwn(t *testing.T) {
	table, l, key := must(keytable.New(10_000)), must(keytable.NewLimit(windowSpec(50, time.Hour))), uint64(0)
	equal(t, "allocations", testing.AllocsPerRun(1000, func() {
		key++
		table.Take([]keytable.Charge{chargeFor(l, 1, key)})
	}), 0)
}

func TestAKnownKeyAllocatesNothing(t *testing.T) {
	for _, s := range []limiters.Spec{bucketSpec(1, time.Hour, 50), windowSpec(50, time.Hour)} {
		k := must(limiters.NewKeyed(s, 10))
		equal(t, "allocations", testing.AllocsPerRun(100, func() { k.Allow("key") }), 0)
	}
}
