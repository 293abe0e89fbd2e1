package adaptive_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
)

// through runs work inside a Do for each resource, the first outermost.
func through(ctx context.Context, l *adaptive.Limiter, work func(context.Context) (string, error), resources ...string) (string, error) {
	if len(resources) == 0 {
		return work(ctx)
	}
	return adaptive.Do(ctx, l, adaptive.Request{Resource: resources[0]}, func(ctx context.Context) (string, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return through(ctx, l, work, resources[1:]...)
	}, nil)
}

func TestNestedCallsNeitherStarveNorCountTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newNarrowLimiter(t)
		want, start := l.Status().Calls, time.Now()
		other := admit(t.Context(), t, l, search())
		_, err := through(t.Context(), l, func(ctx context.Context) (string, error) {
			// Far more than the rate allows, with every slot taken.
			for range 50 {
				_, err := through(ctx, l, func(ctx context.Context) (string, error) {
					equal(t, "in flight", l.Status().InFlight, 2)
					_, err := l.Allow(ctx, search())
					return "", err
				}, "/page", "db", "disk")
				is(t, err, nil)
			}
			return "", nil
		}, "/page")
		is(t, err, nil)
		other.Done(adaptive.Success)
		want.Admitted += 2
		want.Succeeded += 2
		equal(t, "calls", l.Status().Calls, want)
		equal(t, "time spent waiting", time.Since(start), 0)
	})
}

func TestACallThatOutlivesItsParentCountsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t)
		parent := admit(t.Context(), t, l, search())
		inParent := l.Within(t.Context(), search(), parent)
		child := admit(inParent, t, l, search())
		inChild := l.Within(inParent, search(), child)
		parent.Done(adaptive.Success)
		equal(t, "in flight", l.Status().InFlight, 0)

		admit(inParent, t, l, search())
		equal(t, "in flight with a call under the parent's context", l.Status().InFlight, 1)
		// The child still runs, but the slot that it shared is gone.
		admit(inChild, t, l, search())
		equal(t, "in flight with a call under the child's too", l.Status().InFlight, 2)
		child.Done(adaptive.Success)
		equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: 3, Succeeded: 1})
	})
}

func TestARefusalHasNoSlotToShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithMode(adaptive.Strict))
		_, err := l.Admit(l.Within(t.Context(), search(), spendRate(t, l)), search())
		is(t, err, adaptive.ErrOverloaded)
	})
}

func TestEachLimiterCountsForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer, inner := newLimiter(t), newLimiter(t)
		_, err := through(t.Context(), outer, func(ctx context.Context) (string, error) {
			return through(ctx, inner, func(ctx context.Context) (string, error) {
				return through(ctx, outer, succeed, "/page")
			}, "/page")
		}, "/page")
		is(t, err, nil)
		for _, l := range []*adaptive.Limiter{outer, inner} {
			equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: 1, Succeeded: 1})
		}
	})
}

func TestANestedFailureCountsOnceForEachResource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, fragile())
		for range 4 {
			_, err := through(t.Context(), l, fail, "/page", "/page", "db", "/page", "db")
			is(t, err, errBroken)
		}
		equal(t, "the page's breaker", stateOf(l, "/page"), breaker.Open)
		equal(t, "the database's breaker", stateOf(l, "db"), breaker.Open)

		// Nor does a probe stand in its own way.
		time.Sleep(openFor)
		_, err := through(t.Context(), l, succeed, "/page", "db", "/page", "db")
		is(t, err, nil)
		equal(t, "breakers that are not closed", len(l.Status().Breakers), 0)
	})
}

func TestAnOpenBreakerDoesNotOpenItsCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, fragile())
		trip(t, l, "db")
		for range 20 {
			_, err := through(t.Context(), l, succeed, "/page", "db")
			is(t, err, adaptive.ErrBreakerOpen)
		}
		equal(t, "the page's breaker", stateOf(l, "/page"), breaker.Closed)
	})
}

func TestAFailureAfterANestedRefusalIsIgnored(t *testing.T) {
	l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{
		Name: "shut", Match: adaptive.Match{Resource: []string{"db"}}, Limit: adaptive.Per(0, time.Second), OnLimit: adaptive.Degrade,
	}}}))
	work := func(context.Context) (string, error) { return "", nil }
	var want adaptive.Calls
	// The parent only says that it failed, as a handler does with a 5xx.
	fail := func(resource string, fallback func(context.Context, error) (string, error), counted *uint64) {
		t.Helper()
		parent := admit(t.Context(), t, l, search())
		_, _ = through(l.Within(t.Context(), search(), parent), l, func(ctx context.Context) (string, error) {
			return adaptive.Do(ctx, l, adaptive.Request{Resource: resource}, work, fallback)
		}, "between")
		parent.Done(adaptive.Failure)
		*counted++
		got := l.Status().Calls
		equal(t, "failed", got.Failed, want.Failed)
		equal(t, "ignored", got.Ignored, want.Ignored)
	}
	fail("db", nil, &want.Ignored)
	fail("disk", nil, &want.Failed)
	fail("db", func(context.Context, error) (string, error) { return "", nil }, &want.Failed)
}
