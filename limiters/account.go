package limiters

import "time"

// account is what one key has spent of one quota. It is 40 bytes, because a
// Table holds millions.
type account struct {
	id uint64
	// terms is nil in a free slot.
	terms *terms
	// level is a bucket's. A fixed window keeps its start and its count there, a
	// sliding window its tally, and a concurrency limit the cost in flight.
	level level
}

// terms names the quota under which an account was last counted. Accounts share
// their quota's, but for the few that have more to keep than fits in a level.
type terms struct {
	quota *Quota
	tally tally
	debt  debt
}

func (a *account) hasOwnTerms() bool { return a.terms != &a.terms.quota.common }

func (a *account) ownTerms() *terms {
	if !a.hasOwnTerms() {
		a.terms = &terms{quota: a.terms.quota}
	}
	return a.terms
}

// open starts a afresh under q.
func (a *account) open(q *Quota) { a.level, a.terms = level{}, &q.common }

// copyInto returns a copy of a that can be changed, using room for its terms.
func (a *account) copyInto(room *terms) account {
	c := *a
	if a.hasOwnTerms() {
		*room = *a.terms
		c.terms = room
	}
	return c
}

func (a *account) count() int { return int(a.level.spent.lo) }

func (a *account) fixedCount() fixedCount { return fixedCount{start: a.level.at, used: a.count()} }

func (a *account) setFixedCount(c fixedCount) { a.level = level{wide(uint64(c.used)), c.start} }

// decide moves a forward to now, and says what taking cost would give.
func (a *account) decide(now instant, cost int) Result {
	switch q := a.terms.quota; q.spec.Algorithm {
	case TokenBucketAlgorithm:
		return q.token.decide(&a.level, now, cost)
	case LeakyBucketAlgorithm:
		return q.leak.decide(&a.level, now, cost)
	case SlidingWindowAlgorithm:
		return a.decideSliding(q, now, cost)
	case FixedWindowAlgorithm:
		c := a.fixedCount()
		r := q.fixed.decide(&c, now, cost)
		a.setFixedCount(c)
		return r
	default:
		slots := slotMeter{limit: q.spec.Limit, inFlight: a.count()}
		return slots.decide(now, cost)
	}
}

// charge follows decide.
func (a *account) charge(cost int) {
	switch q := a.terms.quota; {
	case q.spec.Algorithm.IsBucket():
		a.level.charge(q.rate(), cost)
	case q.spec.Algorithm == SlidingWindowAlgorithm:
		a.chargeSliding(q, cost)
	default:
		a.level.spent.lo += uint64(cost)
	}
}

func (a *account) refund(taken instant, cost int) {
	switch q := a.terms.quota; q.spec.Algorithm {
	case TokenBucketAlgorithm, LeakyBucketAlgorithm:
		a.level.refund(q.rate(), cost, cost)
	case SlidingWindowAlgorithm:
		a.refundSliding(q, taken, cost)
	case FixedWindowAlgorithm:
		c := a.fixedCount()
		q.fixed.refund(&c, taken, cost)
		a.setFixedCount(c)
	default:
		a.level.spent = a.level.spent.sub(wide(uint64(cost)))
	}
}

// untilUnused follows decide, and is the time until nothing is spent.
func (a *account) untilUnused(now instant) time.Duration {
	due := now
	switch q := a.terms.quota; {
	case q.spec.Algorithm == ConcurrencyAlgorithm:
		return Unknown
	case q.spec.Algorithm == SlidingWindowAlgorithm:
		due = a.slidingEmptyAt(q)
	case a.level.spent == uint128{}:
	case q.spec.Algorithm == FixedWindowAlgorithm:
		due = a.level.at.add(q.spec.Period)
	default:
		due = a.level.fallsTo(q.rate(), uint128{})
	}
	return refusedUntil(max(due, now), now, 0).RetryAfter
}

// behind answers a call that must let others, of total cost ahead, pass first.
// It is an estimate for a sliding window, and for a fixed one if the costs differ.
func (a *account) behind(now instant, ahead, cost int) Result {
	q := a.terms.quota
	r := a.decide(now, cost)
	if r.RetryAfter == Never {
		return r
	}
	periods := func(count int, each time.Duration) time.Duration {
		return time.Duration(mul(uint64(count), uint64(each)).div(1))
	}
	// Calls of one cost cannot use what is left over of a window.
	usable := func(room int) int {
		if ahead%cost == 0 {
			return room - room%cost
		}
		return room
	}
	var due instant
	switch limit, period := q.spec.Limit, q.spec.Period; q.spec.Algorithm {
	case ConcurrencyAlgorithm:
		return Result{RetryAfter: Unknown}
	case FixedWindowAlgorithm:
		used := usable(limit) - usable(max(limit-a.count(), 0))
		due = a.level.at.add(periods((used+ahead+cost-1)/usable(limit), period))
	case SlidingWindowAlgorithm:
		limit = usable(limit)
		rounds := (ahead + cost - 1) / limit
		// A full window has room again when one call's worth has faded.
		round := period + period/time.Duration(q.sliding.parts)/time.Duration(limit)
		due = now.add(a.decide(now, ahead+cost-rounds*limit).RetryAfter).add(periods(rounds, round))
	default:
		queued := *a
		queued.charge(ahead)
		due = now.add(queued.decide(now, cost).RetryAfter)
	}
	return refusedUntil(max(due, now+1), now, 0)
}
