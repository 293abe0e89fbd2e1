package adaptive

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// applyRules charges a call to the rules that match it, after a wait if they ask for
// one. Whatever it returns, b holds the results.
func (l *Limiter) applyRules(ctx context.Context, b *bill, whole *Request, requests []Request, parent *parentCall, d *Decision, way route) error {
	l.queues.lookAhead(b)
	ok := b.take(ctx, time.Time{}, way)
	if !ok && b.mayWait && d.mode != Observe && (way.hurried || ctx.Err() == nil) {
		var err error
		if ok, err = l.await(ctx, b, whole, requests, parent, d, way); err != nil {
			return err
		}
	}
	if ok {
		b.countPassage(d)
		return nil
	}
	// The store refuses a call that ends while it is being asked.
	if (b.askedStore || b.mayWait) && !way.hurried && ctx.Err() != nil {
		return ctx.Err()
	}
	// A shared rule may keep the call away for longer than the local one that refused it.
	if b.recalled = !b.askedStore && len(b.shared) > 0; b.recalled {
		l.settings.store.Recall(b.shared)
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
			d.keepTighter(it.clause, c.Result.Remaining, c.Reset)
		}
	}
}

// keepTighter takes a clause for d's tightest if it leaves less, or as little for longer.
func (d *Decision) keepTighter(in *clause, remaining int, reset time.Duration) {
	if d.tightest == nil || remaining < d.Remaining || remaining == d.Remaining && reset > d.reset {
		d.tightest, d.Remaining, d.reset = in, remaining, reset
	}
}

func (b *bill) countRefusal(d *Decision) {
	b.describeRefusal(d, b.wholeRefusal())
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

func (b *bill) describeRefusal(d *Decision, r refusal) {
	if r.by != nil {
		d.tightest, d.Rule, d.Remaining = r.by.clause, r.by.clause.rule.name, b.chargeOf(r.by).Result.Remaining
	}
	d.RetryAfter, d.reset = r.wait, r.wait
	d.Degrade = r.asks(Degrade) || d.mode == Lenient
	d.prefersDegrade = d.Degrade
}

// refund follows a refusal by a later layer.
func (b *bill) refund(d *Decision) {
	for i := range b.items {
		it := &b.items[i]
		if c := b.chargeOf(it); it.clause == d.tightest && (c.Made || c.DryRun && c.Result.OK) {
			d.Remaining = remainingBefore(c)
			break
		}
	}
	b.giveBack(false)
}

// remainingBefore is what a charge that had room found. A leaky bucket had one
// turn, whatever the cost.
func remainingBefore(c *keytable.Charge) int {
	if c.Limit.Spec().Algorithm == LeakyBucket {
		return c.Result.Remaining + 1
	}
	return c.Result.Remaining + c.Cost
}
