package adaptive

import (
	"context"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
)

// NotFailure tells [Do] which errors are answers and not failures, such as
// "not found". They count as successes, and are returned with no fallback.
type NotFailure func(error) bool

// Do runs work through the whole stack. fallback, which may be nil, answers in
// its place if the call is turned away and the mode degrades it, or if work
// fails. With no fallback, or too many running, Do returns the error itself.
//
// An error from work is a failure unless a NotFailure accepts it or it is
// [context.Canceled]. A panic is a failure too, and goes on.
func Do[T any](ctx context.Context, l *Limiter, r Request, work func(context.Context) (T, error),
	fallback degrade.Func[T], notFailures ...NotFailure,
) (value T, err error) {
	d, err := l.Admit(ctx, r)
	degradable := d.Degrade
	if err == nil {
		outcome := Failure
		func() {
			defer func() { d.Done(outcome) }()
			value, err = work(l.Within(ctx, r, d))
			outcome = judge(err, notFailures)
		}()
		degradable = outcome == Failure && l.settings.mode != Observe
	}
	if !degradable || fallback == nil {
		return value, err
	}
	return degrade.Run(ctx, l.fallbacks, fallback, err)
}

func judge(err error, notFailures []NotFailure) Outcome {
	for _, accepts := range notFailures {
		if err != nil && accepts != nil && accepts(err) {
			return Success
		}
	}
	return breaker.OutcomeOf(err)
}

// Fallbacks returns the bound that the fallbacks of [Do] and of the middleware
// share, for use with [degrade.Run] after Admit.
func (l *Limiter) Fallbacks() *degrade.Bound { return l.fallbacks }
