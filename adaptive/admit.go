package adaptive

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/gate"
)

// The reasons for turning a call away.
var (
	ErrLimited     = errors.New("adaptive: a rule's limit is reached")
	ErrOverloaded  = errors.New("adaptive: the service is overloaded")
	ErrBreakerOpen = errors.New("adaptive: the resource's circuit breaker is open")
)

// Outcome is how an admitted call ended.
type Outcome = breaker.Outcome

const (
	// Success is a call that the service answered, even if only to say that
	// the caller made a mistake.
	Success = breaker.Success
	// Failure is a call that the service failed. It counts against the resource's breaker.
	Failure = breaker.Failure
	// Ignored is a call that says nothing of the resource's health, such as
	// one that its caller gave up on.
	Ignored = breaker.Ignored
)

// Decision is the answer to one call. It may be copied.
type Decision struct {
	// RetryAfter is how long a call that was turned away should stay away.
	RetryAfter time.Duration
	// Rule names the rule that refused the call, if one did.
	Rule string
	// Remaining is what is left of the tightest rule that matched, if one did.
	Remaining int
	// Degrade says that the call was turned away but may be given a fallback.
	Degrade bool

	// nested says that the call shares another's place.
	nested bool
	pass   gate.Pass
	permit breaker.Permit
}

// Admit decides whether a call may go ahead. If the error is nil, do the work
// and then call [Decision.Done]. Otherwise the error is [ErrLimited],
// [ErrOverloaded], [ErrBreakerOpen], the context's error, or one that matches
// [ErrInvalidRequest], and the call was charged to nothing.
//
// Under overload Admit may wait for a place, for less than the maximum delay.
func (l *Limiter) Admit(ctx context.Context, r Request) (d Decision, err error) {
	if err = l.screen(ctx, &r, &d); err != nil {
		return d, err
	}
	if d.nested {
		d.pass = l.gate.Nest()
		return d, nil
	}
	var verdict gate.Verdict
	switch d.pass, verdict = l.gate.Enter(gate.Call{Observe: l.settings.mode == Observe}); verdict {
	case gate.Shed:
		return d, l.shed(&d)
	case gate.Queued:
		if admitted, err := d.pass.Wait(ctx); err != nil {
			d.permit.Done(Ignored)
			return d, err
		} else if !admitted {
			return d, l.shed(&d)
		}
	}
	// A service that is short of CPU queues in the scheduler, before any call
	// reaches Admit. Letting those goroutines run first brings the queue in
	// here, where it can be measured and shed.
	if l.loop.crowded.Load() {
		runtime.Gosched()
	}
	return d, nil
}

// Allow is Admit for a caller that will not report back. The call counts as a
// success at once and tells the breaker and the latency measurements nothing,
// so only the signals can show that such calls overload the service.
func (l *Limiter) Allow(ctx context.Context, r Request) (d Decision, err error) {
	if err = l.screen(ctx, &r, &d); err != nil {
		return d, err
	}
	if !d.nested && l.gate.EnterUnwatched(gate.Call{Observe: l.settings.mode == Observe}) == gate.Shed {
		return d, l.shed(&d)
	}
	d.permit.Done(Ignored)
	return d, nil
}

// screen makes the checks that come before the adaptive limit. The breaker is
// among them so that no call waits for a place that it cannot use.
func (l *Limiter) screen(ctx context.Context, r *Request, d *Decision) error {
	if err := r.validate(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if parent := l.parentIn(ctx); parent != nil {
		var permitted bool
		if d.nested, permitted = parent.shares(r.Resource); permitted {
			return nil
		}
	}
	permit, retryAfter, closed := l.breakers.Allow(r.Resource, r.Key)
	if d.permit = permit; closed {
		return nil
	}
	var err error
	if l.settings.mode != Observe {
		d.RetryAfter, d.Degrade, err = retryAfter, l.settings.mode != Strict, ErrBreakerOpen
	}
	// Counting last lets the writes to d land before d is copied, which is faster.
	l.cutOff.Inc()
	return err
}

func (l *Limiter) shed(d *Decision) error {
	d.permit.Done(Ignored)
	d.RetryAfter, d.Degrade = l.gate.RetryAfter(), l.settings.mode != Strict
	return ErrOverloaded
}

// Done reports how an admitted call ended and frees its place. A second Done,
// on d or on a copy of it, does nothing; nor does one after a refusal.
func (d Decision) Done(outcome Outcome) {
	outcome = min(outcome, Ignored)
	if d.pass.Done(outcome) {
		d.permit.Done(outcome)
	}
}
