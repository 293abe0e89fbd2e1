package adaptive_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func partsOfKeys(keys ...string) (parts []adaptive.Part) {
	for _, key := range keys {
		parts = append(parts, adaptive.Part{Request: adaptive.Request{Key: key}})
	}
	return parts
}

func allowParts(t *testing.T, l *adaptive.Limiter, parts []adaptive.Part, want error, remaining ...int) adaptive.Decision {
	t.Helper()
	d, err := l.AllowParts(t.Context(), adaptive.Request{}, parts)
	is(t, err, want)
	for i, left := range remaining {
		equal(t, "what remains for "+parts[i].Request.Key, parts[i].Quota.Remaining, left)
	}
	return d
}

func TestPartsAreChargedTogetherAndCountAsOneCall(t *testing.T) {
	l := newLimiter(t, withRules(perKey("r", hourly(3))))
	allowParts(t, l, partsOfKeys("a", "b", "a"), nil, 1, 2, 1)

	parts := partsOfKeys("b", "a", "a")
	d := allowParts(t, l, parts, adaptive.ErrLimited, 2, 1, 1)
	equal(t, "the rule", d.Rule, "r")
	equal(t, "which were limited", [...]bool{parts[0].Limited, parts[1].Limited, parts[2].Limited}, [...]bool{false, true, true})

	allowParts(t, l, parts[:2], nil, 1, 0)
	equal(t, "the earlier result", parts[1].Limited, false)
	equal(t, "the calls", l.Status().Calls, adaptive.Calls{Admitted: 2, Succeeded: 2, Limited: 1})
}

func TestAPartReportsTheRuleThatKeepsItAwayLongest(t *testing.T) {
	shadow := perKey("shadow", hourly(0))
	shadow.OnLimit = adaptive.Shadow
	l := newLimiter(t, withRules(shadow, perKey("loose", hourly(9)), perKey("hour", hourly(1)),
		perKey("week", adaptive.Per(1, 168*time.Hour)), perKey("day", adaptive.Per(1, 24*time.Hour))))
	for _, want := range []error{nil, adaptive.ErrLimited} {
		parts := partsOfKeys("a")
		allowParts(t, l, parts, want, 0)
		equal(t, "the rule", parts[0].Quota.Rule, "week")
	}
}

func TestAFreePartNeedsRoomAndTakesNone(t *testing.T) {
	l := newLimiter(t, withRules(perKey("r", hourly(3))))
	allowParts(t, l, partsOfKeys("a", "a"), nil)
	parts := partsOfKeys("a", "b")
	parts[0].Free = true
	equal(t, "the call's tightest", allowParts(t, l, parts, nil, 1, 2).Remaining, 1)

	parts[1].Request.Key = "a"
	allowParts(t, l, parts, nil, 0, 0)
	parts[1].Request.Key = "b"
	allowParts(t, l, parts, adaptive.ErrLimited, 0, 2)
	equal(t, "the calls left for b", passes(l, adaptive.Request{Key: "b"}, 5), 2)
}

func TestAFreePartWaitsLikeAnyOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Limit: adaptive.Per(2, time.Second), Burst: 1, OnLimit: adaptive.Wait}))
		allowParts(t, l, partsOfKeys("a"), nil, 0)
		start := time.Now()
		allowParts(t, l, []adaptive.Part{{Free: true}}, nil, 1)
		equal(t, "the wait", time.Since(start), 500*time.Millisecond)
	})
}

func TestPartsAreNeverLimitedInObserveMode(t *testing.T) {
	l := newLimiter(t, withRules(perKey("r", hourly(0))), adaptive.WithMode(adaptive.Observe))
	for _, free := range []bool{false, true} {
		parts := []adaptive.Part{{Free: free}}
		allowParts(t, l, parts, nil, 0)
		equal(t, "limited", parts[0].Limited, false)
	}
	equal(t, "the calls that would have been limited", l.Status().Calls.Limited, 2)
}

func TestTheWholeCallMeetsTheBreaker(t *testing.T) {
	l := newLimiter(t, fragile(), withRules(adaptive.Rule{Name: "r", Match: adaptive.Match{Key: []string{"a"}}, Limit: hourly(3)}))
	trip(t, l, "/search")
	parts := partsOfKeys("a")
	_, err := l.AllowParts(t.Context(), search(), parts)
	is(t, err, adaptive.ErrBreakerOpen)
	equal(t, "what remains", parts[0].Quota.Remaining, 3)
}

func TestAWaitForPartsEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1), OnLimit: adaptive.Wait}))
		admit(t.Context(), t, l, search())
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := l.AllowParts(ctx, search(), partsOfKeys("a"))
		is(t, err, adaptive.ErrLimited)

		ctx, cancel = context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		_, err = l.AllowParts(ctx, search(), partsOfKeys("a"))
		is(t, err, context.Canceled)
	})
}

func TestInvalidPartsChargeNothing(t *testing.T) {
	l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Limit: hourly(100)}))
	allowParts(t, l, make([]adaptive.Part, adaptive.MaxParts+1), adaptive.ErrInvalidRequest)
	allowParts(t, l, partsOfKeys("a", strings.Repeat("k", adaptive.MaxKeyBytes+1)), adaptive.ErrInvalidRequest)
	allowParts(t, l, make([]adaptive.Part, adaptive.MaxParts), nil, 100-adaptive.MaxParts)
}
