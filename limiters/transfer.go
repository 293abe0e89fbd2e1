package limiters

import (
	"math"
	"time"
)

// This file moves an account from one quota to another, with what it has spent.

// debt is what a key has spent beyond what its bucket can hold. It holds back no
// call, but counts again if the key comes under a larger limit before it lapses.
type debt struct {
	cost int
	// until is when the quota that it was spent from would have had it all back.
	until instant
}

func (a *account) owes(now instant) int {
	if now >= a.terms.debt.until {
		return 0
	}
	return a.terms.debt.cost
}

// delay is how long until a bucket has room for both d and cost, or else d lapses.
func (d debt) delay(bucket *tokenRule, l level, now instant, cost int) time.Duration {
	if d.cost <= 0 {
		return 0
	}
	return min(bucket.decide(&l, now, cost+d.cost).RetryAfter, time.Duration(d.until-now))
}

func (a *account) setAside(now instant, cost int, lasts time.Duration) {
	if cost > 0 {
		d := debt{a.owes(now) + cost, max(a.terms.debt.until, now.add(lasts))}
		a.ownTerms().debt = d
	}
}

// Replace puts a new quota in the place of an old one from now on, for every
// key and for charges that still name the old one. What was spent stays spent,
// though a smaller token bucket keeps the tokens that fit in it. Replace a
// quota once, and with one that has never been replaced.
func (t *Table) Replace(old, by *Quota) {
	// Under a quota that blocks, accounts would never be restored.
	if old != by && by.size() > 0 {
		old.replacement.CompareAndSwap(nil, &replacement{by: by, at: t.clock.now()})
		if bothTokenBuckets(old, by) && old.spec.Burst > by.spec.Burst {
			by.lowered.Store(new(time.Now()))
		}
	}
}

// catchUp applies the replacements of a's quota, each as of its own time.
func (a *account) catchUp() {
	for {
		r := a.terms.quota.replacement.Load()
		if r == nil {
			return
		}
		// A smaller bucket keeps the tokens that fit, as with SetRate.
		if old := a.terms.quota; bothTokenBuckets(old, r.by) && old.spec.Burst > r.by.spec.Burst {
			cut := old.spec.Burst - r.by.spec.Burst
			spent := a.spent(r.at)
			a.setAside(r.at, min(spent, cut), a.untilUnused(r.at))
			a.level.spent = a.level.spent.sub(old.token.grains(cut))
		}
		a.moveTo(r.by, r.at)
	}
}

func bothTokenBuckets(q, other *Quota) bool {
	return q.spec.Algorithm == TokenBucketAlgorithm && other.spec.Algorithm == TokenBucketAlgorithm
}

// enter brings a under q for a call of the given cost, or refuses the call.
//
// What a key spent from a fast bucket could take a slow one days to restore. So
// the key stays with the fast one until it has room in the slow one.
func (a *account) enter(q *Quota, now instant, cost int) (refusal Result, entered bool) {
	a.catchUp()
	from := a.terms.quota
	if from == q {
		return Result{}, true
	}
	if bothTokenBuckets(from, q) && from.rate().fasterThan(q.rate()) {
		meanwhile := tokenRule{rate: from.rate(), burst: q.spec.Burst, capacity: from.token.grains(q.spec.Burst)}
		if r := meanwhile.decide(&a.level, now, cost); !r.OK {
			due := debt{min(a.owes(now), q.size()-from.size()), a.terms.debt.until}
			r.RetryAfter = max(r.RetryAfter, due.delay(&meanwhile, a.level, now, cost))
			return r, false
		}
	}
	a.moveTo(q, now)
	return Result{}, true
}

func (a *account) moveTo(q *Quota, now instant) {
	from := a.terms.quota
	a.decide(now, 0)
	switch algorithm := q.spec.Algorithm; {
	case algorithm != from.spec.Algorithm, algorithm.IsWindow() && q.spec.Period != from.spec.Period:
		a.recount(q, now)
		return
	case algorithm.IsBucket():
		a.level.convert(from.rate(), q.rate())
		if due := min(a.owes(now), q.size()-from.size()); due > 0 {
			a.terms.debt.cost -= due
			a.level.charge(q.rate(), due)
		}
	}
	if a.hasOwnTerms() {
		a.terms.quota = q
	} else {
		a.terms = &q.common
	}
}

// recount moves a to a quota that counts in another way. Each cost is charged as
// of the latest time at which it can have been spent.
func (a *account) recount(q *Quota, now instant) {
	old, from := *a, a.terms.quota
	a.open(q)
	if from.spec.Algorithm == SlidingWindowAlgorithm && q.spec.Algorithm.IsWindow() {
		position, counts := old.tally(new(tally)).of(from)
		for i, cost := range counts {
			if cost > 0 {
				a.decide(min(from.sliding.end(position.index+uint64(i)-from.sliding.parts)-1, now), 0)
				a.charge(cost)
			}
		}
		a.decide(now, 0)
		return
	}
	spent := old.spent(now) + old.owes(now)
	if a.decide(now, 0); q.spec.Algorithm.IsBucket() {
		a.setAside(now, spent-q.size(), max(old.untilUnused(now), time.Duration(old.terms.debt.until-now)))
		spent = min(spent, q.size())
	}
	a.charge(spent)
}

// spent moves a forward to now, and may be more than its quota holds.
func (a *account) spent(now instant) int {
	a.decide(now, 0)
	switch q := a.terms.quota; {
	case q.spec.Algorithm.IsBucket():
		return int(a.level.spent.divUp(q.rate().perToken))
	case q.spec.Algorithm == SlidingWindowAlgorithm:
		boundless := q.sliding
		boundless.limit = math.MaxInt
		position, counts := a.tally(new(tally)).of(q)
		return math.MaxInt - boundless.decide(position, counts, now, 0).Remaining
	}
	return a.count()
}

// Origin names an older quota that has counted the same calls as a new one. A
// holder who is new to the one starts with what the other still holds.
type Origin struct {
	// Family is that of the older quota's [ID].
	Family uint64
	// Since is when the new quota began, and Until when nothing older counts in it.
	Since, Until time.Time
}

// inherit gives c's holder an account from c's Origin, unless it has one. The
// account is kept even if the call is refused, since the older one may lapse first.
func (t *Table) inherit(now instant, c *Charge, call []Charge, commit bool) {
	q := c.Quota.latest()
	if now >= t.clock.at(c.Origin.Until) || q.size() == 0 || t.holds(c.Receipt.Token, nil) {
		return
	}
	var heir account
	older := t.accountID(ID{Family: c.Origin.Family, Holder: c.ID.Holder})
	if !t.holds(older, func(a *account) { heir = a.copyInto(new(terms)) }) {
		return
	}
	heir.catchUp()
	heir.moveTo(q, t.clock.at(c.Origin.Since))
	if !commit {
		c.heir = new(heir)
	} else if heir.spent(now) > 0 {
		var room [16]uint64
		t.update(now, c.Receipt.Token, q, spare(call, room[:0]), func(a *account, isNew bool) {
			if isNew {
				a.terms, a.level = heir.terms, heir.level
			}
		})
	}
}
