package adaptive_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// leftOf is what remains of each rule for r.
func leftOf(t *testing.T, l *adaptive.Limiter, r adaptive.Request) (left [3]int) {
	t.Helper()
	e, err := l.Explain(t.Context(), r)
	is(t, err, nil)
	for i, rule := range e.Rules {
		left[i] = rule.Remaining
	}
	return left
}

func TestSettlingMovesOnlyTheRulesThatCountIt(t *testing.T) {
	for _, algorithm := range []adaptive.Algorithm{adaptive.SlidingWindow, adaptive.FixedWindow, adaptive.TokenBucket} {
		bubble(t, algorithm.String(), func(t *testing.T) {
			counting := func(c adaptive.Counts) adaptive.Rule {
				return adaptive.Rule{Name: c.String(), Counts: c, Algorithm: algorithm, Limit: hourly(100)}
			}
			l := newLimiter(t, withRules(counting(adaptive.CountCalls), counting(adaptive.CountCost), counting(adaptive.CountTokens)))
			left := func(calls, cost, tokens int) {
				t.Helper()
				equal(t, "what is left", leftOf(t, l, search()), [3]int{calls, cost, tokens})
			}
			d := admit(t.Context(), t, l, adaptive.Request{Cost: 5, Tokens: 20, MaxTokens: 500})
			left(99, 95, 0)
			is(t, d.SettleTokens(30), nil)
			left(99, 95, 70)
			is(t, d.Settle(-1), adaptive.ErrInvalidRequest)
			is(t, d.Settle(adaptive.MaxCost+1), adaptive.ErrInvalidRequest)
			is(t, d.Settle(40), nil)
			is(t, d.SettleTokens(1), nil)
			left(99, 60, 60)
			is(t, d.Settle(0), nil)
			d.Done(adaptive.Success)
			is(t, d.Settle(50), nil)
			left(99, 100, 100)
		})
	}
}

func TestLaterCallsWaitOutADebt(t *testing.T) {
	bubble(t, "a bucket", func(t *testing.T) {
		l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Limit: adaptive.Per(10, time.Second), Burst: 10}))
		_, err := adaptive.Do(t.Context(), l, search(), func(ctx context.Context) (int, error) { return 0, l.Settle(ctx, 59) }, nil)
		is(t, err, nil)
		equal(t, "the wait", refusal(t, l, search()).RetryAfter, 5*time.Second)
	})
	bubble(t, "a call that outlasts its window and its slot", func(t *testing.T) {
		l := newLimiter(t, withRules(perKey("rate", adaptive.Per(10, time.Minute)), waiting(adaptive.Concurrency, adaptive.AtOnce(1), 0, 0)))
		d := admit(t.Context(), t, l, search())
		time.Sleep(time.Hour)
		is(t, d.Settle(11), nil)
		equal(t, "the rule", refusal(t, l, search()).Rule, "rate")
	})
}

func TestWhatIsGivenBackGoesToACallThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Limit: adaptive.Per(10, time.Minute), OnLimit: adaptive.Wait, MaxWait: time.Hour}))
		d := admit(t.Context(), t, l, adaptive.Request{Cost: 10})
		answered, start := wait(t.Context(), t, l), time.Now()
		is(t, d.Settle(2), nil)
		is(t, (<-answered).err, nil)
		equal(t, "the wait", time.Since(start), 0)
	})
}

func TestARefundIsMadeOnceAndOnlyForItsAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Limit: hourly(10), Refund: []string{"2xx", "404", "failure"}}))
		for i, c := range []struct {
			status  int
			outcome adaptive.Outcome
			left    int
		}{{401, adaptive.Success, 8}, {0, adaptive.Success, 6}, {0, adaptive.Ignored, 4}, {204, adaptive.Failure, 4}, {404, adaptive.Success, 4}, {0, adaptive.Failure, 4}} {
			d := admit(t.Context(), t, l, search())
			d.SetStatus(c.status)
			is(t, d.Settle(2), nil)
			d.Done(c.outcome)
			d.Done(adaptive.Failure)
			equal(t, "the case and what is left", [2]int{i, leftOf(t, l, search())[0]}, [2]int{i, c.left})
		}
	})
}

func TestASettleThatRacesWithDoneTouchesNoOtherCall(t *testing.T) {
	const calls = 2000
	l := newLimiter(t, withRules(perKey("r", adaptive.Per(calls, 100*24*time.Hour))))
	var settling sync.WaitGroup
	for range calls / 2 {
		d := admit(t.Context(), t, l, adaptive.Request{Key: "settles"})
		settling.Go(func() { _ = d.Settle(0) })
		d.Done(adaptive.Success)
		admit(t.Context(), t, l, search()).Done(adaptive.Success)
	}
	settling.Wait()
	equal(t, "what the other key has left", leftOf(t, l, search())[0], calls/2)
}
