package adaptive_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func explain(t *testing.T, l *adaptive.Limiter, r adaptive.Request) adaptive.Explanation {
	t.Helper()
	e, err := l.Explain(t.Context(), r)
	is(t, err, nil)
	return e
}

func TestExplainKnowsWhenNewcomersShareAQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(perKey("r", hourly(3))), adaptive.WithMaxKeys(1))
		held := adaptive.Request{Key: "held"}
		passes(l, held, 2)
		equal(t, "overflow while a key can be dropped", explain(t, l, search()).Rules[0].Overflow, false)
		equal(t, "the held key's passes", passes(l, held, 5), 1)

		passes(l, adaptive.Request{Key: "newcomer"}, 1)
		keys, e := l.Status().Keys, explain(t, l, search())
		equal(t, "overflow", e.Rules[0].Overflow, true)
		equal(t, "remaining", e.Rules[0].Remaining, 2)
		equal(t, "keys", l.Status().Keys, keys)

		equal(t, "passes", passes(l, search(), 5), 2)
		e = explain(t, l, search())
		equal(t, "decision", e.Decision, "refuse")
		equal(t, "retry after", e.RetryAfterMillis, refusal(t, l, search()).RetryAfter.Milliseconds())
		equal(t, "the summary says so", strings.HasSuffix(e.Summary, "newcomers share this quota"), true)
	})
}

func TestExplainLeavesAHalfOpenBreakersProbeAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, other := newLimiter(t, fragile()), adaptive.Request{Resource: "/search", Key: "other"}
		trip(t, l, "/search")
		equal(t, "retry after", explain(t, l, search()).RetryAfterMillis, openFor.Milliseconds())
		time.Sleep(openFor)
		equal(t, "when half-open", explain(t, l, search()).Decision, "allow")
		admit(t.Context(), t, l, search())
		equal(t, "during the probe", explain(t, l, other).Reason, "breaker")
		_, err := call(l, other, adaptive.Success)
		is(t, err, adaptive.ErrBreakerOpen)
	})
}

func TestExplainPromisesNoWaitInAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(waiting(adaptive.LeakyBucket, adaptive.Per(1, time.Second), 1, time.Hour)))
		passes(l, search(), 1)
		equal(t, "with room in the queue", explain(t, l, search()).Decision, "wait")
		w := wait(t.Context(), t, l)
		equal(t, "with none", explain(t, l, search()).Decision, "refuse")
		refusal(t, l, search())
		<-w
	})
}
