package adaptive

import (
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/limiters"
)

// placeRetryAfter is a guess: a place may come free at any moment.
const placeRetryAfter = time.Second

// lookAheadChanges covers more than a week of one schedule.
const lookAheadChanges = 32

// retryAfter is when a refusing item would pass the call. If a schedule changes
// the limit before then, it goes by the new one. waits says that the call will try
// again at each such change, and needs no guess in place of Unknown.
func (b *bill) retryAfter(it *item, waits bool) time.Duration {
	rule, charge := it.clause.rule, b.chargeOf(it)
	wait := charge.Result.RetryAfter
	if wait == limiters.Unknown && !waits {
		return placeRetryAfter
	}
	if wait == limiters.Unknown || b.now.IsZero() || !rule.scheduled {
		return wait
	}
	at, in := b.now, it.clause
	for range lookAheadChanges {
		at = rule.nextChange(it.overrides, at)
		if at.IsZero() || wait < at.Sub(b.now) {
			break
		}
		next := rule.clauseAt(it.overrides, at)
		if next == in {
			continue
		}
		in, wait = next, at.Sub(b.now)
		if in.quota == nil || in.onLimit == Shadow {
			break
		}
		// Only the store knows what is spent, but by Reset nothing is.
		if rule.shared && !waits && charge.Reset != Never {
			wait = max(wait, charge.Reset)
		}
		more := b.tryAt(at, in, holder{charge.ID.KeyHash[0], charge.ID.KeyHash[1]}, charge.Cost)
		wait = min(wait, Never-more) + more
		// A bucket keeps its old rate until the key's next call.
		if was, is := charge.Limit.Spec(), in.quota.Spec(); !waits && more > 0 && is.Algorithm.IsBucket() && was.Limit > 0 && slower(charge.Limit, in.quota) {
			if is.Algorithm == TokenBucket && is.Burst >= was.Burst {
				wait = max(wait, min(charge.Result.RetryAfter, charge.Reset))
			} else {
				wait = max(wait, charge.Reset)
			}
		}
	}
	return wait
}

// schedule is a rule that matches a call and has overrides by time for it.
type schedule struct {
	rule      *plannedRule
	overrides []int32
	holder    holder
	cost      int
}

// wholeRefusal is the refusal of a call that will come back. A rule that has room
// now may be under another limit by then, which puts the retry off.
func (b *bill) wholeRefusal() refusal {
	r := b.refusal(b.items, false)
	for range lookAheadChanges {
		before := r.wait
		for i := 0; r.by != nil && r.wait != Never && i < len(b.schedules); i++ {
			more := b.delayAt(&b.schedules[i], b.now.Add(r.wait))
			r.wait = min(r.wait, Never-more) + more
		}
		if r.wait == before {
			break
		}
	}
	return r
}

// delayAt is how long the limit that s is under at that time would refuse the call.
func (b *bill) delayAt(s *schedule, at time.Time) time.Duration {
	in := s.rule.clauseAt(s.overrides, at)
	if in.quota == nil || in.onLimit == Shadow {
		return 0
	}
	delay := b.tryAt(at, in, s.holder, s.cost)
	// A bucket keeps its old rate until the key's next call, so the delay may run out more slowly than time.
	if delay > 0 && delay < day && in.quota.Spec().Algorithm.IsBucket() {
		if left := b.tryAt(at.Add(delay), in, s.holder, s.cost); left > 0 && left < delay {
			delay = time.Duration(min(float64(delay)*float64(delay)/float64(delay-left), float64(day))) + time.Millisecond
		}
	}
	if change := s.rule.nextChange(s.overrides, at); !change.IsZero() {
		return min(delay, change.Sub(at))
	}
	return delay
}

// tryAt is how long a call made at that time would have to wait under a clause.
func (b *bill) tryAt(at time.Time, in *clause, h holder, cost int) time.Duration {
	trial := [1]keytable.Charge{{Limit: in.quota, ID: h.in(in.track), Cost: cost, Origin: in.track.origin}}
	// at is by the wall clock, which may have been set since the table read it.
	b.limiter.keys.PeekAt(b.now.Add(at.Sub(b.now)), trial[:])
	return max(trial[0].Result.RetryAfter, 0)
}

// nextChange is when a schedule may next change the item's limit, by the monotonic
// clock. It is zero if none does.
func (b *bill) nextChange(it *item) time.Time {
	if b.now.IsZero() {
		return time.Time{}
	}
	at := it.clause.rule.nextChange(it.overrides, b.now)
	if at.IsZero() {
		return at
	}
	return b.now.Add(at.Sub(b.now))
}
