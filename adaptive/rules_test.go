package adaptive_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func withRules(rules ...adaptive.Rule) adaptive.Option {
	return adaptive.WithPolicy(adaptive.Policy{Rules: rules})
}

func perKey(name string, limit adaptive.Limit) adaptive.Rule {
	return adaptive.Rule{Name: name, Per: []string{"key"}, Limit: limit}
}

func hourly(count float64) adaptive.Limit { return adaptive.Per(count, time.Hour) }

func labelled(key, name, value string) adaptive.Request {
	return adaptive.Request{Key: key, Labels: []adaptive.Label{{Name: name, Value: value}}}
}

func hasLabel(name string, values ...string) adaptive.Match {
	return adaptive.Match{Labels: map[string][]string{name: values}}
}

// passes makes so many calls, and counts those that are admitted.
func passes(l *adaptive.Limiter, r adaptive.Request, calls int) (admitted int) {
	for range calls {
		if _, err := call(l, r, adaptive.Success); err == nil {
			admitted++
		}
	}
	return admitted
}

func refusal(t *testing.T, l *adaptive.Limiter, r adaptive.Request) adaptive.Decision {
	t.Helper()
	d, err := call(l, r, adaptive.Success)
	is(t, err, adaptive.ErrLimited)
	return d
}

func TestEachAlgorithmLimitsAndARetryAtRetryAfterPasses(t *testing.T) {
	for algorithm, want := range map[adaptive.Algorithm]int{
		0: 5, adaptive.TokenBucket: 5, adaptive.LeakyBucket: 1, adaptive.FixedWindow: 5, adaptive.SlidingWindow: 5,
	} {
		bubble(t, algorithm.String(), func(t *testing.T) {
			rule := perKey("r", adaptive.Per(5, time.Minute))
			rule.Algorithm = algorithm
			l := newLimiter(t, withRules(rule))
			time.Sleep(1234 * time.Millisecond)
			equal(t, "passes", passes(l, search(), 10), want)
			equal(t, "another key", passes(l, adaptive.Request{Key: "other"}, 10), want)
			d := refusal(t, l, search())
			equal(t, "rule", d.Rule, "r")
			time.Sleep(d.RetryAfter - 1)
			refusal(t, l, search())
			time.Sleep(time.Nanosecond)
			equal(t, "passes at RetryAfter", passes(l, search(), 1), 1)
			equal(t, "a cost above the limit", refusal(t, l, adaptive.Request{Cost: 6}).RetryAfter, adaptive.Never)
		})
	}
}

func TestZeroBlocksAndAFractionPacesCalls(t *testing.T) {
	for algorithm := adaptive.TokenBucket; algorithm <= adaptive.SlidingWindow; algorithm++ {
		bubble(t, algorithm.String(), func(t *testing.T) {
			blocked := adaptive.Rule{Name: "b", Match: adaptive.Match{Key: []string{"bad"}}, Algorithm: algorithm, Limit: adaptive.Per(0, time.Second)}
			if algorithm.IsBucket() {
				blocked.Burst = 200
			}
			l := newLimiter(t, withRules(blocked, adaptive.Rule{Name: "half", Algorithm: algorithm, Limit: adaptive.Per(0.5, time.Second)}))
			equal(t, "RetryAfter", refusal(t, l, adaptive.Request{Key: "bad"}).RetryAfter, adaptive.Never)
			equal(t, "passes", passes(l, search(), 5), 1)
			between(t, "RetryAfter", refusal(t, l, search()).RetryAfter, 2*time.Second, 2200*time.Millisecond)
		})
	}
}

func TestPerGivesEachCombinationItsOwnQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Per: []string{"key", "resource", "priority", "labels.a"}, Limit: hourly(1)}))
		for _, r := range []adaptive.Request{
			{}, {Key: "x"}, {Resource: "x"}, {Key: "x", Resource: "x"}, {Key: "xx"}, {Priority: adaptive.Low}, labelled("", "a", "x"),
		} {
			equal(t, fmt.Sprint(r), passes(l, r, 3), 1)
		}
		equal(t, "an empty label is a missing one", passes(l, labelled("", "a", ""), 1), 0)
	})
}

func TestARuleThatMatchesAnAliasAppliesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{
			Rules:     []adaptive.Rule{{Name: "api", Match: adaptive.Match{Resource: patterns("/api/*")}, Limit: hourly(3)}},
			Resources: []adaptive.Resource{{Match: patterns("/ping"), Exempt: true}},
		}))
		equal(t, "with no alias", passes(l, adaptive.Request{Resource: "/api"}, 5), 5)
		equal(t, "by both names", passes(l, adaptive.Request{Resource: "/api/a", Aliases: patterns("/api//a")}, 1), 1)
		equal(t, "by an alias of an exempt path", passes(l, adaptive.Request{Resource: "/ping", Aliases: patterns("/api/../ping")}, 1), 1)
		equal(t, "by an alias", passes(l, adaptive.Request{Resource: "/api", Aliases: patterns("/api/")}, 5), 1)
	})
}

