package keytable

import (
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// account is what one key hash has spent in one counter. It is 40 bytes, because a Table holds
// millions.
type account struct {
	id uint64
	// detail is nil in a free cell.
	detail *detail
	// state is the level of a bucket or a fixed window. A sliding window keeps its packed counts
	// there, and a concurrency limit the cost in flight.
	state ratelimit.Level
}

// detail names the limit under which an account was last counted. Accounts share their limit's
// sharedDetail, except the few that need window or carryOver too.
type detail struct {
	limit     *Limit
	window    windowCounts
	carryOver carryOver
}

func (a *account) hasOwnDetail() bool { return a.detail != &a.detail.limit.sharedDetail }

func (a *account) ownDetail() *detail {
	if !a.hasOwnDetail() {
		a.detail = &detail{limit: a.detail.limit}
	}
	return a.detail
}

// open starts a afresh under l.
func (a *account) open(l *Limit) { a.state, a.detail = ratelimit.Level{}, &l.sharedDetail }

// copyInto returns a copy of a that can be changed, using room for its detail.
func (a *account) copyInto(room *detail) account {
	c := *a
	if a.hasOwnDetail() {
		*room = *a.detail
		c.detail = room
	}
	return c
}

func (a *account) count() int { return int(a.state.Spent.Lo) }

// decide moves a forward to now, and says what taking cost would give.
func (a *account) decide(now ratelimit.Instant, cost int) ratelimit.Result {
	switch l := a.detail.limit; l.spec.Algorithm {
	case ratelimit.TokenBucketAlgorithm:
		return l.token.Decide(&a.state, now, cost)
	case ratelimit.LeakyBucketAlgorithm:
		return l.leak.Decide(&a.state, now, cost)
	case ratelimit.SlidingWindowAlgorithm:
		return a.decideSliding(l, now, cost)
	case ratelimit.FixedWindowAlgorithm:
		return l.fixed.Decide(&a.state, now, cost)
	default:
		return ratelimit.DecideConcurrency(l.spec.Limit, a.count(), cost)
	}
}

// charge takes cost. Call decide first, to move a forward.
func (a *account) charge(cost int) {
	switch l := a.detail.limit; {
	case l.spec.Algorithm.IsBucket():
		a.state.Charge(l.rate(), cost)
	case l.spec.Algorithm == ratelimit.SlidingWindowAlgorithm:
		a.chargeSliding(l, cost)
	default:
		a.state.Spent.Lo += uint64(cost)
	}
}

func (a *account) refund(taken ratelimit.Instant, cost int) {
	switch l := a.detail.limit; l.spec.Algorithm {
	case ratelimit.TokenBucketAlgorithm, ratelimit.LeakyBucketAlgorithm:
		a.state.Refund(l.rate(), cost, cost)
	case ratelimit.SlidingWindowAlgorithm:
		a.refundSliding(l, taken, cost)
	case ratelimit.FixedWindowAlgorithm:
		l.fixed.Refund(&a.state, taken, cost)
	default:
		a.state.Spent = a.state.Spent.Sub(ratelimit.Wide(uint64(cost)))
	}
}

// untilUnused is the time until nothing is spent. Call decide first, to move a forward.
func (a *account) untilUnused(now ratelimit.Instant) time.Duration {
	due := now
	switch l := a.detail.limit; {
	case l.spec.Algorithm == ratelimit.ConcurrencyAlgorithm:
		return ratelimit.Unknown
	case l.spec.Algorithm == ratelimit.SlidingWindowAlgorithm:
		due = a.slidingEmptyAt(l)
	case l.spec.Algorithm == ratelimit.FixedWindowAlgorithm:
		if a.count() > 0 {
			due = a.state.At.Add(l.fixed.Length(&a.state))
		}
	case a.state.Spent != ratelimit.Uint128{}:
		due = a.state.FallsTo(l.rate(), ratelimit.Uint128{})
	}
	return ratelimit.RefusedUntil(max(due, now), now, 0).RetryAfter
}

// behind answers a call that must let others, of total cost ahead, pass first.
// It is an estimate for a sliding window, and for a fixed one if the costs differ.
func (a *account) behind(now ratelimit.Instant, ahead, cost int) ratelimit.Result {
	l := a.detail.limit
	r := a.decide(now, cost)
	if r.RetryAfter == ratelimit.Never {
		return r
	}
	periods := func(count int, each time.Duration) time.Duration {
		return time.Duration(ratelimit.Mul(uint64(count), uint64(each)).Div(1))
	}
	// Calls of one cost cannot use what is left over of a window.
	usable := func(room int) int {
		if ahead%cost == 0 {
			return room - room%cost
		}
		return room
	}
	var due ratelimit.Instant
	switch limit, period := l.spec.Limit, l.spec.Period; l.spec.Algorithm {
	case ratelimit.ConcurrencyAlgorithm:
		return ratelimit.Result{RetryAfter: ratelimit.Unknown}
	case ratelimit.FixedWindowAlgorithm:
		used := usable(limit) - usable(max(limit-a.count(), 0))
		if windows := (used + ahead + cost - 1) / usable(limit); windows > 0 {
			due = a.state.At.Add(l.fixed.Length(&a.state)).Add(periods(windows-1, period))
		}
	case ratelimit.SlidingWindowAlgorithm:
		limit = usable(limit)
		rounds := (ahead + cost - 1) / limit
		// A full window has room again when one call's worth has faded.
		round := period + period/time.Duration(l.sliding.Parts)/time.Duration(limit)
		due = now.Add(a.decide(now, ahead+cost-rounds*limit).RetryAfter).Add(periods(rounds, round))
	default:
		queued := *a
		queued.charge(ahead)
		due = now.Add(queued.decide(now, cost).RetryAfter)
	}
	return ratelimit.RefusedUntil(max(due, now+1), now, 0)
}
