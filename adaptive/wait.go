package adaptive

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/limiters"
)

// placePoll is how often a call looks for a place of which it would not be told:
// one that another node has freed, or room for a key of its own.
const placePoll = 20 * time.Millisecond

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
func (l *Limiter) await(ctx context.Context, b *bill, whole *Request, requests []Request, parent *parentCall, d *Decision, way route) (ok bool, err error) {
	s := stay{queues: &l.queues, arrived: time.Now()}
	s.at = s.arrived
	defer func() {
		if s.leave(); s.queued {
			l.records.ruleWait.Add(time.Since(s.arrived))
		}
	}()
	for {
		r := b.refusal(b.items, true)
		if d.mode == Observe || !r.asks(Wait) {
			return false, nil
		}
		alarm, hopeful := s.takePlace(ctx, b, r.by, r.wait)
		if !hopeful {
			return false, nil
		}
		if s.waiter != nil {
			if err := s.sleep(ctx, alarm, b.config.replaced); err != nil {
				return false, err
			}
		}
		// The policy, the mode or the hour may have changed meanwhile.
		c := l.config.Load()
		var present Decision
		l.classify(c, new(*whole), &present)
		d.mode = present.mode
		if b.draw(c, requests, parent); !s.first {
			l.queues.lookAhead(b)
		}
		if s.waiter == nil || len(b.shared) > 0 || time.Since(s.at) > mostLate {
			s.at = time.Now()
		}
		if b.take(ctx, s.at, way) {
			return true, nil
		}
	}
}

// takePlace joins blocker's line, unless the call is in it, and says when to try
// again at the latest. If the call is hopeful but has no place, the line has
// changed since its attempt.
func (s *stay) takePlace(ctx context.Context, b *bill, blocker *item, wait time.Duration) (alarm time.Time, hopeful bool) {
	rule, c, id := blocker.clause.rule, b.chargeOf(blocker), b.lineID(blocker)
	latest := s.arrived.Add(rule.maxWait)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(latest) {
		latest = deadline
	}
	inTime := func(wait time.Duration) bool { return max(wait, 1) <= latest.Sub(s.at) }
	inLine := s.waiter != nil && s.waiter.line.id == id
	if inLine && !s.first && wait != Never {
		wait = 0 // the attempt took the whole line to be ahead
	}
	if !inTime(wait) {
		return alarm, false
	}
	if inLine {
		return s.alarm(b, blocker), true
	}

	s.leave()
	stale := false
	s.waiter, s.first = s.queues.join(id, c, func(ahead int) bool {
		spec := c.Limit.Spec()
		if ahead == c.Ahead || rule.holds || spec.Limit == 0 {
			return true
		}
		// Asking the store again would only lose the race again.
		stale = !rule.shared
		return !stale && inTime(wait+time.Duration(float64(ahead-c.Ahead)*float64(spec.Period)/float64(spec.Limit)))
	})
	if s.waiter == nil {
		return alarm, stale
	}
	if !s.queued {
		s.queued = true
		b.count(blocker, waited)
	}
	// A place may have come free, or those ahead have left, since the attempt.
	if s.first && (rule.holds || c.Ahead > 0) {
		return s.at, true
	}
	return s.alarm(b, blocker), true
}

// alarm is the first of: the end of max_wait, a change of schedule and, for the
// first in line, the time at which there will be room.
func (s *stay) alarm(b *bill, blocker *item) time.Time {
	rule, c := blocker.clause.rule, b.chargeOf(blocker)
	wait := s.arrived.Add(rule.maxWait).Sub(s.at)
	if change := b.nextChange(blocker); !change.IsZero() {
		wait = min(wait, change.Sub(s.at))
	}
	switch {
	case !s.first:
	case c.Result.RetryAfter != limiters.Unknown:
		wait = min(wait, c.Result.RetryAfter)
	case rule.shared || c.Overflowed:
		wait = min(wait, placePoll)
	}
	return s.at.Add(wait)
}

func (s *stay) sleep(ctx context.Context, alarm time.Time, replaced <-chan struct{}) error {
	timer := time.NewTimer(time.Until(alarm))
	defer timer.Stop()
	select {
	case <-ctx.Done():
		s.at = time.Now()
		return ctx.Err()
	case <-replaced:
		s.at = time.Now()
	case turn := <-s.waiter.turn:
		if s.first = true; turn.After(s.at) {
			s.at = turn
		}
	case <-timer.C:
		s.at = alarm
	}
	return nil
}

func (s *stay) leave() {
	if s.waiter != nil {
		s.queues.leave(s.waiter, s.at)
		s.waiter, s.first = nil, false
	}
}