func TestARefusalByAnyLayerUsesUpNothing(t *testing.T) {
	left := func(t *testing.T, l *adaptive.Limiter) int {
		e, err := l.Explain(t.Context(), search())
		is(t, err, nil)
		return e.Rules[0].Remaining
	}
	total := adaptive.Rule{Name: "total", Match: adaptive.Match{Key: []string{"user-*"}}, Limit: hourly(100)}
	bubble(t, "another rule", func(t *testing.T) {
		l := newLimiter(t, withRules(total, perKey("each", hourly(2))))
		equal(t, "passes", passes(l, search(), 50), 2)
		equal(t, "left", left(t, l), 98)
		equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: 2, Succeeded: 2, Limited: 48})
		equal(t, "the rule's counts", l.Status().Rules[1], adaptive.RuleStatus{Name: "each", Passed: 2, Refused: 48})
	})
	bubble(t, "the breaker", func(t *testing.T) {
		l := newLimiter(t, withRules(total), fragile())
		trip(t, l, search().Resource)
		d, err := call(l, search(), adaptive.Success)
		is(t, err, adaptive.ErrBreakerOpen)
		equal(t, "Remaining", d.Remaining, 100)
		equal(t, "left", left(t, l), 100)
	})
	bubble(t, "the adaptive limit", func(t *testing.T) {
		l := newLimiter(t, withRules(total), adaptive.WithMode(adaptive.Strict))
		admitted := passes(l, search(), 90)
		between(t, "admitted", admitted, 1, 30)
		equal(t, "left", left(t, l), 100-admitted)
	})
}

func TestADecisionDescribesTheTightestRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shadow := adaptive.Rule{Name: "trial", Limit: hourly(1), OnLimit: adaptive.Shadow}
		l := newLimiter(t, withRules(shadow, adaptive.Rule{Name: "minute", Limit: adaptive.Per(3, time.Minute), Burst: 3},
			adaptive.Rule{Name: "day", Algorithm: adaptive.FixedWindow, Limit: adaptive.Per(4, 24*time.Hour)}))
		d, _ := call(l, search(), adaptive.Success)
		quota, _ := d.Quota()
		equal(t, "quota", quota, adaptive.Quota{Rule: "minute", Limit: 3, Period: time.Minute, Remaining: 2, Reset: 20 * time.Second})
		equal(t, "passes", passes(l, search(), 5), 2)
		d = refusal(t, l, adaptive.Request{Cost: 2})
		equal(t, "the rule that refuses for longest", d.Rule, "day")
		equal(t, "RetryAfter", d.RetryAfter, 24*time.Hour)
		equal(t, "the shadow's counts", l.Status().Rules[0], adaptive.RuleStatus{Name: "trial", Passed: 1, Shadowed: 2})
	})
}

func TestWhatEachModeDoesWithARulesRefusal(t *testing.T) {
	for _, c := range []struct {
		mode            adaptive.Mode
		err             error
		reject, degrade bool
	}{
		{adaptive.Adaptive, adaptive.ErrLimited, false, true},
		{adaptive.Strict, adaptive.ErrLimited, false, true},
		{adaptive.Lenient, adaptive.ErrLimited, true, true},
		{adaptive.Observe, nil, false, false},
	} {
		bubble(t, c.mode.String(), func(t *testing.T) {
			rule := adaptive.Rule{Name: "r", Limit: hourly(1), Overrides: []adaptive.Override{
				{Match: hasLabel("tier", "vip"), OnLimit: new(adaptive.Degrade)},
				{Match: hasLabel("tier", "patient"), OnLimit: new(adaptive.Wait)},
			}}
			l, start := newLimiter(t, withRules(rule), adaptive.WithMode(c.mode)), time.Now()
			passes(l, search(), 1)
			for tier, want := range map[string]bool{"": c.reject, "vip": c.degrade, "patient": c.reject} {
				d, err := call(l, labelled("", "tier", tier), adaptive.Success)
				is(t, err, c.err)
				equal(t, "Degrade for "+tier, d.Degrade, want)
				equal(t, "PrefersDegrade for "+tier, d.PrefersDegrade(), want)
			}
			equal(t, "limited", l.Status().Calls.Limited, 3)
			equal(t, "waited", time.Since(start), 0)
		})
	}
}

