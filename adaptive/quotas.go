package adaptive

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/limiters"
)

// applyRules charges a call to the rules that match it, after a wait if they ask for
// one. Whatever it returns, b holds the results.
func (l *Limiter) applyRules(ctx context.Context, b *bill, whole *Request, requests []Request, parent *parentCall, d *Decision) error {
	if b.mayWait {
		l.queues.lookAhead(b)
	}
	ok := b.take(ctx, time.Time{})
	if !ok && b.askedStore && !b.hurried && ctx.Err() != nil {
		return ctx.Err()
	}
	if !ok && b.mayWait && d.mode != Observe {
		var err error
		if ok, err = l.await(ctx, b, whole, requests, parent, d); err != nil {
			return err
		}
	}
	if ok {
		b.countPassage(d)
		return nil
	}
	b.countRefusal(d)
	l.noteRefusal(byRule, whole, d)
	if d.mode == Observe {
		d.overlook()
		return nil
	}
	return ErrLimited
}

func (b *bill) countPassage(d *Decision) {
	for i := range b.items {
		it := &b.items[i]
		c := b.chargeOf(it)
		if !c.Result.OK {
			b.count(it, shadowed)
			continue
		}
		b.count(it, passed)
		if it.clause.onLimit != Shadow {
			d.keepTighter(it.clause, c)
		}
	}
}

// keepTighter takes c for d's tightest rule if it leaves less, or as little for longer.
func (d *Decision) keepTighter(in *clause, c *limiters.Charge) {
	if d.tightest == nil || c.Result.Remaining < d.Remaining || c.Result.Remaining == d.Remaining && c.Reset > d.reset {
		d.tightest, d.Remaining, d.reset = in, c.Result.Remaining, c.Reset
	}
}

func (b *bill) countRefusal(d *Decision) {
	b.describeRefusal(d)
	for i := range b.items {
		switch it := &b.items[i]; {
		case !b.refuses(it):
		case d.Degrade:
			b.count(it, degraded)
		default:
			b.count(it, refused)
		}
	}
}

func (b *bill) describeRefusal(d *Decision) {
	allDegrade := true
	d.tightest = nil
	for i := range b.items {
		it := &b.items[i]
		if !b.refuses(it) {
			continue
		}
		allDegrade = allDegrade && it.clause.onLimit == Degrade
		if wait := b.retryAfter(it); d.tightest == nil || wait > d.RetryAfter {
			d.tightest, d.Rule, d.RetryAfter, d.reset = it.clause, it.clause.rule.name, wait, wait
			d.Remaining = b.chargeOf(it).Result.Remaining
		}
	}
	d.Degrade = allDegrade || d.mode == Lenient
	d.prefersDegrade = d.Degrade
}

// refund follows a refusal by a later layer.
func (b *bill) refund(d *Decision) {
	for i := range b.items {
		if it := &b.items[i]; it.clause == d.tightest && b.chargeOf(it).Made {
			d.Remaining += b.chargeOf(it).Cost
			break
		}
	}
	b.giveBack(false)
}
