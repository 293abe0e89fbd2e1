package adaptive

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/adaptived/adaptived/internal/overload"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/routes"
	"github.com/adaptived/adaptived/internal/quota"
)

// Admit decides whether a call may go ahead. If the error is nil, do the work
// and then call [Decision.Done]. Otherwise the error is [ErrLimited],
// [ErrOverloaded], [ErrBreakerOpen], the context's error, or one that matches
// [ErrInvalidRequest], and the call was charged to nothing.
//
// Admit may wait: for a rule that says so, and under overload for a slot, for
// less than the maximum delay or as long as [WithMaxWait] allows.
func (l *Limiter) Admit(ctx context.Context, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, admitOptions{})
	return d, err
}

// AdmitTo is Admit for a call that leaves this process. Each destination has a
// control loop of its own, which this process's load does not brake. Past
// 256 in use, the others share one.
func (l *Limiter) AdmitTo(ctx context.Context, destination string, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, admitOptions{pool: l.overload.Destination(destination)})
	return d, err
}

// Wait is Admit for a caller that would rather wait than be refused, such as a
// batch job. It waits for its turn at the rules and for a slot, until ctx ends.
// Callers are served by priority, and then so that each key gets a like share of
// the service's time.
//
// It still returns [ErrLimited] if a rule's turn cannot come before the deadline of
// ctx, [ErrBreakerOpen], and [ErrOverloaded] if 100,000 calls wait already.
func (l *Limiter) Wait(ctx context.Context, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, admitOptions{Options: quota.Options{Patient: true}})
	return d, err
}

// WaitTo is [Limiter.Wait] for a call that leaves this process, as in [Limiter.AdmitTo].
func (l *Limiter) WaitTo(ctx context.Context, destination string, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, admitOptions{Options: quota.Options{Patient: true}, pool: l.overload.Destination(destination)})
	return d, err
}

// Allow is Admit for a caller that will not report back. The call counts as a
// success at once and tells the breaker and the latency measurements nothing,
// so only the signals can show that such calls overload the service. A
// concurrency rule must have room for it, but it holds no slot there.
func (l *Limiter) Allow(ctx context.Context, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, admitOptions{Options: quota.Options{NoFeedback: true}})
	return d, err
}

// Refuse refuses a call for a cause that only the caller knows of, such as a
// table of its own that is full. cause is [ErrLimited], [ErrOverloaded] or
// [ErrBreakerOpen]. It counts the refusal, charges nothing and returns what Admit
// would: no error for an exempt resource, or in [Observe] mode.
func (l *Limiter) Refuse(r Request, cause error, retryAfter time.Duration) (d Decision, err error) {
	if err = r.validate(); err != nil {
		return d, err
	}
	if l.config.Load().classify(&r, &d); d.entry.exempt || d.mode == Observe {
		return d, nil
	}
	d.refuse(retryAfter)
	d.route = l.routeOf(&r, d.entry)
	why := byOverload
	if errors.Is(cause, ErrLimited) {
		why = byRule
	} else if errors.Is(cause, ErrBreakerOpen) {
		why = byBreaker
	}
	l.noteRefusal(why, &r, &d)
	return d, cause
}

// admitOptions is what sets the ways of admitting a call apart.
type admitOptions struct {
	quota.Options
	// hasFallback says that the caller answers for a call that is degraded.
	hasFallback bool
	// pool is a destination's or nil at first, and then the one that the call goes to.
	pool *overload.Pool
}

