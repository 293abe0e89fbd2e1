package quota

import (
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// Answer is what the rules say to a call.
type Answer struct {
	// Quota is the one that refused the call, or else the one with the least left.
	Quota
	Refused bool
	// Degrade says that the refused call should get a fallback.
	Degrade bool
}

// Quota is what one caller has left under one limit. The zero Quota stands for
// a call that no limit applies to.
type Quota struct {
	limit     *limit
	Remaining int
	// Reset is the time until all of the quota is back or, if it refused the call,
	// until the call would pass.
	Reset time.Duration
}

// Rule is the name of q's rule, and empty for the zero Quota.
func (q Quota) Rule() string {
	if q.limit == nil {
		return ""
	}
	return q.limit.rule.name
}

// Spec is what q's limit allows. It needs a Quota that is not zero.
func (q Quota) Spec() ratelimit.Spec { return q.limit.amount.Spec() }

// Tighter returns the quota with less left, or with as little for longer.
func (q Quota) Tighter(other Quota) Quota {
	if q.limit == nil || other.limit != nil && (other.Remaining < q.Remaining || other.Remaining == q.Remaining && other.Reset > q.Reset) {
		return other
	}
	return q
}

// refuses reports whether the item has no room for the call, and enforces that.
func (r *Reservation) refuses(it *item) bool {
	return !r.chargeOf(it).Result.OK && it.limit.onLimit != Shadow && (r.askedStore || r.recalled || !it.limit.rule.shared)
}

// refusal sums up the items that refuse a call.
type refusal struct {
	// by is the item with the longest wait, or nil if none refuses.
	by   *item
	wait time.Duration
	// unanimous says that all those items have the same OnLimit.
	unanimous bool
	onLimit   OnLimit
}

func (f refusal) asks(o OnLimit) bool { return f.by != nil && f.unanimous && f.onLimit == o }

// refusalBy takes queued as [Reservation.retryAfter] does.
func (r *Reservation) refusalBy(items []item, queued bool) refusal {
	f := refusal{unanimous: true}
	for i := range items {
		it := &items[i]
		if !r.refuses(it) {
			continue
		}
		f.unanimous = f.unanimous && (f.by == nil || f.onLimit == r.onLimit(it.limit))
		if wait := r.retryAfter(it, queued); f.by == nil || wait > f.wait {
			f.by, f.wait, f.onLimit = it, wait, r.onLimit(it.limit)
		}
	}
	return f
}

func (r *Reservation) refusedAnswer(f refusal, degradeAll bool) Answer {
	a := Answer{Refused: true, Degrade: f.asks(Degrade) || degradeAll}
	if f.by != nil {
		a.Quota = Quota{f.by.limit, r.chargeOf(f.by).Result.Remaining, f.wait}
	}
	return a
}

// AnswerFor is the answer to one of the call's Requests by itself. admitted says
// that the call went ahead, so that any charges made for it stand.
func (r *Reservation) AnswerFor(request int, admitted bool) (a Answer) {
	byRequest := func(it item, request int) int { return it.request - request }
	from, _ := slices.BinarySearchFunc(r.items, request, byRequest)
	to, _ := slices.BinarySearchFunc(r.items, request+1, byRequest)
	if f := r.refusalBy(r.items[from:to], false); f.by != nil {
		return r.refusedAnswer(f, false)
	}
	// In observe mode a call is admitted although a rule refused it, and then nothing is charged.
	charged := admitted && !slices.ContainsFunc(r.items, func(it item) bool { return r.refuses(&it) })
	for i := from; i < to; i++ {
		it := &r.items[i]
		if it.limit.onLimit == Shadow || it.limit.rule.shared && !r.askedStore {
			continue
		}
		c := *r.chargeOf(it)
		if !charged {
			c = r.uncharged(it)
		}
		a.Quota = a.Tighter(Quota{it.limit, c.Result.Remaining, c.Reset})
	}
	return a
}

// uncharged returns the true state of a quota that had room but was not charged.
// The item's own result is as if it had been.
func (r *Reservation) uncharged(it *item) keytable.Charge {
	c := [1]keytable.Charge{*r.chargeOf(it)}
	if it.limit.rule.shared || c[0].Overflowed {
		c[0].Result.Remaining = remainingBefore(&c[0])
		return c[0]
	}
	c[0].Cost, c[0].Margin = 0, 0
	r.engine.table.PeekAt(time.Now(), c[:])
	return c[0]
}

// remainingBefore is what was left before a charge that had room. A leaky bucket
// had room for one call, whatever its cost.
func remainingBefore(c *keytable.Charge) int {
	if c.Limit.Spec().Algorithm == ratelimit.LeakyBucketAlgorithm {
		return c.Result.Remaining + 1
	}
	if c.Result.Remaining == 0 {
		return c.Need() // at least: the margin may have gone into debt
	}
	return c.Result.Remaining + c.Cost
}
