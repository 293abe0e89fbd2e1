package limiters_test

import (
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/limiters"
)

// model is an algorithm written as plainly as possible, in exact fractions.
// Times are nanoseconds since the Unix epoch, and never go back.
type model interface {
	fits(now int64, cost int) bool
	take(now int64, cost int)
}

func whole[N int | int64](n N) *big.Rat { return big.NewRat(int64(n), 1) }
func plus(a, b *big.Rat) *big.Rat       { return new(big.Rat).Add(a, b) }
func minus(a, b *big.Rat) *big.Rat      { return new(big.Rat).Sub(a, b) }
func times(a, b *big.Rat) *big.Rat      { return new(big.Rat).Mul(a, b) }
func floor(a *big.Rat) *big.Rat         { return new(big.Rat).SetInt(new(big.Int).Div(a.Num(), a.Denom())) }

func least(a, b *big.Rat) *big.Rat {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}

// bucketModel has tokens, which a leaky bucket lets go below zero but not above.
type bucketModel struct {
	leaky     bool
	perSecond *big.Rat
	size      int
	tokens    *big.Rat
	last      int64
}

func (m *bucketModel) ceiling() *big.Rat {
	if m.leaky {
		return whole(0)
	}
	return whole(m.size)
}

func (m *bucketModel) uncapped(now int64) *big.Rat {
	return plus(m.tokens, times(m.perSecond, big.NewRat(now-m.last, 1e9)))
}

func (m *bucketModel) fits(now int64, cost int) bool {
	if m.leaky {
		emptiesThisNanosecond := m.perSecond.Sign() > 0 && m.uncapped(now+1).Sign() > 0
		return cost == 0 || cost <= max(m.size, 1) && emptiesThisNanosecond
	}
	return least(m.uncapped(now), m.ceiling()).Cmp(whole(cost)) >= 0
}

func (m *bucketModel) take(now int64, cost int) {
	m.tokens, m.last = minus(least(m.uncapped(now), m.ceiling()), whole(cost)), now
}

// retune may drop less than a billionth of a token.
func (m *bucketModel) retune(now int64, perSecond *big.Rat, size int) {
	m.take(now, 0)
	m.perSecond, m.size = perSecond, size
	unit := big.NewRat(1, perSecond.Denom().Int64()*1e9)
	m.tokens = least(times(floor(new(big.Rat).Quo(m.tokens, unit)), unit), m.ceiling())
}

// windowModel keeps every take. With no parts it is a fixed window.
type windowModel struct {
	limit         int
	window, parts int64
	takes         [][2]int64 // time, cost
}

func (m *windowModel) weight(taken, now int64) *big.Rat {
	if m.parts == 0 {
		if taken/m.window == now/m.window {
			return whole(1)
		}
		return whole(0)
	}
	perNano := big.NewRat(m.parts, m.window)
	takeEnd := plus(floor(times(whole(taken), perNano)), whole(1))
	windowStart := times(whole(now-m.window), perNano)
	if takeEnd.Cmp(windowStart) < 0 {
		return whole(0)
	}
	return least(minus(takeEnd, windowStart), whole(1))
}

func (m *windowModel) fits(now int64, cost int) bool {
	used := whole(cost)
	for _, take := range m.takes {
		used = plus(used, times(whole(take[1]), m.weight(take[0], now)))
	}
	return cost == 0 || used.Cmp(whole(m.limit)) <= 0
}

func (m *windowModel) take(now int64, cost int) {
	if cost > 0 {
		m.takes = append(m.takes, [2]int64{now, int64(cost)})
	}
}

func drawRate(t *rapid.T) (*big.Rat, float64) {
	tokens := rapid.SampledFrom([]int64{1, 0, 3, 5, 7, 1000, 10_000, 7e8, 1e9}).Draw(t, "tokens")
	seconds := rapid.SampledFrom([]int64{1, 3, 10, 60, 86_400}).Draw(t, "seconds")
	return big.NewRat(tokens, seconds), float64(tokens) / float64(seconds)
}

func drawCount(t *rapid.T, name string) int {
	return rapid.OneOf(rapid.IntRange(0, 4), rapid.IntRange(0, 20), rapid.IntRange(0, 1e9)).Draw(t, name)
}

