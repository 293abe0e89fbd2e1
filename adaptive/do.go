package adaptive

import (
	"context"
	"errors"

	"github.com/adaptived/adaptived/degrade"
)

// NotFailure tells [Do] which errors are answers and not failures, such as
// "not found". They count as successes, and are returned with no fallback.
type NotFailure func(error) bool

// Do runs work through the whole stack. fallback, which may be nil, answers
// instead if the call is refused and the mode degrades it, or if work
// fails. With no fallback, or too many running, Do returns the error itself.
//
// An error from work is a failure unless a NotFailure accepts it or the call
// was canceled. A refusal that work passes on from a call of its own gets the
// fallback, but is not held against the breaker. A panic is a failure, and goes on.
func Do[T any](ctx context.Context, l *Limiter, r Request, work func(context.Context) (T, error),
	fallback degrade.Func[T], notFailures ...NotFailure,
) (value T, err error) {
	var d Decision
	err = l.decide(ctx, &r, &d, admitOptions{hasFallback: fallback != nil})
	degradable := d.Degrade
	if err == nil {
		d.lease.Keep()
		outcome := Failure
		func() {
			defer func() { d.end(outcome) }()
			if fallback != nil {
				defer d.WatchCaller(ctx, false)()
			}
			value, err = work(l.within(ctx, &d))
			outcome, degradable = outcomeOf(ctx, err, notFailures)
		}()
	}
	if !degradable || fallback == nil || d.mode == Observe {
		return value, err
	}
	return degrade.Run(ctx, l.fallbacks, fallback, err)
}

func outcomeOf(ctx context.Context, err error, notFailures []NotFailure) (_ Outcome, degradable bool) {
	if err == nil {
		return Success, false
	}
	for _, accepts := range notFailures {
		if accepts != nil && accepts(err) {
			return Success, false
		}
	}
	switch {
	// Many clients report a cancellation with an error of their own.
	case errors.Is(err, context.Canceled), errors.Is(ctx.Err(), context.Canceled):
		return Ignored, false
	case isRefusal(err):
		return Ignored, true
	}
	return Failure, true
}

// Fallbacks returns the bound that the fallbacks of [Do] and of the middleware
// share, for use with [degrade.Run] after Admit.
func (l *Limiter) Fallbacks() *degrade.Bound { return l.fallbacks }
