package adaptive_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
)

func succeed(context.Context) (string, error)       { return "fresh", nil }
func fail(context.Context) (string, error)          { return "", errBroken }
func cached(context.Context, error) (string, error) { return "cached", nil }

func TestDoJudgesWhatWorkReturns(t *testing.T) {
	succeeded, failed, ignored := adaptive.Calls{Admitted: 1, Succeeded: 1}, adaptive.Calls{Admitted: 1, Failed: 1}, adaptive.Calls{Admitted: 1, Ignored: 1}
	for name, c := range map[string]struct {
		err      error
		canceled bool
		degraded bool
		calls    adaptive.Calls
	}{
		"no error":                       {calls: succeeded},
		"no error, though canceled":      {canceled: true, calls: succeeded},
		"an error":                       {err: errBroken, degraded: true, calls: failed},
		"a missed deadline":              {err: context.DeadlineExceeded, degraded: true, calls: failed},
		"not a failure":                  {err: fmt.Errorf("reading: %w", fs.ErrNotExist), calls: succeeded},
		"a cancellation":                 {err: fmt.Errorf("reading: %w", context.Canceled), calls: ignored},
		"a cancellation by another name": {err: errBroken, canceled: true, calls: ignored},
		"a rule's refusal":               {err: adaptive.ErrLimited, degraded: true, calls: ignored},
		"a shed call":                    {err: adaptive.ErrOverloaded, degraded: true, calls: ignored},
		"an open breaker":                {err: fmt.Errorf("reading: %w", adaptive.ErrBreakerOpen), degraded: true, calls: ignored},
	} {
		bubble(t, name, func(t *testing.T) {
			l := newLimiter(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			work := func(context.Context) (string, error) {
				if c.canceled {
					cancel()
				}
				return "fresh", c.err
			}
			fallback := func(_ context.Context, cause error) (string, error) {
				is(t, cause, c.err)
				equal(t, "in flight during the fallback", l.Status().InFlight, 0)
				return "cached", nil
			}
			got, err := adaptive.Do(ctx, l, search(), work, fallback, nil, func(err error) bool { return errors.Is(err, fs.ErrNotExist) })
			if c.degraded {
				is(t, err, nil)
				equal(t, "answer", got, "cached")
			} else {
				is(t, err, c.err)
				equal(t, "answer", got, "fresh")
			}
			equal(t, "calls", l.Status().Calls, c.calls)
		})
	}
}

func TestDoDegradesAsTheModeSays(t *testing.T) {
	for _, c := range []struct {
		mode           adaptive.Mode
		cutOff, failed string
	}{
		{adaptive.Adaptive, "cached", "cached"},
		{adaptive.Lenient, "cached", "cached"},
		{adaptive.Strict, "", "cached"},
		{adaptive.Observe, "fresh", ""},
	} {
		bubble(t, c.mode.String(), func(t *testing.T) {
			l := newLimiter(t, adaptive.WithMode(c.mode), fragile())
			trip(t, l, search().Resource)
			got, err := adaptive.Do(t.Context(), l, search(), succeed, cached)
			equal(t, "the answer at an open breaker", got, c.cutOff)
			equal(t, "refused", errors.Is(err, adaptive.ErrBreakerOpen), c.cutOff == "")
			got, err = adaptive.Do(t.Context(), l, adaptive.Request{}, fail, cached)
			equal(t, "the answer to a failure", got, c.failed)
			equal(t, "failed", errors.Is(err, errBroken), c.failed == "")
		})
	}
}

func TestDoReturnsTheCauseWithoutAWorkingFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, fragile())
		_, err := adaptive.Do(t.Context(), l, adaptive.Request{}, fail, nil)
		is(t, err, errBroken)
		trip(t, l, search().Resource)
		_, err = adaptive.Do(t.Context(), l, search(), succeed, nil)
		is(t, err, adaptive.ErrBreakerOpen)
		_, err = adaptive.Do(t.Context(), l, search(), succeed, func(context.Context, error) (string, error) { return "", fs.ErrNotExist })
		is(t, err, adaptive.ErrBreakerOpen)
		is(t, err, fs.ErrNotExist)
	})
}

func TestFallbacksDoNotHideFailuresFromTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, fragile())
		for range 50 {
			_, err := adaptive.Do(t.Context(), l, search(), fail, cached)
			is(t, err, nil)
		}
		equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: 4, Failed: 4, CutOff: 46})
		time.Sleep(openFor)
		equal(t, "the breaker", stateOf(l, search().Resource), breaker.HalfOpen)
	})
}

func TestAPanicIsAFailureAndGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t)
		defer func() {
			err, _ := recover().(error)
			is(t, err, errBroken)
			equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: 1, Failed: 1})
			equal(t, "in flight", l.Status().InFlight, 0)
		}()
		_, _ = adaptive.Do(t.Context(), l, search(), func(context.Context) (string, error) { panic(errBroken) }, cached)
	})
}

func TestFallbacksAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithMaxFallbacks(3))
		release, errs := make(chan struct{}), make(chan error, 5)
		slow := func(ctx context.Context, cause error) (string, error) {
			<-release
			return cached(ctx, cause)
		}
		for range cap(errs) {
			go func() {
				_, err := adaptive.Do(t.Context(), l, search(), fail, slow)
				errs <- err
			}()
		}
		synctest.Wait()
		equal(t, "fallbacks", l.Status().Fallbacks, degrade.Stats{Limit: 3, InFlight: 3, Served: 3, TurnedAway: 2})
		_, err := degrade.Run(t.Context(), l.Fallbacks(), cached, errBroken)
		is(t, err, errBroken) // the bound is shared
		close(release)
		for _, want := range []error{errBroken, errBroken, nil, nil, nil} {
			is(t, <-errs, want)
		}
		equal(t, "fallbacks running", l.Status().Fallbacks.InFlight, 0)
	})
}
