package adaptive_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/ratelimit/waitqueue"
)

func waiting(algorithm adaptive.Algorithm, limit adaptive.Limit, burst int, maxWait time.Duration) adaptive.Rule {
	return adaptive.Rule{Name: "r", Per: []string{"key"}, Algorithm: algorithm, Limit: limit, Burst: burst, OnLimit: adaptive.Wait, MaxWait: maxWait}
}

func TestWaitersPassInOrderAndOneThatCannotIsRefusedAtOnce(t *testing.T) {
	const step = 100 * time.Millisecond
	for _, rule := range []adaptive.Rule{
		waiting(adaptive.TokenBucket, adaptive.Per(10, time.Second), 1, 3*step),
		waiting(adaptive.LeakyBucket, adaptive.Per(10, time.Second), 100, 3*step),
		waiting(adaptive.LeakyBucket, adaptive.Per(10, time.Second), 3, time.Hour),
		waiting(adaptive.FixedWindow, adaptive.Per(1, step), 0, 3*step),
	} {
		bubble(t, rule.Algorithm.String(), func(t *testing.T) {
			l, start := newLimiter(t, withRules(rule)), time.Now()
			passes(l, search(), 1)
			line := [...]<-chan answer{wait(t.Context(), t, l), wait(t.Context(), t, l), wait(t.Context(), t, l)}
			equal(t, "waiting", l.Status().Waiting, 3)
			equal(t, "RetryAfter", refusal(t, l, search()).RetryAfter, 4*step)
			equal(t, "another key", passes(l, adaptive.Request{}, 1), 1)
			for i, w := range line {
				is(t, (<-w).err, nil)
				equal(t, "passed at", time.Since(start), time.Duration(i+1)*step)
			}
			equal(t, "counts", l.Status().Rules[0], adaptive.RuleStatus{Name: "r", Passed: 5, Refused: 1, Waited: 3})
		})
	}
}

func TestAWaiterWhoLeavesFreesItsPlace(t *testing.T) {
	for leaver := range 2 {
		bubble(t, strconv.Itoa(leaver), func(t *testing.T) {
			l := newLimiter(t, withRules(waiting(adaptive.TokenBucket, adaptive.Per(1, time.Second), 1, 2*time.Second)))
			start := time.Now()
			passes(l, search(), 1)
			ctx, cancel := context.WithCancel(t.Context())
			contexts := [...]context.Context{t.Context(), t.Context()}
			contexts[leaver] = ctx
			line := [...]<-chan answer{wait(contexts[0], t, l), wait(contexts[1], t, l)}
			cancel()
			is(t, (<-line[leaver]).err, context.Canceled)
			last := wait(t.Context(), t, l)
			is(t, (<-line[1-leaver]).err, nil)
			equal(t, "the first passed at", time.Since(start), time.Second)
			is(t, (<-last).err, nil)
			equal(t, "the last passed at", time.Since(start), 2*time.Second)
			equal(t, "waiting", l.Status().Waiting, 0)
		})
	}
}

func TestNoCallWaitsInVain(t *testing.T) {
	patient := waiting(adaptive.TokenBucket, adaptive.Per(1, time.Second), 1, time.Minute)
	bubble(t, "past its deadline", func(t *testing.T) {
		l, start := newLimiter(t, withRules(patient)), time.Now()
		passes(l, search(), 1)
		ctx, cancel := context.WithTimeout(t.Context(), 900*time.Millisecond)
		defer cancel()
		_, err := l.Admit(ctx, search())
		is(t, err, adaptive.ErrLimited)
		equal(t, "waited", time.Since(start), 0)
	})
	bubble(t, "for a rule that rejects", func(t *testing.T) {
		l, start := newLimiter(t, withRules(patient, perKey("other", adaptive.Per(1, time.Millisecond)))), time.Now()
		equal(t, "passes", passes(l, search(), 2), 1)
		equal(t, "waited", time.Since(start), 0)
	})
}

func TestAWaiterIsChargedToOtherRulesOnlyWhenItPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(waiting(adaptive.TokenBucket, adaptive.Per(1, time.Second), 1, time.Minute),
			adaptive.Rule{Name: "total", Limit: hourly(2)}))
		passes(l, search(), 1)
		w := wait(t.Context(), t, l)
		equal(t, "another key", passes(l, adaptive.Request{}, 1), 1)
		got := <-w
		is(t, got.err, adaptive.ErrLimited)
		equal(t, "rule", got.Rule, "total")
	})
}

func TestACallWaitsForASlotInAConcurrencyRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := newLimiter(t, withRules(waiting(adaptive.Concurrency, adaptive.AtOnce(1), 0, 0))), time.Now()
		held := admit(t.Context(), t, l, search())
		first, second := wait(t.Context(), t, l), wait(t.Context(), t, l)
		time.Sleep(300 * time.Millisecond)
		held.Done(adaptive.Success)
		is(t, (<-first).err, nil)
		equal(t, "the first passed at", time.Since(start), 300*time.Millisecond)
		is(t, (<-second).err, adaptive.ErrLimited)
		equal(t, "the second gave up at", time.Since(start), adaptive.DefaultMaxWait)
	})
}

func TestOneKeyCannotTakeEveryPlaceInTheQueues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(waiting(adaptive.Concurrency, adaptive.AtOnce(1), 0, 0)))
		admit(t.Context(), t, l, adaptive.Request{})
		admit(t.Context(), t, l, search())
		for range waitqueue.MaxWaiters/2 + 100 {
			go passes(l, adaptive.Request{}, 1)
		}
		synctest.Wait()
		equal(t, "waiting", l.Status().Waiting, waitqueue.MaxWaiters/2)
		<-wait(t.Context(), t, l)
		synctest.Wait()
		equal(t, "waiting", l.Status().Waiting, 0)
	})
}

