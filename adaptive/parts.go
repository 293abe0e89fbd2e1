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
	requests := c.appendRequests(buffer[:0], charged, parts, true)

	if len(requests) > 0 {
		free, answer := l.quotas.Begin(), d
		defer free.Release()
		if err = l.reserve(ctx, c, free, &whole, requests, parent, &answer, quota.Options{DeadlineFallback: true, DryRun: true}); err != nil {
			d = answer
		}
		// After the charges, so that a quota that both draw on shows what they took.
		defer d.fillParts(parts, true, free, false)
	}

	requests = c.appendRequests(requests[:0], charged, parts, false)
	if err == nil {
		err = l.reserveAndEnter(ctx, c, charged, &whole, requests, parent, &d, o)
	} else {
		charged.Peek(&c.rules, &quota.Call{Requests: requests, Inherits: parent.metRule})
	}
	d.fillParts(parts, false, charged, err == nil)
	return d, err
}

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
	}
	return whole.validate()
}

// appendRequests appends the requests of the free parts, or of the others.
func (c *config) appendRequests(requests []quota.Request, reservation *quota.Reservation, parts []Part, free bool) []quota.Request {
	for i := range parts {
		if r := parts[i].Request; parts[i].Free == free {
			c.classify(&r, new(Decision))
			reservation.Resolve(&c.rules, (*quota.Request)(&r))
			requests = append(requests, quota.Request(r))
		}
	}
	return requests
}

// fillParts sets the results of the free parts, or of the others, from their reservation.
func (d *Decision) fillParts(parts []Part, free bool, reservation *quota.Reservation, charged bool) {
	request := 0
	for i := range parts {
		if p := &parts[i]; p.Free == free {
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
