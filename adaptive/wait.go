package adaptive

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/limiters"
)

// sharedPlacePoll is how often a call looks for a place that another node may have freed.
const sharedPlacePoll = 20 * time.Millisecond

// mostLate is the latest that an attempt still counts as made on time. After a
// pause of the process, a whole line would otherwise pass at once.
const mostLate = time.Second

// stay is one call's wait for its rules.
type stay struct {
	queues  *queues
	arrived time.Time
	// at is the time of the latest attempt. An attempt is made as of the time at
	// which it was due, so that a late timer costs no rate.
	at     time.Time
	waiter *waiter
	first  bool
	queued bool
}

// await queues a call that b's rules have just refused, for as long as they all
// ask it to wait and its turn can come in time. It reports whether the call passed.
func (l *Limiter) await(ctx context.Context, b *bill, whole *Request, requests []Request, parent *parentCall, d *Decision) (ok bool, err error) {
	s := stay{queues: &l.queues, arrived: time.Now()}
	s.at = s.arrived
	defer func() {
		if s.leave(); s.queued {
			l.records.ruleWait.Add(time.Since(s.arrived))
		}
	}()
	for {
		// The mode may have changed meanwhile.
		var present Decision
		l.classify(l.config.Load(), new(*whole), &present)
		d.mode = present.mode
		blocker, unanimous := b.blocker()
		if d.mode == Observe || !unanimous || blocker.clause.onLimit != Wait {
			return false, nil
		}
		due, limit, hopeful := s.takePlace(ctx, b, blocker)
		if !hopeful {
			return false, nil
		}
		if s.waiter != nil {
			if err := s.sleep(ctx, due, limit); err != nil {
				return false, err
			}
		}
		// The policy or the hour may have changed meanwhile.
		b.draw(l.config.Load().plan, requests, parent)
		if !s.first {
			l.queues.lookAhead(b)
		}
		if s.waiter == nil || len(b.shared) > 0 || time.Since(s.at) > mostLate {
			s.at = time.Now()
		}
		if b.take(ctx, s.at) {
			return true, nil
		}
	}
}

// takePlace joins blocker's line, unless the call is in it. due is when to try
// again if the call is first, and limit when to give up. If the call is hopeful
// but has no place, the line has changed since its attempt.
func (s *stay) takePlace(ctx context.Context, b *bill, blocker *item) (due, limit time.Time, hopeful bool) {
	rule, c := blocker.clause.rule, b.chargeOf(blocker)
	wait := c.Result.RetryAfter
	limit = s.arrived.Add(rule.maxWait)
	latest := limit
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(limit) {
		latest = deadline
	}
	inTime := func(wait time.Duration) bool { return max(wait, 1) <= latest.Sub(s.at) }
	if !inTime(wait) {
		return due, limit, false
	}
	switch {
	case wait != limiters.Unknown:
		due = s.at.Add(wait)
	case rule.shared:
		due = s.at.Add(sharedPlacePoll)
	default:
		due = limit
	}
	if s.waiter != nil && s.waiter.line.id == c.ID {
		return due, limit, true
	}

	s.leave()
	stale := false
	s.waiter, s.first = s.queues.join(c, func(ahead int) bool {
		if ahead == c.Ahead || wait == limiters.Unknown {
			return true
		}
		// Asking the store again would only lose the race again.
		spec := c.Quota.Spec()
		stale = !rule.shared
		return !stale && inTime(wait+time.Duration(float64(ahead-c.Ahead)*float64(spec.Period)/float64(spec.Limit)))
	})
	if s.waiter == nil {
		return due, limit, stale
	}
	if !s.queued {
		s.queued = true
		b.count(blocker, waited)
	}
	// A place may have come free, or those ahead have left, since the attempt.
	if s.first && (wait == limiters.Unknown || c.Ahead > 0) {
		due = s.at
	}
	return due, limit, true
}

func (s *stay) sleep(ctx context.Context, due, limit time.Time) error {
	if !s.first || due.After(limit) {
		due = limit
	}
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	select {
	case <-ctx.Done():
		s.at = time.Now()
		return ctx.Err()
	case turn := <-s.waiter.turn:
		if s.first = true; turn.After(s.at) {
			s.at = turn
		}
	case <-timer.C:
		s.at = due
	}
	return nil
}

func (s *stay) leave() {
	if s.waiter != nil {
		s.queues.leave(s.waiter, s.at)
		s.waiter, s.first = nil, false
	}
}