// decide takes a call through the stack: its rules, its breaker and the adaptive limit.
func (l *Limiter) decide(ctx context.Context, r *Request, d *Decision, o admitOptions) error {
	if err := r.validate(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	c := l.config.Load()
	if c.classify(r, d); d.entry.exempt {
		return nil
	}
	l.locate(r, d, &o)
	parent := l.parentIn(ctx)
	var err error
	if c.rules.Len() == 0 {
		err = l.enter(ctx, c, r, parent, d, o)
	} else {
		reservation := l.quotas.Begin()
		reservation.Resolve(&c.rules, (*quota.Request)(r))
		err = l.reserveAndEnter(ctx, c, reservation, r, []quota.Request{quota.Request(*r)}, nil, parent, d, o)
		if err == nil && !o.NoFeedback {
			d.lease = reservation.Hold()
		} else {
			reservation.Release()
		}
	}
	if err != nil && parent != nil && isRefusal(err) && (!d.Degrade || !o.hasFallback) {
		parent.excuse()
	}
	return err
}

// locate finds a classified call's route and pool.
func (l *Limiter) locate(r *Request, d *Decision, o *admitOptions) {
	if o.pool == nil || d.entry.pool != l.overload.Main {
		o.pool = d.entry.pool
	}
	d.route = l.routeOf(r, d.entry)
	d.route.SetPool(&o.pool.Pool)
}

// reserveAndEnter takes requests through the rules, and then r through the other
// layers. If one of those refuses it, the rules get their charges back.
func (l *Limiter) reserveAndEnter(ctx context.Context, c *config, reservation *quota.Reservation, r *Request, requests []quota.Request, limits []quota.OwnLimit, parent *parentCall, d *Decision, o admitOptions) error {
	if err := l.reserve(ctx, c, reservation, r, requests, limits, parent, d, o.Options); err != nil {
		return err
	}
	err := l.enter(ctx, c, r, parent, d, o)
	if err != nil {
		d.setQuota(reservation.Refund())
	}
	return err
}

// reserve charges requests to their rules. r is the call as a whole, which has the mode.
func (l *Limiter) reserve(ctx context.Context, c *config, reservation *quota.Reservation, r *Request, requests []quota.Request, limits []quota.OwnLimit, parent *parentCall, d *Decision, o quota.Options) error {
	var call quota.Call
	call.Requests, call.Limits, call.Options = requests, limits, o
	call.CurrentPolicy = func() quota.Policy {
		c := l.config.Load()
		_, d.mode, _ = c.treatment(r)
		return c.quotaPolicy(d.mode)
	}
	if parent != nil {
		call.Inherits = parent.metRule
	}
	answer, err := reservation.Reserve(ctx, c.quotaPolicy(d.mode), &call)
	if d.setQuota(answer.Quota); !answer.Refused {
		return err
	}
	if d.mode != Observe {
		d.refuseByRule(answer)
		err = ErrLimited
	}
	l.noteRefusal(byRule, r, d)
	return err
}

// enter takes a call through its breaker and the adaptive limit. The breaker
// comes first, so that no call waits for a slot that it cannot use.
func (l *Limiter) enter(ctx context.Context, c *config, r *Request, parent *parentCall, d *Decision, o admitOptions) error {
	e := d.entry
	call := gate.Call{Key: c.rules.Caller(r.Key), Priority: int8(r.Priority), Observe: d.mode == Observe, Degrades: d.hasCheaperAnswer()}
	if call.Patience = cmp.Or(e.maxWait, l.settings.maxWait); o.Patient {
		call.Patience = gate.Forever
	}
	p := o.pool
	if e.pool == l.overload.Main {
		call.Strict, call.NotStrict = d.mode == Strict && c.mode != Strict, d.mode != Strict && c.mode == Strict
	}
	breaker := e.breakerFor(d.route)
	if parent != nil {
		if d.nested = parent.holdsSlotIn(p.Gate); parent.passedBreaker(breaker) {
			breaker = nil
		}
	}
	if breaker != nil {
		permit, retryAfter, closed := breaker.Allow(call.Key)
		if d.breakerPermit = permit; !closed {
			if !call.Observe {
				d.refuse(retryAfter)
			}
			if l.noteRefusal(byBreaker, r, d); !call.Observe {
				return ErrBreakerOpen
			}
		}
	}
	verdict := gate.Admitted
	switch {
	case o.NoFeedback:
		if d.breakerPermit.Done(Ignored); !d.nested {
			verdict = p.Gate.EnterWithoutFeedback(call)
		}
	case d.nested:
		d.gatePermit = p.Gate.Nest()
	default:
		d.gatePermit, verdict = p.Gate.EnterOn(p.RouteFor(d.route), call)
	}
	if verdict != gate.Admitted {
		if err := l.waitOrShed(ctx, p.Gate, verdict, r, d); err != nil {
			d.breakerPermit.Done(Ignored)
			return err
		}
	}
	if o.NoFeedback {
		d.route.Count(routes.NoFeedback)
	} else {
		d.route.CountOn(routes.Admitted, d.gatePermit.Stripe())
	}
	// A service that is short of CPU queues in the scheduler, before any call
	// reaches Admit. Letting those goroutines run first brings the queue in
	// here, where it can be measured and shed.
	if l.overload.SchedulerIsCrowded() && !p.Outgoing && !o.NoFeedback && !d.nested {
		runtime.Gosched()
	}
	return nil
}

// waitOrShed finishes the decision on a call that the gate did not simply admit.
func (l *Limiter) waitOrShed(ctx context.Context, g *gate.Gate, verdict gate.Verdict, r *Request, d *Decision) error {
	switch verdict {
	case gate.WouldShed:
		l.noteRefusedKey(r.Key)
		return nil
	case gate.Queued:
		start := time.Now()
		admitted, err := d.gatePermit.Wait(ctx)
		if l.records.slotWait.Add(time.Since(start)); admitted || err != nil {
			return err
		}
	}
	d.refuse(g.RetryAfter())
	d.route.Count(routes.Refused)
	l.noteRefusedKey(r.Key)
	return ErrOverloaded
}