// agree drives l and m with the same calls, on the fake clock.
func agree(t *rapid.T, l timed, m model, retune func(now int64)) {
	const lastYear = 9e18 // Unix nanoseconds; 2255
	var lastWait time.Duration
	for range rapid.IntRange(10, 60).Draw(t, "steps") {
		now := time.Now()
		nanos := now.UnixNano()
		switch rapid.SampledFrom([]string{"take", "allow", "sleep", "retry", "late", "refund", "retune"}).Draw(t, "step") {
		case "sleep":
			unit := rapid.SampledFrom([]time.Duration{1, time.Microsecond, ms, time.Second, time.Hour}).Draw(t, "unit")
			time.Sleep(unit * time.Duration(rapid.IntRange(1, 999).Draw(t, "units")))
		case "retry":
			time.Sleep(min(lastWait, year) - time.Duration(rapid.IntRange(0, 1).Draw(t, "early")))
		case "retune":
			retune(nanos)
		case "allow":
			for range 3 {
				want := m.fits(nanos, 1)
				equal(t, "Allow", l.Allow(), want)
				if want {
					m.take(nanos, 1)
				}
			}
		case "refund":
			if cost := drawCount(t, "cost"); l.TakeAt(now, cost).OK {
				l.RefundAt(now, cost)
			}
		case "late":
			l.Take(0)
			now = now.Add(-time.Duration(rapid.Int64Range(1, 2e9).Draw(t, "lateness")))
			fallthrough
		case "take":
			cost := drawCount(t, "cost")
			r := l.TakeAt(now, cost)
			equal(t, "OK", r.OK, m.fits(nanos, cost))
			switch due := now.UnixNano() + int64(r.RetryAfter); {
			case r.OK:
				equal(t, "RetryAfter", r.RetryAfter, 0)
				m.take(nanos, cost)
			case r.RetryAfter == limiters.Never:
				equal(t, "fits in the end", m.fits(lastYear, cost), false)
			default:
				equal(t, "fits when due", m.fits(due, cost), true)
				equal(t, "fits just before", m.fits(due-1, cost), false)
				lastWait = r.RetryAfter
			}
			equal(t, "any remaining", r.Remaining > 0, m.fits(nanos, 1))
			if b, ok := m.(*bucketModel); !ok || !b.leaky {
				equal(t, "Remaining fits", m.fits(nanos, r.Remaining), true)
				equal(t, "one more fits", m.fits(nanos, r.Remaining+1), false)
			}
		}
	}
}

func checkOnFakeTime(t *testing.T, property func(*rapid.T)) {
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, property) })
}

func agreeAsBucket[B interface {
	timed
	SetRate(float64, int) error
}](t *testing.T, build func(float64, int) (B, error), leaky bool) {
	checkOnFakeTime(t, func(t *rapid.T) {
		exact, perSecond := drawRate(t)
		m := &bucketModel{leaky: leaky, perSecond: exact, size: drawCount(t, "size")}
		m.tokens = m.ceiling()
		b := must(build(perSecond, m.size))
		agree(t, b, m, func(now int64) {
			exact, perSecond := drawRate(t)
			m.retune(now, exact, drawCount(t, "size"))
			equal(t, "SetRate", b.SetRate(perSecond, m.size), nil)
		})
	})
}

func TestTokenBucketAgreesWithModel(t *testing.T) { agreeAsBucket(t, limiters.NewTokenBucket, false) }
func TestLeakyBucketAgreesWithModel(t *testing.T) { agreeAsBucket(t, limiters.NewLeakyBucket, true) }

type window interface {
	timed
	SetLimit(int) error
}

func agreeAsWindow(t *testing.T, build func(*rapid.T, *windowModel) window) {
	checkOnFakeTime(t, func(t *rapid.T) {
		length := rapid.SampledFrom([]time.Duration{time.Second, 13, 7 * ms, time.Minute, day, year}).Draw(t, "window")
		m := &windowModel{limit: drawCount(t, "limit"), window: int64(length)}
		w := build(t, m)
		agree(t, w, m, func(int64) {
			m.limit = drawCount(t, "limit")
			equal(t, "SetLimit", w.SetLimit(m.limit), nil)
		})
	})
}

func TestFixedWindowAgreesWithModel(t *testing.T) {
	agreeAsWindow(t, func(_ *rapid.T, m *windowModel) window {
		return must(limiters.NewFixedWindow(m.limit, time.Duration(m.window)))
	})
}

func TestSlidingWindowAgreesWithModel(t *testing.T) {
	agreeAsWindow(t, func(t *rapid.T, m *windowModel) window {
		m.parts = rapid.Int64Range(1, 13).Draw(t, "subWindows")
		return must(limiters.NewSlidingWindow(m.limit, time.Duration(m.window), int(m.parts)))
	})
}

func TestConcurrencyAgreesWithModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit, inFlight := drawCount(t, "limit"), 0
		c := must(limiters.NewConcurrency(limit))
		permits := []*limiters.Permit{{}}
		held := map[*limiters.Permit]int{}
		t.Repeat(map[string]func(*rapid.T){
			"take": func(t *rapid.T) {
				cost := drawCount(t, "cost")
				permit, r := c.Take(cost)
				permits = append(permits, &permit)
				equal(t, "OK", r.OK, cost == 0 || inFlight+cost <= limit)
				equal(t, "never", r.RetryAfter == limiters.Never, cost > limit)
				equal(t, "unknown", r.RetryAfter == limiters.Unknown, !r.OK && cost <= limit)
				if r.OK {
					held[&permit] = cost
					inFlight += cost
				}
				equal(t, "Remaining", r.Remaining, max(limit-inFlight, 0))
			},
			"release, perhaps again": func(t *rapid.T) {
				permit := permits[rapid.IntRange(0, len(permits)-1).Draw(t, "permit")]
				permit.Release()
				inFlight -= held[permit]
				delete(held, permit)
			},
			"retune": func(t *rapid.T) {
				limit = drawCount(t, "limit")
				equal(t, "SetLimit", c.SetLimit(limit), nil)
			},
			"": func(t *rapid.T) { equal(t, "InFlight", c.InFlight(), inFlight) },
		})
	})
}