func TestWaitersFollowAChangeOfPolicy(t *testing.T) {
	for name, change := range map[string]func(*adaptive.Limiter) error{
		"no rule": func(l *adaptive.Limiter) error { return l.SetPolicy(adaptive.Policy{}) },
		"a higher limit": func(l *adaptive.Limiter) error {
			return l.SetPolicy(adaptive.Policy{Rules: []adaptive.Rule{waiting(0, adaptive.Per(3, time.Minute), 0, time.Hour)}})
		},
	} {
		bubble(t, name, func(t *testing.T) {
			l, start := newLimiter(t, withRules(waiting(0, adaptive.Per(1, time.Minute), 0, time.Hour))), time.Now()
			passes(l, search(), 1)
			first, second := wait(t.Context(), t, l), wait(t.Context(), t, l)
			is(t, change(l), nil)
			is(t, (<-first).err, nil)
			is(t, (<-second).err, nil)
			equal(t, "waited", time.Since(start), 0)
		})
	}
}

func TestWaitersFollowASchedule(t *testing.T) {
	const edge = 10 * time.Second
	perSecond := adaptive.Per(1, time.Second)
	for name, c := range map[string]struct {
		rule          adaptive.Rule
		before, after adaptive.Limit
		first, second time.Duration
	}{
		"no limit":        {waiting(0, minutely(1), 0, time.Hour), minutely(1), adaptive.Unlimited(), edge, edge},
		"a block ends":    {waiting(adaptive.FixedWindow, perSecond, 0, time.Minute), minutely(0), perSecond, edge, edge + time.Second},
		"another period":  {waiting(adaptive.FixedWindow, perSecond, 0, time.Minute), daily(1), perSecond, edge, edge + time.Second},
		"a faster bucket": {waiting(adaptive.TokenBucket, perSecond, 0, 15*time.Second), adaptive.Per(1, 2*edge), perSecond, edge + 500*time.Millisecond, edge + 1500*time.Millisecond},
		"more slots":      {waiting(adaptive.Concurrency, adaptive.AtOnce(1), 0, time.Minute), adaptive.AtOnce(1), adaptive.AtOnce(3), edge, edge},
	} {
		begins, ends := c.rule, c.rule
		begins.Limit, begins.Overrides = c.before, []adaptive.Override{{When: &adaptive.Schedule{From: edge, To: time.Hour}, Limit: c.after}}
		ends.Limit, ends.Overrides = c.after, []adaptive.Override{{When: &adaptive.Schedule{To: edge}, Limit: c.before}}
		for how, rule := range map[string]adaptive.Rule{"begins": begins, "ends": ends} {
			bubble(t, name+" as an override "+how, func(t *testing.T) {
				l, start := newLimiter(t, withRules(rule)), time.Now()
				if c.before != minutely(0) {
					admit(t.Context(), t, l, search())
				}
				first, second := wait(t.Context(), t, l), wait(t.Context(), t, l)
				is(t, (<-first).err, nil)
				equal(t, "the first passed at", time.Since(start), c.first)
				is(t, (<-second).err, nil)
				equal(t, "the second passed at", time.Since(start), c.second)
			})
		}
	}
}

func TestAWaiterWhoseOwnLimitIsLiftedLeavesTheLine(t *testing.T) {
	rule := waiting(0, minutely(1), 0, time.Hour)
	lifted := adaptive.Override{Match: adaptive.Match{Resource: patterns("/search")}, Limit: adaptive.Unlimited()}
	scheduled, reloaded := rule, rule
	reloaded.Overrides = []adaptive.Override{lifted}
	lifted.When = &adaptive.Schedule{From: time.Second, To: time.Hour}
	scheduled.Overrides = []adaptive.Override{lifted}
	for name, want := range map[string]time.Duration{"by a schedule": time.Second, "by a reload": 0} {
		bubble(t, name, func(t *testing.T) {
			l, start := newLimiter(t, withRules(scheduled)), time.Now()
			ahead := make(chan int)
			go func() { ahead <- passes(l, adaptive.Request{Key: search().Key}, 2) }()
			synctest.Wait()
			w := wait(t.Context(), t, l)
			if want == 0 {
				reload(t, l, reloaded)
			}
			is(t, (<-w).err, nil)
			equal(t, "passed at", time.Since(start), want)
			equal(t, "the calls ahead", <-ahead, 2)
		})
	}
}

func TestANewcomerWaitsOnlyUntilASlotComesFree(t *testing.T) {
	const freedAt = 310 * time.Millisecond
	for freed, latest := range []time.Duration{freedAt + 20*time.Millisecond, freedAt} {
		bubble(t, []string{"room for its key", "an overflow slot"}[freed], func(t *testing.T) {
			l, start := newLimiter(t, withRules(waiting(adaptive.Concurrency, adaptive.AtOnce(1), 0, time.Minute)), adaptive.WithMaxKeys(1)), time.Now()
			held := [...]adaptive.Decision{admit(t.Context(), t, l, adaptive.Request{Key: "a"}), admit(t.Context(), t, l, adaptive.Request{Key: "b"})}
			w := wait(t.Context(), t, l)
			time.Sleep(freedAt)
			held[freed].Done(adaptive.Success)
			is(t, (<-w).err, nil)
			between(t, "passed at", time.Since(start), freedAt, latest)
		})
	}
}
