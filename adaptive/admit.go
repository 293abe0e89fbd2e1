package adaptive

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
)

// Admit decides whether a call may go ahead. If the error is nil, do the work
// and then call [Decision.Done]. Otherwise the error is [ErrLimited],
// [ErrOverloaded], [ErrBreakerOpen], the context's error, or one that matches
// [ErrInvalidRequest], and the call was charged to nothing.
//
// Admit may wait: for a rule that says so, and under overload for a place, for
// less than the maximum delay.
func (l *Limiter) Admit(ctx context.Context, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, route{})
	return d, err
}

// AdmitTo is Admit for a call that leaves this process. Each destination has a
// control loop of its own, which this process's load does not brake. Past
// [MaxDestinations] in use, the others share one.
func (l *Limiter) AdmitTo(ctx context.Context, destination string, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, route{pool: l.pools.destination(destination)})
	return d, err
}

// Allow is Admit for a caller that will not report back. The call counts as a
// success at once and tells the breaker and the latency measurements nothing,
// so only the signals can show that such calls overload the service. A
// concurrency rule must have room for it, but it holds no place there.
func (l *Limiter) Allow(ctx context.Context, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, route{unwatched: true})
	return d, err
}

// TurnAway refuses a call for a cause that only the caller knows of, such as a
// table of its own that is full. cause is [ErrLimited], [ErrOverloaded] or
// [ErrBreakerOpen]. It counts the refusal, charges nothing and returns what Admit
// would: no error for an exempt resource, or in [Observe] mode.
func (l *Limiter) TurnAway(r Request, cause error, retryAfter time.Duration) (d Decision, err error) {
	if err = r.validate(); err != nil {
		return d, err
	}
	if l.classify(l.config.Load(), &r, &d); d.entry.exempt || d.mode == Observe {
		return d, nil
	}
	d.turnAway(retryAfter)
	why := byOverload
	if errors.Is(cause, ErrLimited) {
		why = byRule
	} else if errors.Is(cause, ErrBreakerOpen) {
		why = byBreaker
	}
	l.noteRefusal(why, &r, &d)
	return d, cause
}

// route is what sets the ways in apart.
type route struct {
	// unwatched says that the caller will not report back.
	unwatched bool
	// hurried is as in [keytable.Charge], and onlyLooks makes the rules charge nothing.
	hurried, onlyLooks bool
	// hasFallback says that the caller answers for a call that is degraded.
	hasFallback bool
	// pool, if set, stands in for the main one.
	pool *pool
}

// decide is the one way through the stack.
func (l *Limiter) decide(ctx context.Context, r *Request, d *Decision, way route) error {
	if err := r.validate(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	c := l.config.Load()
	if l.classify(c, r, d); d.entry.exempt {
		return nil
	}
	parent := l.parentIn(ctx)
	var err error
	if len(c.rules) == 0 {
		err = l.enter(ctx, c, r, parent, d, way)
	} else {
		b := l.newBill()
		requests := [1]Request{*r}
		err = l.chargeAndEnter(ctx, c, b, r, requests[:], parent, d, way)
		if err == nil && !way.unwatched && len(b.met) > 0 {
			d.bill = b.lend()
		} else {
			l.bills.Put(b)
		}
	}
	if err != nil && parent != nil && isRefusal(err) && (!d.Degrade || !way.hasFallback) {
		parent.excuse()
	}
	return err
}

// classify finds the call's entry among the resources, and with it its mode and priority.
func (l *Limiter) classify(c *config, r *Request, d *Decision) {
	if d.entry, d.mode = &l.unlisted, c.mode; len(c.entryOfPattern) > 0 {
		d.entry = c.entryFor(r.Resource, &l.unlisted)
		for i := 0; d.entry.exempt && i < len(r.Aliases); i++ {
			d.entry = c.entryFor(r.Aliases[i], &l.unlisted)
		}
		d.mode, r.Priority = c.modeOf(d.entry), cmp.Or(r.Priority, d.entry.priority)
	}
}

// chargeAndEnter takes requests through the rules, and then r through the other
// layers. If one of those refuses it, the rules get their charges back.
func (l *Limiter) chargeAndEnter(ctx context.Context, c *config, b *bill, r *Request, requests []Request, parent *parentCall, d *Decision, way route) error {
	if b.draw(c, requests, parent); len(b.items) == 0 {
		return l.enter(ctx, c, r, parent, d, way)
	}
	if err := l.applyRules(ctx, b, r, requests, parent, d, way); err != nil {
		return err
	}
	err := l.enter(ctx, c, r, parent, d, way)
	if err != nil {
		b.refund(d)
	}
	return err
}

// enter takes a call through its breaker and the adaptive limit. The breaker
// comes first, so that no call waits for a place that it cannot use.
func (l *Limiter) enter(ctx context.Context, c *config, r *Request, parent *parentCall, d *Decision, way route) error {
	e := d.entry
	call := gate.Call{Key: r.Key, Priority: int8(r.Priority), Observe: d.mode == Observe, Degrades: d.hasCheaperAnswer()}
	p := e.pool
	if p == l.pools.main {
		p = cmp.Or(way.pool, p)
		call.Strict, call.NotStrict = d.mode == Strict && c.mode != Strict, d.mode != Strict && c.mode == Strict
	}
	permitted := e.breakers == nil
	if parent != nil {
		var inherited bool
		d.nested, inherited = parent.shares(p.gate, e.breakerName(r))
		permitted = permitted || inherited
	}
	if !permitted {
		permit, retryAfter, closed := e.breakers.Allow(e.breakerName(r), r.Key)
		if d.permit = permit; !closed {
			if !call.Observe {
				d.turnAway(retryAfter)
			}
			if l.noteRefusal(byBreaker, r, d); !call.Observe {
				return ErrBreakerOpen
			}
		}
	}
	verdict := gate.Admitted
	switch {
	case way.unwatched:
		if d.permit.Done(Ignored); !d.nested {
			verdict = p.gate.EnterWithoutFeedback(call)
		}
	case d.nested:
		d.pass = p.gate.Nest()
	default:
		d.pass, verdict = p.gate.Enter(call)
	}
	if verdict != gate.Admitted {
		if err := l.resolve(ctx, p, verdict, r, d); err != nil {
			d.permit.Done(Ignored)
			return err
		}
	}
	// A service that is short of CPU queues in the scheduler, before any call
	// reaches Admit. Letting those goroutines run first brings the queue in
	// here, where it can be measured and shed.
	if l.loop.crowded.Load() && !p.outgoing && !way.unwatched && !d.nested {
		runtime.Gosched()
	}
	return nil
}

// breakerName is the entry's own, since its resources share a breaker.
func (e *resourceEntry) breakerName(r *Request) string {
	if e.name != "" {
		return e.name
	}
	return r.Resource
}

// resolve sees through a call that the gate did not simply admit.
func (l *Limiter) resolve(ctx context.Context, p *pool, verdict gate.Verdict, r *Request, d *Decision) error {
	switch verdict {
	case gate.WouldShed:
		l.noteRefusedKey(r.Key)
		return nil
	case gate.Queued:
		start := time.Now()
		admitted, err := d.pass.Wait(ctx)
		if l.records.placeWait.Add(time.Since(start)); admitted || err != nil {
			return err
		}
	}
	d.turnAway(p.gate.RetryAfter())
	l.noteRefusedKey(r.Key)
	return ErrOverloaded
}
