package quota

import (
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

const (
	// slotRetryAfter is a guess, since a slot may come free at any moment.
	slotRetryAfter = time.Second
	// lookAheadChanges bounds the changes of limit that a wait allows for. It covers
	// more than a week of one schedule.
	lookAheadChanges = 32

	never = ratelimit.Never
)

// retryAfter is when a refusing item would pass the call. If a schedule changes
// the limit before then, it goes by the new one.
//
// queued says that the call waits here. It then tries again at each change, so an
// answer that is too early does no harm, and Unknown needs no guess. A client that
// is sent away must not be told too early.
func (r *Reservation) retryAfter(it *item, queued bool) time.Duration {
	rule, charge := it.limit.rule, r.chargeOf(it)
	wait := charge.Result.RetryAfter
	if wait == ratelimit.Unknown && !queued {
		return slotRetryAfter
	}
	if wait == ratelimit.Unknown || r.now.IsZero() || !rule.scheduled {
		return wait
	}
	at, l := r.now, it.limit
	for range lookAheadChanges {
		at = rule.nextChange(it.overrides, at)
		if at.IsZero() || wait < at.Sub(r.now) {
			break
		}
		next := rule.limitAt(it.overrides, at)
		if next == l {
			continue
		}
		l, wait = next, at.Sub(r.now)
		if l.amount == nil || l.onLimit == Shadow {
			break
		}
		// This node cannot try a shared quota under another limit, but all of it is back by Reset.
		if rule.shared && !queued && charge.Reset != never {
			wait = max(wait, charge.Reset)
		}
		more := r.waitUnder(l, at, keyHash{charge.ID.KeyHash[0], charge.ID.KeyHash[1]}, charge.Need())
		wait = min(wait, never-more) + more
		// A bucket refills at its old rate until the key's next call.
		if was, is := charge.Limit.Spec(), l.amount.Spec(); !queued && more > 0 && is.Algorithm.IsBucket() && was.Limit > 0 && stricter(charge.Limit, l.amount) {
			if is.Algorithm == ratelimit.TokenBucketAlgorithm && is.Burst >= was.Burst {
				wait = max(wait, min(charge.Result.RetryAfter, charge.Reset))
			} else {
				wait = max(wait, charge.Reset)
			}
		}
	}
	return wait
}

// scheduledRule is a rule that matches a call and has overrides by time for it.
type scheduledRule struct {
	rule      *rule
	overrides []int32
	key       keyHash
	cost      int
}

// refusalOfCall is the refusal to send a client away with. A rule that has room
// now may be under another limit when the client comes back, which adds to the wait.
func (r *Reservation) refusalOfCall() refusal {
	f := r.refusalBy(r.items, false)
	for range lookAheadChanges {
		before := f.wait
		for i := 0; f.by != nil && f.wait != never && i < len(r.scheduled); i++ {
			more := r.delayAt(&r.scheduled[i], r.now.Add(f.wait))
			f.wait = min(f.wait, never-more) + more
		}
		if f.wait == before {
			break
		}
	}
	return f
}

// delayAt is how long the limit that s is under at that time would refuse the call.
func (r *Reservation) delayAt(s *scheduledRule, at time.Time) time.Duration {
	l := s.rule.limitAt(s.overrides, at)
	if l.amount == nil || l.onLimit == Shadow {
		return 0
	}
	delay := r.waitUnder(l, at, s.key, s.cost)
	// A bucket refills at its old rate until the key's next call. If that is slower,
	// some of the delay is left at its end, and the real one is extrapolated from that.
	if delay > 0 && delay < day && l.amount.Spec().Algorithm.IsBucket() {
		if left := r.waitUnder(l, at.Add(delay), s.key, s.cost); left > 0 && left < delay {
			delay = time.Duration(min(float64(delay)*float64(delay)/float64(delay-left), float64(day))) + time.Millisecond
		}
	}
	if change := s.rule.nextChange(s.overrides, at); !change.IsZero() {
		return min(delay, change.Sub(at))
	}
	return delay
}

// waitUnder is how long a call made at that time would have to wait under l.
func (r *Reservation) waitUnder(l *limit, at time.Time, key keyHash, cost int) time.Duration {
	trial := [1]keytable.Charge{{Limit: l.amount, ID: key.in(l.counter), Cost: cost, Origin: l.counter.origin}}
	r.engine.table.PeekAt(r.monotonic(at), trial[:])
	return max(trial[0].Result.RetryAfter, 0)
}

// monotonic restates a schedule's time on the monotonic clock, which the key table
// and the timers follow. The wall clock may have been set since they started.
func (r *Reservation) monotonic(at time.Time) time.Time { return r.now.Add(at.Sub(r.now)) }

// nextChange is when a schedule may next change the item's limit, or zero if none does.
func (r *Reservation) nextChange(it *item) time.Time {
	if r.now.IsZero() {
		return time.Time{}
	}
	at := it.limit.rule.nextChange(it.overrides, r.now)
	if at.IsZero() {
		return at
	}
	return r.monotonic(at)
}
