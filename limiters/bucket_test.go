package limiters_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/limiters"
)

func TestRateZeroNeverRefills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := must(limiters.NewTokenBucket(0, 1))
		equal(t, "at first", count(10, b.Allow), 1)
		time.Sleep(time.Hour)
		equal(t, "an hour later", count(10, b.Allow), 0)
		equal(t, "RetryAfter", b.Take(1).RetryAfter, limiters.Never)
		equal(t, "cause", b.Take(1).Err(), limiters.ErrNoRefill)
		equal(t, "SetRate", b.SetRate(10, 1), nil)
		time.Sleep(100 * ms)
		equal(t, "at the new rate", count(10, b.Allow), 1)
	})
}

func TestSwingingTimesMakeNoTokens(t *testing.T) {
	b := must(limiters.NewTokenBucket(1, 10))
	b.TakeAt(at(100*time.Second), 5)
	passed := 0
	for range 10 {
		passed += admitted(b, at(90*time.Second), 1) + admitted(b, at(100*time.Second), 1)
	}
	equal(t, "while swinging", passed, 5)
	equal(t, "a second later", admitted(b, at(101*time.Second), 10), 1)
}

func TestLowerBurstAppliesAtOnce(t *testing.T) {
	b := must(limiters.NewTokenBucket(10, 10))
	b.TakeAt(at(0), 3)
	equal(t, "SetRateAt", b.SetRateAt(at(0), 5, 5), nil)
	equal(t, "at once", admitted(b, at(0), 10), 5)
	equal(t, "a second later", admitted(b, at(time.Second), 10), 5)
}

func TestLongIdleRefillsOnlyTheBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := must(limiters.NewTokenBucket(1e6, 1000))
		for _, idle := range []time.Duration{0, 12 * time.Hour, 100 * year} {
			time.Sleep(idle)
			equal(t, "after "+idle.String(), count(2000, b.Allow), 1000)
		}
	})
}

func TestRetryAfterIsExact(t *testing.T) {
	for perSecond, want := range map[float64]time.Duration{
		5: 200 * ms, 0.4: 2500 * ms, 0.5: 2 * time.Second, 0.1: 10 * time.Second, 1.0 / 3: 3 * time.Second,
		5.0 / 60: 12 * time.Second, 10000.0 / 86400: 8640 * ms, 1.0 / (365 * 86400): year, 1e-9: 1e18, 1e9: 1,
	} {
		for _, b := range []timed{must(limiters.NewTokenBucket(perSecond, 1)), must(limiters.NewLeakyBucket(perSecond, 1))} {
			b.TakeAt(at(0), 1)
			equal(t, "RetryAfter", b.TakeAt(at(0), 1).RetryAfter, want)
			equal(t, "just before", b.TakeAt(at(want-1), 1).OK, false)
			equal(t, "on time", b.TakeAt(at(want), 1).OK, true)
		}
	}
}

func TestRatesDoNotDrift(t *testing.T) {
	for _, c := range []struct {
		perSecond float64
		period    time.Duration
		tokens    int
	}{
		{0.1, 100 * year, 315_360_000},
		{1.0 / 3, 30 * year, 315_360_000},
		{5.0 / 60, 100 * year, 262_800_000},
		{10000.0 / 86400, 100 * year, 365_000_000},
		{7e8, time.Second, 7e8},
		{1e9, time.Second, 1e9},
	} {
		b := must(limiters.NewTokenBucket(c.perSecond, 1e9))
		b.TakeAt(at(0), 1e9)
		taken := 0
		for now := time.Duration(0); now < c.period; now += c.period / 997 {
			n := b.TakeAt(at(now), 0).Remaining
			b.TakeAt(at(now), n)
			taken += n
		}
		equal(t, "a nanosecond early", taken+b.TakeAt(at(c.period-1), 0).Remaining, c.tokens-1)
		equal(t, "on time", taken+b.TakeAt(at(c.period), 0).Remaining, c.tokens)
	}
}

func TestLeakyBucketGapsDoNotDrift(t *testing.T) {
	for perSecond, want := range map[float64]time.Duration{3: 7000 * time.Second, 7e8: 30 * time.Microsecond} {
		b := must(limiters.NewLeakyBucket(perSecond, 0))
		var now time.Duration
		for range 21_000 {
			equal(t, "on its turn", b.TakeAt(at(now), 1).OK, true)
			now += b.TakeAt(at(now), 1).RetryAfter
		}
		equal(t, "time for 21,000 calls", now, want)
	}
}

func TestAnyRateIsKeptClosely(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		perSecond := math.Pow(10, rapid.Float64Range(-8, 18).Draw(t, "exponent"))
		burst := int(min(perSecond*1e9, math.MaxInt/2))
		b := must(limiters.NewTokenBucket(perSecond, burst))
		b.TakeAt(at(0), burst)
		got, want := float64(b.TakeAt(at(0), burst).RetryAfter), float64(burst)/perSecond*1e9
		if math.Abs(got-want) > 1+want*1e-9 {
			t.Fatalf("refilled in %v ns, want %v", got, want)
		}
	})
}

func TestRetuningKeepsPartTokens(t *testing.T) {
	b := must(limiters.NewTokenBucket(1, 1000))
	b.TakeAt(at(0), 1000)
	rates := []float64{0.1, 0.7, 1, 0.2}
	for i := range 10_000 {
		equal(t, "SetRateAt", b.SetRateAt(at(time.Duration(i)*10*ms), rates[i%4], 1000+i%7), nil)
	}
	equal(t, "a nanosecond early", b.TakeAt(at(100*time.Second-1), 0).Remaining, 49)
	equal(t, "after 100 s at a mean of 0.5", b.TakeAt(at(100*time.Second), 0).Remaining, 50)
}

func TestAllowCountsDownAHugeSlowBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := must(limiters.NewTokenBucket(1.0/(365*86400), 1e9))
		equal(t, "from full", count(1000, b.Allow), 1000)
		equal(t, "all but five", b.Take(1e9-1005).Remaining, 5)
		equal(t, "the last", count(10, b.Allow), 5)
		equal(t, "a refill too far off", b.Take(1e9).Err(), limiters.ErrNoRefill)
		time.Sleep(year)
		equal(t, "a year later", count(10, b.Allow), 1)
	})
}
