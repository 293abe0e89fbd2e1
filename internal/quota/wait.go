package quota

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/waitqueue"
)

// slotPollInterval is how often a call checks for a slot that would not wake it:
// one that another node frees, or room in a full key table.
const slotPollInterval = 20 * time.Millisecond

// patientWait outlasts the longest period, and is less than never.
const patientWait = 10 * 365 * 24 * time.Hour

// waitState is one call's wait for its rules.
type waitState struct {
	*Reservation
	arrived time.Time
	// attemptAt is the time as of which the latest attempt was made.
	attemptAt time.Time
	// waiter is nil while the call is in no queue.
	waiter           *waiter
	first, hasQueued bool
}

// wait queues a call that its rules have just refused, for as long as they all ask
// it to wait and its turn can come in time. It keeps p current, and reports whether
// the call passed.
func (r *Reservation) wait(ctx context.Context, p *Policy, call *Call) (ok bool, err error) {
	s := waitState{Reservation: r, arrived: time.Now()}
	s.attemptAt = s.arrived
	defer func() {
		if s.leave(); s.hasQueued {
			r.engine.waitTime.Add(time.Since(s.arrived))
		}
	}()
	for {
		f := r.refusalBy(r.items, true)
		if p.Observe || !f.asks(Wait) {
			return false, nil
		}
		alarm, tryAgain := s.queueFor(ctx, f.by, f.wait)
		if !tryAgain {
			return false, nil
		}
		if s.waiter != nil {
			if err := s.sleep(ctx, alarm, p.Replaced); err != nil {
				return false, err
			}
		}
		// The policy, the mode or the hour may have changed meanwhile.
		*p = call.CurrentPolicy()
		if r.listCharges(p.Rules, call); !s.first {
			r.engine.queues.setCostAhead(r)
		}
		// A store charges by its own clock, so only a local attempt can be backdated.
		if s.waiter == nil || len(r.shared) > 0 || time.Since(s.attemptAt) > waitqueue.MaxLateness {
			s.attemptAt = time.Now()
		}
		if r.charge(ctx, s.attemptAt, call.Options) {
			return true, nil
		}
	}
}

// queueFor puts the call in blocker's queue, unless it is there, and says when to
// try again at the latest. If the queue has changed since the attempt, wait is out
// of date: the call then stays out of it, and should try again at once.
func (s *waitState) queueFor(ctx context.Context, blocker *item, wait time.Duration) (alarm time.Time, tryAgain bool) {
	rule, c, id := blocker.limit.rule, s.chargeOf(blocker), s.queueID(blocker)
	latest := s.latest(rule)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(latest) {
		latest = deadline
	}
	inTime := func(wait time.Duration) bool { return max(wait, 1) <= latest.Sub(s.attemptAt) }
	inQueue := s.waiter != nil && s.waiter.Value == id
	if inQueue && !s.first && wait != never {
		wait = 0 // it is too long, since it counts this call and those behind it as ahead
	}
	if !inTime(wait) {
		return alarm, false
	}
	if inQueue {
		return s.alarm(blocker), true
	}

	s.leave()
	outdated := false
	s.waiter, s.first = s.engine.queues.join(id, c, func(ahead int) bool {
		spec := c.Limit.Spec()
		if ahead == c.Ahead || rule.holdsSlots || spec.Limit == 0 {
			return true
		}
		// The queue would change again during a round trip to the store, so a shared
		// rule corrects the wait by its rate instead.
		outdated = !rule.shared
		return !outdated && inTime(wait+time.Duration(float64(ahead-c.Ahead)*float64(spec.Period)/float64(spec.Limit)))
	})
	if s.waiter == nil {
		return alarm, outdated
	}
	if !s.hasQueued {
		s.hasQueued = true
		s.count(blocker, waited)
	}
	// A slot may have come free, or those ahead have left, since the attempt.
	if s.first && (rule.holdsSlots || c.Ahead > 0) {
		return s.attemptAt, true
	}
	return s.alarm(blocker), true
}

// latest is when the call must have had its turn at a rule.
func (s *waitState) latest(rule *rule) time.Time {
	if s.patient {
		return s.arrived.Add(patientWait)
	}
	return s.arrived.Add(rule.maxWait)
}

// alarm is the first of: the end of max_wait, a change of schedule and, for the
// first in the queue, the time at which there will be room.
func (s *waitState) alarm(blocker *item) time.Time {
	rule, c := blocker.limit.rule, s.chargeOf(blocker)
	wait := s.latest(rule).Sub(s.attemptAt)
	if change := s.nextChange(blocker); !change.IsZero() {
		wait = min(wait, change.Sub(s.attemptAt))
	}
	switch {
	case !s.first:
	case c.Result.RetryAfter != ratelimit.Unknown:
		wait = min(wait, c.Result.RetryAfter)
	case rule.shared || c.Overflowed:
		wait = min(wait, slotPollInterval)
	}
	return s.attemptAt.Add(wait)
}

func (s *waitState) sleep(ctx context.Context, alarm time.Time, replaced <-chan struct{}) error {
	at, woken, err := s.waiter.Sleep(ctx, alarm, replaced)
	// Only the first in a queue is ever woken.
	if s.first = s.first || woken; at.After(s.attemptAt) {
		s.attemptAt = at
	}
	return err
}

func (s *waitState) leave() {
	if s.waiter != nil {
		s.engine.queues.leave(s.waiter, s.attemptAt)
		s.waiter, s.first = nil, false
	}
}
