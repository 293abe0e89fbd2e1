package limiters

import "time"

// Usage is what one key has spent of a [Quota], as a [Store] reads it from its server.
type Usage struct {
	// At is when it was counted or, for a fixed window, when that began.
	At time.Time
	// Counts[0] is the cost spent or in flight. A sliding window has a count
	// for each sub-window, from the one that is sliding out to the current one.
	Counts [QuotaSubWindows + 1]int
	// A bucket has also spent Part/Parts of one more token.
	Part, Parts int
	// Owed is a cost that a token bucket takes on as soon as it has room for the
	// call, unless that is after OwedUntil. It only puts off a refused call's retry.
	Owed      int
	OwedUntil time.Time
}

// Answer sets c's Result and Reset as [Table.PeekAt] would for a key that has
// spent u of q. It ignores c's own Quota.
func (q *Quota) Answer(now time.Time, u *Usage, c *Charge) {
	a, at := account{terms: &terms{quota: q}}, instant(now.UnixNano())
	a.restore(u)
	c.Result = a.answerAsIs(at, c)
	if !c.Result.OK && u.Owed > 0 {
		due := debt{u.Owed, instant(u.OwedUntil.UnixNano())}
		c.Result.RetryAfter = max(c.Result.RetryAfter, due.delay(&q.token, a.level, at, c.Cost))
	}
	c.Reset = a.untilUnused(at)
}

// RestoreAt sets what a key has spent of q. It does nothing if the key is new
// and the table is full of keys that it may not drop.
func (t *Table) RestoreAt(now time.Time, id ID, q *Quota, u *Usage) {
	t.update(t.clock.at(now), t.accountID(id), q, nil, func(a *account, _ bool) {
		if a.terms.quota != q {
			a.open(q)
		}
		a.restore(u)
	})
}

func (a *account) restore(u *Usage) {
	at := instant(u.At.UnixNano())
	switch q := a.terms.quota; {
	case q.spec.Algorithm.IsBucket():
		r := q.rate()
		part := mul(uint64(u.Part), r.perToken).divUp(uint64(max(u.Parts, 1)))
		a.level = level{r.grains(u.Counts[0]).add(wide(uint64(part))), at}
	case q.spec.Algorithm == SlidingWindowAlgorithm:
		t := a.tally(new(tally))
		*t = tally{slidingPosition{at: at, index: q.sliding.indexOf(at)}, u.Counts}
		for _, n := range u.Counts[1:] {
			t.inside += n
		}
		a.setTally(t)
	default:
		a.level = level{wide(uint64(u.Counts[0])), at}
	}
}
