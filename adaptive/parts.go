package adaptive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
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
	if l.classify(c, &whole, &d); d.entry.exempt {
		return d, nil
	}
	parent := l.parentIn(ctx)
	way, charged := route{unwatched: true, hurried: true}, l.newBill()
	defer l.bills.Put(charged)
	var room [usualParts]Request
	requests := room[:0]

	if slices.ContainsFunc(parts, func(p Part) bool { return p.Free }) {
		free, answer := l.newBill(), d
		defer l.bills.Put(free)
		requests = l.appendRequests(requests, c, parts, true)
		free.draw(c, requests, parent)
		err = l.applyRules(ctx, free, &whole, requests, parent, &answer, route{hurried: true, onlyLooks: true})
		err = free.endWait(err, &whole, &answer)
		if err != nil {
			d = answer
		}
		// After the charges, so that a quota that both draw on shows what they took.
		defer free.report(parts, true, false, &d)
	}

	requests = l.appendRequests(requests[:0], c, parts, false)
	if err == nil {
		err = charged.endWait(l.chargeAndEnter(ctx, c, charged, &whole, requests, parent, &d, way), &whole, &d)
	} else {
		charged.draw(c, requests, parent)
		charged.lookLocally()
	}
	charged.report(parts, false, err == nil && charged.refusal(charged.items, false).by == nil, &d)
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
func (l *Limiter) appendRequests(requests []Request, c *config, parts []Part, free bool) []Request {
	var unused Decision
	for i := range parts {
		if parts[i].Free == free {
			requests = append(requests, parts[i].Request)
			l.classify(c, &requests[len(requests)-1], &unused)
		}
	}
	return requests
}

// endWait turns a wait that reached the deadline into the rule's refusal.
func (b *bill) endWait(err error, whole *Request, d *Decision) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	b.countRefusal(d)
	b.limiter.noteRefusal(byRule, whole, d)
	return ErrLimited
}

// report gives b's results to the parts that it was drawn for: the free ones, or
// the others. made says that its charges stand.
func (b *bill) report(parts []Part, free, made bool, d *Decision) {
	items, request := b.items, 0
	for i := range parts {
		if parts[i].Free != free {
			continue
		}
		count := 0
		for count < len(items) && items[count].request == request {
			count++
		}
		var part Decision
		r := b.refusal(items[:count], false)
		if r.by != nil {
			b.describeRefusal(&part, r)
		} else {
			b.findTightest(items[:count], made, &part)
			if free && d.Rule == "" && part.tightest != nil {
				d.keepTighter(part.tightest, part.Remaining, part.reset)
			}
		}
		parts[i].Limited = r.by != nil && d.mode != Observe
		parts[i].Quota, _ = part.Quota()
		items, request = items[count:], request+1
	}
}

func (b *bill) findTightest(items []item, made bool, d *Decision) {
	for i := range items {
		it := &items[i]
		if it.clause.onLimit == Shadow || it.clause.rule.shared && !b.askedStore {
			continue
		}
		c := *b.chargeOf(it)
		if !made {
			c = b.uncharged(it)
		}
		d.keepTighter(it.clause, c.Result.Remaining, c.Reset)
	}
}

// uncharged returns the state of a quota that had room but was not charged. The
// item's own result is as if it had been.
func (b *bill) uncharged(it *item) keytable.Charge {
	c := [1]keytable.Charge{*b.chargeOf(it)}
	if it.clause.rule.shared || c[0].Overflowed {
		c[0].Result.Remaining = remainingBefore(&c[0])
		return c[0]
	}
	c[0].Cost = 0
	b.limiter.keys.PeekAt(time.Now(), c[:])
	return c[0]
}
