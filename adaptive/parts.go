package adaptive

import (
	"context"
	"fmt"

	"github.com/adaptived/adaptived/internal/quota"
)

// MaxParts bounds the parts of one call.
const MaxParts = 64

// usualParts fit on the stack.
const usualParts = 8

// Part is one of several ways in which a call meets the rules.
type Part struct {
	Request Request
	// Free asks that the rules have room for Request, and charges nothing for it.
	Free bool
	// Refund gives Request's cost back to its rules, and is never refused.
	Refund bool
	// Spent says that the cost may be that of work already done. If the call is refused, it is
	// still charged to the rules that count tokens, and to those that a Free part has ever met.
	Spent bool
	// Limit, unless it is zero, replaces that of each rule of rates which Request matches. If
	// there is none, it applies to the requests with the same labels. Make it with [Per] or [PerMonths].
	Limit Limit

	// The rest is set by [Limiter.AllowParts].

	// Limited says that a rule had no room for this part. It is never set in [Observe] mode.
	Limited bool
	// Quota is the rule that had no room, or else the one with the least left. It
	// is zero if none matched, or only shared ones, not known to be spent, in a call
	// that a local one refused.
	Quota Quota
}

// AllowParts is [Limiter.Allow] for a call that the rules see in several parts.
// Each part is matched by itself, and all are charged or none. Parts that draw on
// the same quota add up. The call is one request, whole, to the other layers, and
// whole's resource decides its mode and whether it is exempt.
//
// ctx bounds only the waiting: a call that still waits for a rule at the deadline
// gets [ErrLimited], and one that waits for the store is decided as in an outage.
func (l *Limiter) AllowParts(ctx context.Context, whole Request, parts []Part) (d Decision, err error) {
	if err := validateParts(&whole, parts); err != nil {
		return d, err
	}
	c := l.config.Load()
	if c.classify(&whole, &d); d.entry.exempt {
		return d, nil
	}
	o := admitOptions{Options: quota.Options{NoFeedback: true, DeadlineFallback: true}}
	l.locate(&whole, &d, &o)
	parent, charged := l.parentIn(ctx), l.quotas.Begin()
	defer charged.Release()
	charged.Resolve(&c.rules, (*quota.Request)(&whole))
	var buffer [usualParts]quota.Request
	if requests, limits := c.requestsOf(buffer[:0], charged, parts, func(p Part) bool { return p.Refund && !p.Free }); len(requests) > 0 {
		charged.Credit(&c.rules, quota.Call{Requests: requests, Limits: limits})
	}

	if requests, limits := c.requestsOf(buffer[:0], charged, parts, Part.isFree); len(requests) > 0 {
		free, answer := l.quotas.Begin(), d
		defer free.Release()
		if err = l.reserve(ctx, c, free, &whole, requests, limits, parent, &answer, quota.Options{DeadlineFallback: true, DryRun: true}); err != nil {
			d = answer
		}
		// After the charges, so that a quota that both draw on shows what they took.
		defer d.fillParts(parts, true, free, false)
	}

	requests, limits := c.requestsOf(buffer[:0], charged, parts, Part.isCharged)
	if err == nil {
		err = l.reserveAndEnter(ctx, c, charged, &whole, requests, limits, parent, &d, o)
	} else {
		charged.Peek(&c.rules, &quota.Call{Requests: requests, Limits: limits, Inherits: parent.metRule})
	}
	d.fillParts(parts, false, charged, err == nil)
	if err != nil {
		requests, limits = c.requestsOf(buffer[:0], charged, parts, func(p Part) bool { return p.Spent && p.isCharged() })
		charged.Report(&c.rules, quota.Call{Requests: requests, Limits: limits})
	}
	return d, err
}

func (p Part) isFree() bool    { return p.Free && !p.Refund }
func (p Part) isCharged() bool { return !p.Free && !p.Refund }

// validateParts also clears the results of an earlier call.
func validateParts(whole *Request, parts []Part) error {
	if len(parts) > MaxParts {
		return fmt.Errorf("%w: there are %d parts, and may be at most %d", ErrInvalidRequest, len(parts), MaxParts)
	}
	for i := range parts {
		p := &parts[i]
		p.Limited, p.Quota = false, Quota{}
		if err := p.Request.validate(); err != nil {
			return fmt.Errorf("%w, in part %d", err, i+1)
		}
		if p.Limit == (Limit{}) {
			continue
		}
		var mistakes PolicyErrors
		if (location{mistakes: &mistakes}).checkLimit(FixedWindow, p.Limit, 0); len(mistakes) > 0 || p.Limit.kind != perPeriod {
			return fmt.Errorf("%w: the limit of part %d is %v, and must be up to 1e15 in 1ms to 3660 days", ErrInvalidRequest, i+1, p.Limit)
		}
	}
	return whole.validate()
}

// requestsOf appends the requests of some parts. limits is nil if none of them has one.
func (c *config) requestsOf(requests []quota.Request, reservation *quota.Reservation, parts []Part, wanted func(Part) bool) (_ []quota.Request, limits []quota.OwnLimit) {
	for i := range parts {
		p := &parts[i]
		if !wanted(*p) {
			continue
		}
		r := p.Request
		c.classify(&r, new(Decision))
		reservation.Resolve(&c.rules, (*quota.Request)(&r))
		if p.Limit != (Limit{}) {
			count, period := p.Limit.whole()
			limits = append(append(limits, make([]quota.OwnLimit, len(requests)-len(limits))...), quota.OwnLimit{Count: count, Period: period, Months: p.Limit.months})
		}
		requests = append(requests, quota.Request(r))
	}
	return requests, limits
}

// fillParts sets the results of the free parts, or of the others, from their reservation.
func (d *Decision) fillParts(parts []Part, free bool, reservation *quota.Reservation, charged bool) {
	request := 0
	for i := range parts {
		if p := &parts[i]; p.Free == free && !p.Refund {
			answer := reservation.AnswerFor(request, charged)
			p.Limited = answer.Refused && d.mode != Observe
			p.Quota, _ = describeQuota(answer.Quota)
			if free && !answer.Refused && d.Rule == "" {
				d.setQuota(d.tightest.Tighter(answer.Quota))
			}
			request++
		}
	}
}
