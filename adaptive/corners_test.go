package adaptive_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/limiters"
)

func limitFor(key string, limit adaptive.Limit) adaptive.Override {
	return adaptive.Override{Match: adaptive.Match{Key: []string{key}}, Limit: limit}
}

func TestAnEditToOtherOverridesRefillsNoWindow(t *testing.T) {
	byDay, byMinute := limitFor("user-42", adaptive.Per(5, 24*time.Hour)), limitFor("other", adaptive.Per(5, time.Minute))
	rule := func(overrides ...adaptive.Override) adaptive.Rule {
		r := perKey("r", adaptive.Per(100, time.Second))
		r.Overrides = overrides
		return r
	}
	for name, versions := range map[string][]adaptive.Rule{
		"added":     {rule(byDay), rule(byMinute, byDay)},
		"removed":   {rule(byMinute, byDay), rule(byDay), rule(byDay)},
		"swapped":   {rule(byMinute, byDay), rule(byDay, byMinute)},
		"shortened": {rule(limitFor("other", adaptive.Per(1, 24*time.Hour)), byDay), rule(limitFor("other", adaptive.Per(1, time.Minute)), byDay)},
	} {
		bubble(t, name, func(t *testing.T) {
			l := newLimiter(t, withRules(versions[0]))
			equal(t, "passes", passes(l, search(), 10), 5)
			time.Sleep(2 * time.Minute)
			for _, next := range versions[1:] {
				is(t, l.SetPolicy(adaptive.Policy{Rules: []adaptive.Rule{next}}), nil)
				equal(t, "passes after the reload", passes(l, search(), 10), 0)
			}
		})
	}
}

func TestRetryAfterHoldsWhenAScheduleSpeedsUpABucket(t *testing.T) {
	for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.LeakyBucket} {
		for _, burst := range []int{1, 3} {
			bubble(t, algorithm.String()+strconv.Itoa(burst), func(t *testing.T) {
				l := newLimiter(t, withRules(adaptive.Rule{
					Name: "r", Algorithm: algorithm, Limit: adaptive.Per(1, time.Minute), Burst: burst,
					Overrides: []adaptive.Override{{When: &adaptive.Schedule{From: 10 * time.Second, To: time.Hour}, Limit: adaptive.Per(1, time.Second)}},
				}))
				passes(l, search(), burst)
				time.Sleep(refusal(t, l, search()).RetryAfter)
				equal(t, "passes", passes(l, search(), 1), 1)
			})
		}
	}
}

func TestObserveModeReleasesWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := newLimiter(t, withRules(waiting(0, adaptive.Per(1, time.Minute), 0, time.Hour))), time.Now()
		passes(l, search(), 1)
		first, second := wait(t.Context(), t, l), wait(t.Context(), t, l)
		is(t, l.Tune(adaptive.Tuning{Mode: new(adaptive.Observe)}, 0), nil)
		is(t, (<-first).err, nil)
		is(t, (<-second).err, nil)
		equal(t, "waited", time.Since(start), 0)
	})
}

// tableStore is a Store in memory that counts its takes. Past a thousand it
// admits every call, so that a waiter that spins comes to an end.
type tableStore struct {
	*keytable.Table
	takes atomic.Int64
}

func (s *tableStore) Take(_ context.Context, charges []keytable.Charge) bool {
	return s.takes.Add(1) > 1000 || s.Table.Take(charges)
}

func (s *tableStore) Peek(_ context.Context, charges []keytable.Charge) bool {
	return s.PeekAt(time.Now(), charges)
}

func (s *tableStore) Recall(charges []keytable.Charge) { s.PeekAt(time.Now(), charges) }

func (*tableStore) SetPolicy(keytable.Policy) {}

func (*tableStore) Status() keytable.StoreStatus { return keytable.StoreStatus{Up: true} }

// farStore takes a millisecond to answer.
type farStore struct{ tableStore }

func (s *farStore) Take(ctx context.Context, charges []keytable.Charge) bool {
	defer time.Sleep(time.Millisecond)
	return s.tableStore.Take(ctx, charges)
}

func TestCallsThatHoldNoSlotKeepNobodyOut(t *testing.T) {
	for name, shared := range map[string]bool{"a local slot": false, "a shared slot": true} {
		bubble(t, name, func(t *testing.T) {
			table, err := keytable.New(10)
			is(t, err, nil)
			l := newLimiter(t, adaptive.WithStore(&farStore{tableStore{Table: table}}), withRules(
				adaptive.Rule{Name: "slots", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1), Shared: shared},
				adaptive.Rule{Name: "quota", Limit: hourly(10), Shared: true}))
			answers := make(chan error, 3)
			for range cap(answers) {
				go func() {
					_, err := l.Allow(t.Context(), search())
					answers <- err
				}()
			}
			synctest.Wait()
			held, heldErr := l.Admit(t.Context(), search())
			for range cap(answers) {
				equal(t, "a call that holds no slot", <-answers, nil)
			}
			is(t, heldErr, nil)
			d, _ := l.Allow(t.Context(), search())
			equal(t, "the rule that refuses while the slot is held", d.Rule, "slots")
			held.Done(adaptive.Success)
			equal(t, "the rest of the quota", passes(l, search(), 10), 6)
		})
	}
}

