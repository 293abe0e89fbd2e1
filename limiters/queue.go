package limiters

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// mostLate is the latest that a waiter is still charged at its due time. After a
// pause of the process, the whole queue would otherwise pass at once.
const mostLate = time.Second

func (g *base) wait(ctx context.Context, cost int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	deadline := ratelimit.EndOfTime
	if t, ok := ctx.Deadline(); ok {
		deadline = g.clock.Now().Add(time.Until(t))
	}
	w, err := g.join(cost, deadline)
	if w == nil {
		return err
	}
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
		g.leave(w, ctx.Err())
		return <-w.done
	}
}

// join queues a call. It returns no waiter if the call passes or fails at once.
func (g *base) join(cost int, deadline ratelimit.Instant) (*waiter, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.Now()
	r := g.takeLocked(now, cost)
	if r.OK {
		return nil, nil
	}
	if err := hopeless(r, now, deadline); err != nil {
		return nil, err
	}
	size := 1
	if g.queuesByCost {
		size = cost
	}
	if size > g.maxQueued-g.queued {
		return nil, ErrQueueFull
	}
	if g.queue.Len() == 0 {
		g.resetPlanLocked(now)
	}
	g.extendPlanLocked(cost, g.plan.decide(g.planEnd, cost))
	w := &waiter{cost: cost, size: size, arrived: now, deadline: deadline, done: make(chan error, 1)}
	w.element = g.queue.PushBack(w)
	g.queued += size
	g.serveLocked(now)
	return w, nil
}

// hopeless says why a call that got r at now should not wait, if it should not.
func hopeless(r Result, now, deadline ratelimit.Instant) error {
	switch {
	case r.RetryAfter == Never:
		return r.Err()
	case r.RetryAfter != Unknown && now.Add(r.RetryAfter) > deadline:
		return ErrDeadline
	default:
		return nil
	}
}

// leave ends w's wait with err, unless its turn has already come.
func (g *base) leave(w *waiter, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changeLocked(g.clock.Now(), func() {
		if w.element != nil {
			g.finishLocked(w, err)
		}
	})
}

func (g *base) finishLocked(w *waiter, err error) {
	g.queue.Remove(w.element)
	g.queued -= w.size
	w.element = nil
	w.done <- err
}

// serveLocked passes the waiters that are due by now and sets the timer for
// the next. Each is charged at its due time, so a late timer costs no rate.
func (g *base) serveLocked(now ratelimit.Instant) {
	for g.queue.Len() > 0 {
		w := g.queue.Front().Value.(*waiter)
		r := g.meter.decide(w.arrived, w.cost)
		if r.RetryAfter == Unknown {
			return
		}
		if r.RetryAfter == Never {
			g.finishLocked(w, r.Err())
			g.planStale = true
			continue
		}
		due := w.arrived.Add(r.RetryAfter)
		if !r.OK && due > now {
			g.setTimerLocked(due)
			return
		}
		if due.Add(mostLate) < now {
			due, g.planStale = now, true
		}
		g.meter.decide(due, w.cost)
		g.meter.charge(w.cost)
		g.finishLocked(w, nil)
	}
	g.stopTimerLocked()
}

func (g *base) setTimerLocked(due ratelimit.Instant) {
	if g.timer != nil && g.alarm == due {
		return
	}
	g.stopTimerLocked()
	g.alarm = due
	g.timer = time.AfterFunc(time.Duration(due-g.clock.Now()), func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.stopTimerLocked()
		g.serveLocked(g.clock.Now())
	})
}

func (g *base) stopTimerLocked() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
}

// behindQueueLocked answers a call that arrives while others wait.
func (g *base) behindQueueLocked(now ratelimit.Instant, cost int) Result {
	if cost == 0 {
		return ratelimit.Passed(0)
	}
	if g.planStale {
		g.resetPlanLocked(now)
		for e := g.queue.Front(); e != nil; e = e.Next() {
			w := e.Value.(*waiter)
			if !g.extendPlanLocked(w.cost, g.plan.decide(g.planEnd, w.cost)) {
				break
			}
		}
	}
	r := g.plan.decide(g.planEnd, cost)
	if r.RetryAfter == Never || r.RetryAfter == Unknown {
		r.Remaining = 0
		return r
	}
	return ratelimit.RefusedUntil(g.planEnd.Add(r.RetryAfter), now, 0)
}

func (g *base) dropHopelessLocked(now ratelimit.Instant) {
	if g.queue.Len() == 0 {
		return
	}
	g.resetPlanLocked(now)
	for e := g.queue.Front(); e != nil; {
		w := e.Value.(*waiter)
		e = e.Next()
		r := g.plan.decide(g.planEnd, w.cost)
		if err := hopeless(r, g.planEnd, w.deadline); err != nil {
			g.finishLocked(w, err)
		} else {
			g.extendPlanLocked(w.cost, r)
		}
	}
}

func (g *base) resetPlanLocked(now ratelimit.Instant) {
	g.plan, g.planEnd, g.planStale = g.meter.forecast(g.plan), now, false
}

// extendPlanLocked adds a call to which the plan has just answered r, and
// reports whether its turn can be foreseen.
func (g *base) extendPlanLocked(cost int, r Result) bool {
	if r.RetryAfter == Never || r.RetryAfter == Unknown {
		return false
	}
	g.planEnd = g.planEnd.Add(r.RetryAfter)
	g.plan.decide(g.planEnd, cost)
	g.plan.charge(cost)
	return true
}
