package keytable

import (
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// This file moves an account from one quota to another, with what it has spent.

// debt is what a key has spent beyond what its bucket can hold. It holds back no
// call, but counts again if the key comes under a larger limit before it lapses.
type carryOver struct {
	cost int
	// until is when the quota that it was spent from would have had it all back.
	until ratelimit.Instant
}

func (a *account) carried(now ratelimit.Instant) int {
	if now >= a.detail.carryOver.until {
		return 0
	}
	return a.detail.carryOver.cost
}

// delay is how long until a bucket has room for both d and cost, or else d lapses.
func (d carryOver) delay(bucket *ratelimit.TokenBucket, l ratelimit.Level, now ratelimit.Instant, cost int) time.Duration {
	if d.cost <= 0 {
		return 0
	}
	return min(bucket.Decide(&l, now, cost+d.cost).RetryAfter, time.Duration(d.until-now))
}

func (a *account) carry(now ratelimit.Instant, cost int, lasts time.Duration) {
	if cost > 0 {
		d := carryOver{a.carried(now) + cost, max(a.detail.carryOver.until, now.Add(lasts))}
		a.ownDetail().carryOver = d
	}
}

// Replace puts a new quota in the place of an old one from now on, for every
// key and for charges that still name the old one. What was spent stays spent,
// though a smaller token bucket keeps the tokens that fit in it. Replace a
// quota once, and with one that has never been replaced.
func (t *Table) Replace(old, by *Limit) {
	// Under a quota that blocks, accounts would never be restored.
	if old != by && by.size() > 0 {
		old.replacement.CompareAndSwap(nil, &replacement{by: by, at: t.clock.Now()})
		if bothTokenBuckets(old, by) && old.spec.Burst > by.spec.Burst {
			by.lowered.Store(new(time.Now()))
		}
	}
}

// catchUp applies the replacements of a's quota, each as of its own time.
func (a *account) catchUp() {
	for {
		r := a.detail.limit.replacement.Load()
		if r == nil {
			return
		}
		// A smaller bucket keeps the tokens that fit, as with SetRate.
		if old := a.detail.limit; bothTokenBuckets(old, r.by) && old.spec.Burst > r.by.spec.Burst {
			cut := old.spec.Burst - r.by.spec.Burst
			spent := a.spent(r.at)
			a.carry(r.at, min(spent, cut), a.untilUnused(r.at))
			a.state.Spent = a.state.Spent.Sub(old.token.Units(cut))
		}
		a.moveTo(r.by, r.at)
	}
}

func bothTokenBuckets(q, other *Limit) bool {
	return q.spec.Algorithm == ratelimit.TokenBucketAlgorithm && other.spec.Algorithm == ratelimit.TokenBucketAlgorithm
}

// enter brings a under q for a call of the given cost, or refuses the call.
//
// What a key spent from a fast bucket could take a slow one days to restore. So
// the key stays with the fast one until it has room in the slow one.
func (a *account) enter(q *Limit, now ratelimit.Instant, cost int) (refusal ratelimit.Result, entered bool) {
	a.catchUp()
	from := a.detail.limit
	if from == q {
		return ratelimit.Result{}, true
	}
	if bothTokenBuckets(from, q) && from.rate().FasterThan(q.rate()) {
		meanwhile := ratelimit.TokenBucket{Rate: from.rate(), Burst: q.spec.Burst, Capacity: from.token.Units(q.spec.Burst)}
		if r := meanwhile.Decide(&a.state, now, cost); !r.OK {
			due := carryOver{min(a.carried(now), q.size()-from.size()), a.detail.carryOver.until}
			r.RetryAfter = max(r.RetryAfter, due.delay(&meanwhile, a.state, now, cost))
			return r, false
		}
	}
	a.moveTo(q, now)
	return ratelimit.Result{}, true
}

func (a *account) moveTo(q *Limit, now ratelimit.Instant) {
	from := a.detail.limit
	a.decide(now, 0)
	switch algorithm := q.spec.Algorithm; {
	case algorithm != from.spec.Algorithm, algorithm.IsWindow() && q.spec.Period != from.spec.Period:
		a.recount(q, now)
		return
	case algorithm.IsBucket():
		a.state.Convert(from.rate(), q.rate())
		if due := min(a.carried(now), q.size()-from.size()); due > 0 {
			a.detail.carryOver.cost -= due
			a.state.Charge(q.rate(), due)
		}
	}
	if a.hasOwnDetail() {
		a.detail.limit = q
	} else {
		a.detail = &q.sharedDetail
	}
}

// recount moves a to a quota that counts in another way. Each cost is charged as
// of the latest time at which it can have been spent.
func (a *account) recount(q *Limit, now ratelimit.Instant) {
	old, from := *a, a.detail.limit
	a.open(q)
	if from.spec.Algorithm == ratelimit.SlidingWindowAlgorithm && q.spec.Algorithm.IsWindow() {
		position, counts := old.windowCounts(new(windowCounts)).of(from)
		for i, cost := range counts {
			if cost > 0 {
				a.decide(min(from.sliding.End(position.Index+uint64(i)-from.sliding.Parts)-1, now), 0)
				a.charge(cost)
			}
		}
		a.decide(now, 0)
		return
	}
	spent := old.spent(now) + old.carried(now)
	if a.decide(now, 0); q.spec.Algorithm.IsBucket() {
		a.carry(now, spent-q.size(), max(old.untilUnused(now), time.Duration(old.detail.carryOver.until-now)))
		spent = min(spent, q.size())
	}
	a.charge(spent)
}

// spent moves a forward to now, and may be more than its quota holds.
func (a *account) spent(now ratelimit.Instant) int {
	a.decide(now, 0)
	switch q := a.detail.limit; {
	case q.spec.Algorithm.IsBucket():
		return int(a.state.Spent.DivUp(q.rate().PerToken))
	case q.spec.Algorithm == ratelimit.SlidingWindowAlgorithm:
		boundless := q.sliding
		boundless.Limit = math.MaxInt
		position, counts := a.windowCounts(new(windowCounts)).of(q)
		return math.MaxInt - boundless.Decide(position, counts, now, 0).Remaining
	}
	return a.count()
}

// Origin names an older quota that has counted the same calls as a new one. A
// holder who is new to the one starts with what the other still holds.
type Origin struct {
	// Family is that of the older quota's [ID].
	Counter uint64
	// Since is when the new quota began, and Until when nothing older counts in it.
	Since, Until time.Time
}

// inherit gives c's holder an account from c's Origin, unless it has one. The
// account is kept even if the call is refused, since the older one may lapse first.
func (t *Table) inherit(now ratelimit.Instant, c *Charge, call []Charge, commit bool) {
	q := c.Limit.latest()
	if now >= t.clock.At(c.Origin.Until) || q.size() == 0 || t.visit(c.Receipt.Token, nil) {
		return
	}
	var inherited account
	older := t.accountID(ID{Counter: c.Origin.Counter, KeyHash: c.ID.KeyHash})
	if !t.visit(older, func(a *account) { inherited = a.copyInto(new(detail)) }) {
		return
	}
	inherited.catchUp()
	inherited.moveTo(q, t.clock.At(c.Origin.Since))
	if !commit {
		c.inherited = new(inherited)
	} else if inherited.spent(now) > 0 {
		var room [16]uint64
		t.update(now, c.Receipt.Token, q, accountIDsOf(call, room[:0]), func(a *account, isNew bool) {
			if isNew {
				a.detail, a.state = inherited.detail, inherited.state
			}
		})
	}
}
