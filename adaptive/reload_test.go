package adaptive_test

import (
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func daily(count float64) adaptive.Limit    { return adaptive.Per(count, 24*time.Hour) }
func minutely(count float64) adaptive.Limit { return adaptive.Per(count, time.Minute) }

func counting(algorithm adaptive.Algorithm, limit adaptive.Limit, overrides ...adaptive.Override) adaptive.Rule {
	return adaptive.Rule{Name: "r", Per: []string{"key"}, Algorithm: algorithm, Limit: limit, Overrides: overrides}
}

func reload(t *testing.T, l *adaptive.Limiter, rules ...adaptive.Rule) {
	t.Helper()
	is(t, l.SetPolicy(adaptive.Policy{Rules: rules}), nil)
}

func TestLoweringALimitAndRaisingItAgainRefillsNothing(t *testing.T) {
	const spent, limit = 8, 10
	counters := []adaptive.Algorithm{adaptive.TokenBucket, adaptive.FixedWindow, adaptive.SlidingWindow}
	for _, outer := range counters {
		for _, inner := range append(counters, adaptive.LeakyBucket) {
			for _, lower := range []adaptive.Limit{hourly(0), hourly(3), daily(3), hourly(9), daily(10)} {
				bubble(t, outer.String()+" by "+inner.String()+" "+lower.String(), func(t *testing.T) {
					l := newLimiter(t, withRules(counting(outer, hourly(limit))))
					equal(t, "at first", passes(l, search(), spent), spent)
					reload(t, l, counting(inner, lower))
					time.Sleep(20 * time.Second) // for a sweep
					meanwhile := passes(l, search(), 1)
					reload(t, l, counting(outer, hourly(limit)))
					equal(t, "in all", spent+meanwhile+passes(l, search(), limit), limit)
				})
			}
		}
	}
}

func TestWhatALowerBurstSetAsideLapsesAsItWouldHaveRefilled(t *testing.T) {
	for pause, want := range map[time.Duration]int{20 * time.Second: 7, 18 * time.Minute: 10} {
		bubble(t, pause.String(), func(t *testing.T) {
			l := newLimiter(t, withRules(counting(adaptive.TokenBucket, hourly(10))))
			passes(l, search(), 3)
			reload(t, l, counting(adaptive.TokenBucket, hourly(5)))
			time.Sleep(pause)
			reload(t, l, counting(adaptive.TokenBucket, hourly(10)))
			equal(t, "passes", passes(l, search(), 20), want)
		})
	}
}

func TestAnAddedPeriodStartsFromWhatTheRuleKnows(t *testing.T) {
	for _, algorithm := range []adaptive.Algorithm{adaptive.FixedWindow, adaptive.SlidingWindow} {
		for name, c := range map[string]struct{ own, added adaptive.Limit }{
			"longer": {minutely(100), daily(10)}, "shorter": {daily(100), minutely(10)},
		} {
			bubble(t, algorithm.String()+" "+name, func(t *testing.T) {
				l := newLimiter(t, withRules(counting(algorithm, c.own)))
				passes(l, search(), 7)
				reload(t, l, counting(algorithm, c.own, limitFor("user-42", c.added)))
				equal(t, "explained", explain(t, l, search()).Rules[0].Remaining, 3)
				equal(t, "keys after Explain", l.Status().Keys.Held, 1)
				equal(t, "passes", passes(l, search(), 10), 3)
				l.Close() // or its loop would tick through the hours
				time.Sleep(refusal(t, l, search()).RetryAfter - 1)
				refusal(t, l, search())
				time.Sleep(time.Nanosecond)
				equal(t, "passes at RetryAfter", passes(l, search(), 1), 1)
			})
		}
	}
	bubble(t, "and keeps it for a key that was only refused", func(t *testing.T) {
		l := newLimiter(t, withRules(counting(0, minutely(5))))
		passes(l, search(), 5)
		reload(t, l, counting(0, minutely(5), limitFor("user-42", daily(5))))
		refusal(t, l, search())
		time.Sleep(5 * time.Minute)
		refusal(t, l, search())
	})
	bubble(t, "less what is surely too old", func(t *testing.T) {
		l := newLimiter(t, withRules(counting(0, hourly(100))))
		passes(l, search(), 50)
		time.Sleep(10 * time.Minute)
		passes(l, search(), 2)
		reload(t, l, counting(0, hourly(100), limitFor("user-42", minutely(5))))
		equal(t, "passes", passes(l, search(), 10), 3)
	})
	bubble(t, "not from the last time it was there", func(t *testing.T) {
		with, without := counting(0, hourly(100), limitFor("user-42", daily(10))), counting(0, hourly(100))
		l := newLimiter(t, withRules(with))
		passes(l, search(), 2)
		reload(t, l, without)
		passes(l, search(), 5)
		reload(t, l, with)
		equal(t, "passes", passes(l, search(), 10), 3)
	})
}

func TestAChangeOfAlgorithmCarriesAnOverridesCount(t *testing.T) {
	algorithms := []adaptive.Algorithm{adaptive.TokenBucket, adaptive.FixedWindow, adaptive.SlidingWindow}
	for _, from := range algorithms {
		for _, to := range algorithms {
			for _, own := range []adaptive.Limit{adaptive.Per(100, time.Second), adaptive.Per(100, 168*time.Hour)} {
				bubble(t, from.String()+" to "+to.String()+" under "+own.String(), func(t *testing.T) {
					l := newLimiter(t, withRules(counting(from, own, limitFor("user-42", daily(10)))))
					passes(l, search(), 7)
					time.Sleep(20 * time.Second)
					reload(t, l, counting(to, own, limitFor("user-42", daily(10))))
					time.Sleep(20 * time.Second)
					equal(t, "passes", passes(l, search(), 10), 3)
				})
			}
		}
	}
}

func TestALineKeepsItsOrderThroughAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := waiting(adaptive.FixedWindow, minutely(1), 0, time.Hour)
		l, start := newLimiter(t, withRules(rule)), time.Now()
		passes(l, search(), 1)
		line := [...]<-chan answer{wait(t.Context(), t, l), wait(t.Context(), t, l), wait(t.Context(), t, l)}
		rule.Overrides = []adaptive.Override{limitFor("user-42", adaptive.Per(1, time.Second))}
		reload(t, l, rule)
		for i, w := range line {
			is(t, (<-w).err, nil)
			equal(t, "passed at", time.Since(start), time.Duration(i+1)*time.Second)
		}
	})
}

func TestReloadsNeitherHurryNorLoseWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, step = 40, 100 * time.Millisecond
		rule := waiting(adaptive.LeakyBucket, adaptive.Per(1, step), callers, time.Minute)
		l, start := newLimiter(t, withRules(rule)), time.Now()
		var (
			all    sync.WaitGroup
			passed atomic.Int64
		)
		for range callers {
			all.Go(func() { passed.Add(int64(passes(l, search(), 1))) })
		}
		// Every other reload falls on the instant of a turn.
		for i := range 2 * (callers - 1) {
			time.Sleep(step / 2)
			rule.Burst++
			reload(t, l, rule)
			synctest.Wait()
			equal(t, "passed", passed.Load(), int64(1+(i+1)/2))
		}
		all.Wait()
		equal(t, "the last passed at", time.Since(start), (callers-1)*step)
	})
}

func TestARemovedRulesKeysMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kept := perKey("kept", daily(1))
		kept.Match.Key = []string{search().Key}
		l := newLimiter(t, adaptive.WithMaxKeys(10), withRules(kept, perKey("removed", daily(1))))
		equal(t, "passes at first", passes(l, search(), 2), 1)
		for i := range 8 {
			equal(t, "passes of a key that fills the table", passes(l, adaptive.Request{Key: strconv.Itoa(i)}, 2), 1)
		}
		reload(t, l, kept, perKey("added", hourly(2)))
		for i := range 9 {
			equal(t, "a newcomer's passes", passes(l, adaptive.Request{Key: "new-" + strconv.Itoa(i)}, 3), 2)
		}
		equal(t, "the rule that still holds", refusal(t, l, search()).Rule, "kept")
	})
}

func TestRetryAfterAllowsForWhatDidNotFitInAFasterBucket(t *testing.T) {
	for cost := 2; cost <= 6; cost++ {
		bubble(t, strconv.Itoa(cost), func(t *testing.T) {
			l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Limit: hourly(10)}))
			l.Close()
			equal(t, "passes", passes(l, search(), 10), 10)
			slow := adaptive.Override{Match: adaptive.Match{Key: []string{"slow"}}, Limit: hourly(1), Burst: 6}
			reload(t, l, adaptive.Rule{Name: "r", Limit: hourly(100), Burst: 5, Overrides: []adaptive.Override{slow}})
			r := adaptive.Request{Key: "slow", Cost: cost}
			time.Sleep(refusal(t, l, r).RetryAfter)
			equal(t, "passes at RetryAfter", passes(l, r, 1), 1)
		})
	}
}

func TestOfTwoReloadsAtOnceTheOneThatReadLastWins(t *testing.T) {
	l := newLimiter(t)
	var version atomic.Int64
	load := func() adaptive.Policy {
		read := version.Add(1)
		for range read % 2 * 100 { // the first of each pair is slow to parse
			runtime.Gosched()
		}
		return adaptive.Policy{Adaptive: adaptive.Tuning{MinQPS: new(float64(read))}}
	}
	for range 20 {
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() {
				equal(t, "error", l.Reload(func() (adaptive.Policy, error) { return load(), nil }), nil)
			})
		}
		both.Wait()
		equal(t, "the version in force", l.Status().MinQPS, float64(version.Load()))
	}
}
