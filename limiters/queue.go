package limiters

import (
	"context"
	"time"
)

// mostLate is the latest that a waiter is still charged at its due time. After a
// pause of the process, the whole queue would otherwise pass at once.
const mostLate = time.Second

func (g *gate) wait(ctx context.Context, cost int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	deadline := endOfTime
	if t, ok := ctx.Deadline(); ok {
		deadline = g.clock.now().add(time.Until(t))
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
func (g *gate) join(cost int, deadline instant) (*waiter, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.now()
	r := g.takeLocked(now, cost)
	if r.OK {
		return nil, nil
	}
	if err := hopeless(r, now, deadline); err != nil {
		return nil, err
	}
	places := 1
	if g.placesCost {
		places = cost
	}
	if places > g.maxPlaces-g.places {
		return nil, ErrQueueFull
	}
	if g.queue.Len() == 0 {
		g.resetPlanLocked(now)
	}
	g.extendPlanLocked(cost, g.plan.decide(g.planEnd, cost))
	w := &waiter{cost: cost, places: places, arrived: now, deadline: deadline, done: make(chan error, 1)}
	w.element = g.queue.PushBack(w)
	g.places += places
	g.serveLocked(now)
	return w, nil
}

// hopeless says why a call that got r at now should not wait, if it should not.
func hopeless(r Result, now, deadline instant) error {
	switch {
	case r.RetryAfter == Never:
		return r.Err()
	case r.RetryAfter != Unknown && now.add(r.RetryAfter) > deadline:
		return ErrDeadline
	default:
		return nil
	}
}

// leave ends w's wait with err, unless its turn has already come.
func (g *gate) leave(w *waiter, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changeLocked(g.clock.now(), func() {
		if w.element != nil {
			g.finishLocked(w, err)
		}
	})
}

func (g *gate) finishLocked(w *waiter, err error) {
	g.queue.Remove(w.element)
	g.places -= w.places
	w.element = nil
	w.done <- err
}

// serveLocked passes the waiters that are due by now and sets the timer for
// the next. Each is charged at its due time, so a late timer costs no rate.
func (g *gate) serveLocked(now instant) {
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
		due := w.arrived.add(r.RetryAfter)
		if !r.OK && due > now {
			g.setTimerLocked(due)
			return
		}
		if due.add(mostLate) < now {
			due, g.planStale = now, true
		}
		g.meter.decide(due, w.cost)
		g.meter.charge(w.cost)
		g.finishLocked(w, nil)
	}
	g.stopTimerLocked()
}

func (g *gate) setTimerLocked(due instant) {
	if g.timer != nil && g.alarm == due {
		return
	}
	g.stopTimerLocked()
	g.alarm = due
	g.timer = time.AfterFunc(time.Duration(due-g.clock.now()), func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.stopTimerLocked()
		g.serveLocked(g.clock.now())
	})
}

func (g *gate) stopTimerLocked() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
}

// behindQueueLocked answers a call that arrives while others wait.
func (g *gate) behindQueueLocked(now instant, cost int) Result {
	if cost == 0 {
		return passed(0)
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
	return refusedUntil(g.planEnd.add(r.RetryAfter), now, 0)
}

func (g *gate) dropHopelessLocked(now instant) {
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

func (g *gate) resetPlanLocked(now instant) {
	g.plan, g.planEnd, g.planStale = g.meter.forecast(g.plan), now, false
}

// extendPlanLocked adds a call to which the plan has just answered r, and
// reports whether its turn can be foreseen.
func (g *gate) extendPlanLocked(cost int, r Result) bool {
	if r.RetryAfter == Never || r.RetryAfter == Unknown {
		return false
	}
	g.planEnd = g.planEnd.add(r.RetryAfter)
	g.plan.decide(g.planEnd, cost)
	g.plan.charge(cost)
	return true
}