func TestAFloodThatLacksASharedSlotTakesNoLocalOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, err := keytable.New(10)
		is(t, err, nil)
		l := newLimiter(t, adaptive.WithStore(&farStore{tableStore{Table: table}}), withRules(
			adaptive.Rule{Name: "node", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(2)},
			adaptive.Rule{Name: "each", Per: []string{"key"}, Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1), Shared: true}))
		held, err := l.Admit(t.Context(), adaptive.Request{Key: "flood"})
		is(t, err, nil)
		rules := make(chan string, 4)
		for range cap(rules) {
			go func() {
				d, _ := l.Admit(t.Context(), adaptive.Request{Key: "flood"})
				rules <- d.Rule
			}()
		}
		synctest.Wait()
		other, err := l.Admit(t.Context(), adaptive.Request{Key: "other"})
		for range cap(rules) {
			equal(t, "the rule that refuses the flood", <-rules, "each")
		}
		is(t, err, nil)
		other.Done(adaptive.Success)
		held.Done(adaptive.Success)
	})
}

// staleStore last heard that nothing had room.
type staleStore struct{ farStore }

func (*staleStore) Recall(charges []keytable.Charge) {
	for i := range charges {
		charges[i].Result = limiters.Result{RetryAfter: limiters.Unknown}
	}
}

func TestASharedSlotIsGivenBackIfTheLocalOneHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, err := keytable.New(10)
		is(t, err, nil)
		l := newLimiter(t, adaptive.WithStore(&staleStore{farStore{tableStore{Table: table}}}), withRules(
			adaptive.Rule{Name: "node", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1)},
			adaptive.Rule{Name: "all", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(2), Shared: true}))
		for range 3 {
			decisions := make(chan adaptive.Decision, 2)
			for range cap(decisions) {
				go func() {
					d, _ := l.Admit(t.Context(), search())
					decisions <- d
				}()
			}
			one, other := <-decisions, <-decisions
			equal(t, "the rule that refuses one of the two", one.Rule+other.Rule, "node")
			one.Done(adaptive.Success)
			other.Done(adaptive.Success)
		}
	})
}

func TestAWaiterForASharedSlotDoesNotSpin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, err := keytable.New(10)
		is(t, err, nil)
		store, rule := &tableStore{Table: table}, waiting(adaptive.Concurrency, adaptive.AtOnce(1), 0, 0)
		rule.Shared = true
		l := newLimiter(t, adaptive.WithStore(store), withRules(rule))
		held := admit(t.Context(), t, l, search())
		w := wait(t.Context(), t, l)
		time.Sleep(110 * time.Millisecond)
		between(t, "takes", int(store.takes.Load()), 3, 10)
		held.Done(adaptive.Success)
		synctest.Wait()
		equal(t, "answers", len(w), 1)
		is(t, (<-w).err, nil)
	})
}

func TestPartsOnOneBucketMeetTheLowerRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(adaptive.Rule{
			Name: "r", Limit: adaptive.Per(5, time.Second), Burst: 2,
			Overrides: []adaptive.Override{{Match: adaptive.Match{Key: []string{"slow"}}, Limit: hourly(10), Burst: 2}},
		}))
		parts := []adaptive.Part{{}, {Request: adaptive.Request{Key: "slow"}}}
		_, err := l.AllowParts(t.Context(), adaptive.Request{}, parts)
		is(t, err, nil)
		time.Sleep(time.Second)
		_, err = l.AllowParts(t.Context(), adaptive.Request{}, parts)
		is(t, err, adaptive.ErrLimited)
	})
}

func manyRules(count int, limit adaptive.Limit) adaptive.Option {
	rules := make([]adaptive.Rule, count)
	for i := range rules {
		rules[i] = perKey(strconv.Itoa(i), limit)
	}
	return withRules(rules...)
}

func TestPartsAddUpInEachOfManyRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, manyRules(100, hourly(5)))
		parts := []adaptive.Part{{Request: search()}, {}, {}, {}, {Request: search()}}
		_, err := l.AllowParts(t.Context(), adaptive.Request{}, parts)
		is(t, err, nil)
		_, err = l.AllowParts(t.Context(), adaptive.Request{}, parts[1:4])
		is(t, err, adaptive.ErrLimited)
		e, err := l.Explain(t.Context(), search())
		is(t, err, nil)
		equal(t, "rules", len(e.Rules), 100)
		for _, rule := range e.Rules {
			equal(t, "left of "+rule.Name, rule.Remaining, 3)
		}
	})
}

func BenchmarkEveryRuleMatches(b *testing.B) {
	l, err := adaptive.New(manyRules(adaptive.MaxRules, adaptive.Per(adaptive.MaxCount, time.Hour)))
	if err != nil {
		b.Fatal(err)
	}
	defer l.Close()
	ctx, parts := b.Context(), []adaptive.Part{{}, {Request: search()}, {}, {}}
	for name, run := range map[string]func() error{
		"parts":   func() error { _, err := l.AllowParts(ctx, search(), parts); return err },
		"explain": func() error { _, err := l.Explain(ctx, search()); return err },
		"nested": func() error {
			outer, _ := l.Admit(ctx, search())
			defer outer.Done(adaptive.Success)
			inner, err := l.Admit(l.Within(ctx, search(), outer), search())
			inner.Done(adaptive.Success)
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestExplainShowsOneTurnAtALeakyBucketWhateverTheCost(t *testing.T) {
	l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Algorithm: adaptive.LeakyBucket, Limit: hourly(10)}))
	e, err := l.Explain(t.Context(), adaptive.Request{Cost: 5})
	is(t, err, nil)
	equal(t, "remaining", e.Rules[0].Remaining, 1)
}

func (s *tableStore) Reset(_ context.Context, charges []keytable.Charge) error {
	s.Clear(charges)
	return nil
}
