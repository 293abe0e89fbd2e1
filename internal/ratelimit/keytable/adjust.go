package keytable

import (
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// Adjust changes what keys have spent, as [Store.Adjust] does.
func (t *Table) Adjust(charges []Charge) { t.AdjustAt(time.Now(), charges) }

// AdjustAt is Adjust at the given time.
func (t *Table) AdjustAt(at time.Time, charges []Charge) {
	now := t.clock.At(at)
	for i := range charges {
		c := &charges[i]
		id, l := t.accountID(c.ID), c.Limit.latest()
		if c.Overflowed {
			id = t.overflowID(c.ID)
		}
		adjust := func(a *account) {
			a.catchUp()
			if a.decide(now, 0); c.Cost > 0 {
				a.charge(c.Cost)
			} else {
				a.credit(-c.Cost)
				t.resumeEviction(&t.shards[t.shardIndex(id)])
			}
		}
		if c.Cost < 0 {
			t.visit(id, adjust)
		} else if c.Cost > 0 && l.size() > 0 {
			t.update(now, id, l, nil, func(a *account, _ bool) { adjust(a) })
		}
	}
}

// credit gives back up to cost, the latest spent first. Call decide first, to move a forward.
func (a *account) credit(cost int) {
	switch l := a.detail.limit; {
	case l.spec.Algorithm.IsBucket():
		a.state.Refund(l.rate(), cost, cost)
	case l.spec.Algorithm == ratelimit.SlidingWindowAlgorithm:
		w := a.windowCounts(new(windowCounts))
		position, counts := w.of(l)
		l.sliding.Credit(position, counts, cost)
		a.setWindowCounts(w)
	default:
		a.state.Spent.Lo -= uint64(min(cost, a.count()))
	}
}

// Clear gives back all that the charges' keys have spent.
func (t *Table) Clear(charges []Charge) {
	reset := func(id ID) {
		t.visit(t.accountID(id), func(a *account) {
			a.open(a.detail.limit)
			t.resumeEviction(&t.shards[t.shardIndex(a.id)])
		})
	}
	for i := range charges {
		c := &charges[i]
		if reset(c.ID); c.Origin != nil {
			reset(ID{Counter: c.Origin.Counter, KeyHash: c.ID.KeyHash})
		}
	}
}
