package keytable

import (
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// This file moves an account from one limit to another, with what it has spent.

// carryOver is what a key has spent beyond what its bucket can hold. It holds back no call,
// but counts again if the key comes under a larger limit before it expires.
type carryOver struct {
	cost int
	// until is when the limit that it was spent from would have had it all back.
	until ratelimit.Instant
}

func (a *account) carried(now ratelimit.Instant) int {
	if now >= a.detail.carryOver.until {
		return 0
	}
	return a.detail.carryOver.cost
}

// delay is how long until a bucket has room for both c and cost, or else c expires.
func (c carryOver) delay(bucket *ratelimit.TokenBucket, level ratelimit.Level, now ratelimit.Instant, cost int) time.Duration {
	if c.cost <= 0 {
		return 0
	}
	return min(bucket.Decide(&level, now, cost+c.cost).RetryAfter, time.Duration(c.until-now))
}

func (a *account) carry(now ratelimit.Instant, cost int, lasts time.Duration) {
	if cost > 0 {
		c := carryOver{a.carried(now) + cost, max(a.detail.carryOver.until, now.Add(lasts))}
		a.ownDetail().carryOver = c
	}
}

// Replace puts a new limit in force from now on, for every key and for charges that still name
// the old one. What was spent stays spent, though a smaller token bucket keeps the tokens that
// fit in it. Replace a limit once, and with one that has never been replaced.
func (t *Table) Replace(old, by *Limit) {
	// Under a limit that blocks, accounts would never refill.
	if old != by && by.size() > 0 {
		old.replacement.CompareAndSwap(nil, &replacement{by: by, at: t.clock.Now()})
		if bothTokenBuckets(old, by) && old.spec.Burst > by.spec.Burst {
			by.lowered.Store(new(time.Now()))
		}
	}
}

// catchUp applies the replacements of a's limit, each as of its own time.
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

func bothTokenBuckets(l, other *Limit) bool {
	return l.spec.Algorithm == ratelimit.TokenBucketAlgorithm && other.spec.Algorithm == ratelimit.TokenBucketAlgorithm
}

// enter brings a under l for a call of the given cost, or refuses the call.
//
// What a key spent from a fast bucket could take a slow one days to restore. So
// the key stays with the fast one until it has room in the slow one.
func (a *account) enter(l *Limit, now ratelimit.Instant, cost int) (refusal ratelimit.Result, entered bool) {
	a.catchUp()
	from := a.detail.limit
	if from == l {
		return ratelimit.Result{}, true
	}
	if bothTokenBuckets(from, l) && from.rate().FasterThan(l.rate()) {
		meanwhile := ratelimit.TokenBucket{Rate: from.rate(), Burst: l.spec.Burst, Capacity: from.token.Units(l.spec.Burst)}
		if r := meanwhile.Decide(&a.state, now, cost); !r.OK {
			due := carryOver{min(a.carried(now), l.size()-from.size()), a.detail.carryOver.until}
			r.RetryAfter = max(r.RetryAfter, due.delay(&meanwhile, a.state, now, cost))
			return r, false
		}
	}
	a.moveTo(l, now)
	return ratelimit.Result{}, true
}

func (a *account) moveTo(l *Limit, now ratelimit.Instant) {
	from := a.detail.limit
	a.decide(now, 0)
	switch algorithm := l.spec.Algorithm; {
	case algorithm != from.spec.Algorithm, algorithm.IsWindow() && l.spec.Period != from.spec.Period, l.spec.Calendar != from.spec.Calendar:
		a.recount(l, now)
		return
	case algorithm.IsBucket():
		a.state.Convert(from.rate(), l.rate())
		if due := min(a.carried(now), l.size()-from.size()); due > 0 {
			a.detail.carryOver.cost -= due
			a.state.Charge(l.rate(), due)
		}
	}
	if a.hasOwnDetail() {
		a.detail.limit = l
	} else {
		a.detail = &l.sharedDetail
	}
}

// recount moves a to a limit that counts in another way. Each cost is charged as
// of the latest time at which it can have been spent.
func (a *account) recount(l *Limit, now ratelimit.Instant) {
	old, from := *a, a.detail.limit
	a.open(l)
	if from.spec.Algorithm == ratelimit.SlidingWindowAlgorithm && l.spec.Algorithm.IsWindow() {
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
	if a.decide(now, 0); l.spec.Algorithm.IsBucket() {
		a.carry(now, spent-l.size(), max(old.untilUnused(now), time.Duration(old.detail.carryOver.until-now)))
		spent = min(spent, l.size())
	}
	a.charge(spent)
}

// spent moves a forward to now and returns what it has spent, which may be more than its limit
// allows.
func (a *account) spent(now ratelimit.Instant) int {
	a.decide(now, 0)
	switch l := a.detail.limit; {
	case l.spec.Algorithm.IsBucket():
		return int(a.state.Spent.DivUp(l.rate().PerToken))
	case l.spec.Algorithm == ratelimit.SlidingWindowAlgorithm:
		boundless := l.sliding
		boundless.Limit = math.MaxInt
		position, counts := a.windowCounts(new(windowCounts)).of(l)
		return math.MaxInt - boundless.Decide(position, counts, now, 0).Remaining
	}
	return a.count()
}

// Origin names an older counter that has counted the same calls as a new one. A key that is
// new to the one starts with what the other still holds.
type Origin struct {
	// Counter is the older counter's id.
	Counter uint64
	// Since is when the new counter began, and Until when nothing older counts in it.
	Since, Until time.Time
}

// inherit gives c's key an account from c's Origin, unless it has one. The
// account is kept even if the call is refused, since the older one may expire first.
func (t *Table) inherit(now ratelimit.Instant, c *Charge, call []Charge, commit bool) {
	l := c.Limit.latest()
	if now >= t.clock.At(c.Origin.Until) || l.size() == 0 || t.visit(c.Receipt.Token, nil) {
		return
	}
	var inherited account
	older := t.accountID(ID{Counter: c.Origin.Counter, KeyHash: c.ID.KeyHash})
	if !t.visit(older, func(a *account) { inherited = a.copyInto(new(detail)) }) {
		return
	}
	inherited.catchUp()
	inherited.moveTo(l, t.clock.At(c.Origin.Since))
	if !commit {
		c.inherited = new(inherited)
	} else if inherited.spent(now) > 0 {
		var room [16]uint64
		t.update(now, c.Receipt.Token, l, accountIDsOf(call, room[:0]), func(a *account, isNew bool) {
			if isNew {
				a.detail, a.state = inherited.detail, inherited.state
			}
		})
	}
}