func TestSpentQuotaFollowsAKeyBetweenOverrides(t *testing.T) {
	for algorithm, after := range map[adaptive.Algorithm]int{adaptive.TokenBucket: 3, adaptive.FixedWindow: 3, adaptive.SlidingWindow: 3} {
		bubble(t, algorithm.String(), func(t *testing.T) {
			rule := perKey("r", hourly(5))
			rule.Algorithm, rule.Overrides = algorithm, []adaptive.Override{
				{Match: hasLabel("plan", "staff"), Limit: adaptive.Unlimited()},
				{Match: hasLabel("plan", "*"), Limit: hourly(8)},
			}
			l := newLimiter(t, withRules(rule))
			equal(t, "with no label", passes(l, adaptive.Request{Key: "k"}, 20), 5)
			equal(t, "unlimited", passes(l, labelled("k", "plan", "staff"), 20), 20)
			equal(t, "paid", passes(l, labelled("k", "plan", "paid"), 20), after)
			equal(t, "back again", passes(l, adaptive.Request{Key: "k"}, 20), 0)
		})
	}
}

func TestAnOverrideWithAShortPeriodDoesNotWipeALongOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := perKey("r", adaptive.Per(10, 24*time.Hour))
		rule.Overrides = []adaptive.Override{{Match: hasLabel("job", "export"), Limit: adaptive.Per(1, time.Minute)}}
		l := newLimiter(t, withRules(rule))
		equal(t, "ordinary calls", passes(l, adaptive.Request{Key: "k"}, 7), 7)
		time.Sleep(2 * time.Minute)
		equal(t, "exports", passes(l, labelled("k", "job", "export"), 5), 1)
		time.Sleep(2 * time.Minute)
		equal(t, "ordinary calls", passes(l, adaptive.Request{Key: "k"}, 10), 2)
	})
}

func TestAConcurrencyRuleHoldsASlotUntilDone(t *testing.T) {
	rule := adaptive.Rule{Name: "r", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(10)}
	takeAll := func(t *testing.T, l *adaptive.Limiter) (held []adaptive.Decision) {
		for range 10 {
			held = append(held, admit(t.Context(), t, l, search()))
		}
		equal(t, "RetryAfter", refusal(t, l, search()).RetryAfter, time.Second)
		return held
	}
	bubble(t, "or until its lease ends", func(t *testing.T) {
		l := newLimiter(t, withRules(rule))
		lost := takeAll(t, l)
		time.Sleep(29 * time.Second)
		refusal(t, l, search())
		time.Sleep(2 * time.Second)
		takeAll(t, l)
		for _, d := range append(lost, lost...) {
			d.Done(adaptive.Success)
		}
		refusal(t, l, search())
	})
	bubble(t, "however long if it is kept", func(t *testing.T) {
		l := newLimiter(t, withRules(rule))
		held := takeAll(t, l)
		for _, d := range held {
			d.Keep()
			d.Answered(adaptive.Success)
		}
		equal(t, "in the adaptive limit", l.Status().InFlight, 0)
		time.Sleep(time.Hour)
		refusal(t, l, search())
		held[0].Done(adaptive.Failure)
		equal(t, "passes", passes(l, search(), 3), 3)
		equal(t, "failed", l.Status().Calls.Failed, 0)
	})
	bubble(t, "but not for a call that will not report back", func(t *testing.T) {
		l := newLimiter(t, withRules(rule, perKey("rate", hourly(31))))
		for range 20 {
			_, err := l.Allow(t.Context(), search())
			is(t, err, nil)
		}
		for _, d := range takeAll(t, l) {
			d.Done(adaptive.Success)
		}
		equal(t, "what the other rule has left", passes(l, search(), 5), 1)
	})
}

func TestANestedCallMeetsOnlyTheRulesThatItsParentDidNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(
			adaptive.Rule{Name: "one", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1)},
			adaptive.Rule{Name: "mail", Match: adaptive.Match{Resource: []string{"mail"}}, Limit: hourly(1)}))
		_, err := adaptive.Do(t.Context(), l, search(), func(ctx context.Context) (string, error) {
			_, err := adaptive.Do(ctx, l, adaptive.Request{Resource: "mail"}, succeed, nil)
			is(t, err, nil)
			return adaptive.Do(ctx, l, adaptive.Request{Resource: "mail"}, succeed, nil)
		}, nil)
		is(t, err, adaptive.ErrLimited)
		equal(t, "charged to the outer rule", l.Status().Rules[0].Passed, 1)
	})
}

func TestAStreamsWorkSharesItsSlotButPaysItsOwnWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(adaptive.Rule{Name: "one", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1)}, perKey("rate", hourly(2))))
		stream := admit(t.Context(), t, l, search())
		ctx := l.Within(t.Context(), search(), stream)
		stream.Answered(adaptive.Success)
		admit(ctx, t, l, search()).Done(adaptive.Success)
		d, _ := l.Admit(ctx, search())
		equal(t, "refused by", d.Rule, "rate")
	})
}

func TestAReloadKeepsWhatWasSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		l := newLimiter(t, withRules(perKey("r", hourly(5))), log.option())
		set := func(rules ...adaptive.Rule) error { return l.SetPolicy(adaptive.Policy{Rules: rules}) }
		equal(t, "at first", passes(l, search(), 3), 3)
		is(t, set(perKey("new", hourly(100)), perKey("r", hourly(5))), nil)
		equal(t, "the same limit", passes(l, search(), 9), 2)
		is(t, set(perKey("r", adaptive.Per(0, time.Second))), nil)
		equal(t, "blocked", passes(l, search(), 9), 0)
		is(t, set(perKey("r", hourly(7))), nil)
		equal(t, "raised", passes(l, search(), 9), 2)

		if set(perKey("r", hourly(100)), perKey("r", hourly(100))) == nil {
			t.Error("a repeated name was accepted")
		}
		equal(t, "after a bad policy", passes(l, search(), 9), 0)
		status := l.Status().Policy
		equal(t, "attempts", [2]uint64{status.Reloads, status.Failures}, [2]uint64{3, 1})
		equal(t, "the error shows", strings.Contains(status.Error, `rules.1.name: an earlier rule is also named "r"`), true)
		is(t, set(), nil)
		equal(t, "the error", l.Status().Policy.Error, "")
		log.says(t, "policy loaded", "policy loaded", "policy loaded", "level=ERROR", "policy loaded")
	})
}

func TestReloadsUnderLoadMiscountNothing(t *testing.T) {
	const keys, limit, callers = 200, 20, 4
	policy := func(i int) adaptive.Policy {
		rule := perKey("r", adaptive.Per(limit, time.Duration(1000+i%3)*time.Hour))
		rule.Algorithm = []adaptive.Algorithm{adaptive.TokenBucket, adaptive.SlidingWindow}[i/3%2]
		others := adaptive.Rule{Name: strconv.Itoa(i % 2), Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(callers + i%5)}
		return adaptive.Policy{Rules: []adaptive.Rule{others, rule}, Resources: []adaptive.Resource{{Match: []string{"*"}, Isolate: i%7 == 0}}}
	}
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithPolicy(policy(0)))
		var (
			all      sync.WaitGroup
			admitted atomic.Int64
			reloads  atomic.Int64
		)
		for range callers {
			all.Go(func() {
				for i := range keys * limit {
					switch d, err := call(l, adaptive.Request{Key: strconv.Itoa(i % keys)}, adaptive.Success); {
					case err == nil:
						admitted.Add(1)
					case !errors.Is(err, adaptive.ErrLimited) || d.Rule != "r":
						t.Errorf("refused by %q: %v", d.Rule, err)
					}
					if i%50 == 0 {
						is(t, l.SetPolicy(policy(int(reloads.Add(1)))), nil)
					}
				}
			})
		}
		all.Wait()
		equal(t, "admitted", admitted.Load(), keys*limit)
	})
}

func TestIdleKeysAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(perKey("r", adaptive.Per(5, time.Second))), adaptive.WithMaxKeys(100))
		for i := range 1000 {
			equal(t, "passes", passes(l, adaptive.Request{Key: strconv.Itoa(i)}, 1), 1)
		}
		between(t, "held", l.Status().Keys.Held, 90, 100)
		time.Sleep(20 * time.Second)
		equal(t, "held", l.Status().Keys.Held, 0)
	})
}

func TestExplainChargesNothingAndSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := perKey("r", hourly(5))
		rule.Burst, rule.Overrides = 5, []adaptive.Override{
			{Match: hasLabel("plan", "staff"), Limit: adaptive.Unlimited()}, {Match: hasLabel("plan", "free"), Limit: hourly(2)},
		}
		l := newLimiter(t, withRules(rule))
		explain := func(plan string) adaptive.Explanation {
			e, err := l.Explain(t.Context(), labelled("k", "plan", plan))
			is(t, err, nil)
			return e
		}
		equal(t, "remaining", explain("free").Rules[0].Remaining, 2)
		equal(t, "passes", passes(l, labelled("k", "plan", "free"), 5), 2)
		e := explain("free")
		equal(t, "summary", e.Decision+": "+e.Summary, `refuse: rule "r" allows 2/h, and has room again in 30m0s`)
		equal(t, "override", e.Rules[0].Override, 2)
		equal(t, "reset", e.Rules[0].ResetMillis, time.Hour.Milliseconds())
		equal(t, "unlimited", explain("staff").Rules[0], adaptive.RuleExplanation{Name: "r", Override: 1, Limit: "unlimited"})
	})
}
