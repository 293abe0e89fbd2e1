package limiters

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// MaxWaiters is how many calls can wait on one limiter; one more gets
// [ErrQueueFull]. A [LeakyBucket] has a bound of its own instead.
const MaxWaiters = 10_000

// meter is one algorithm as a gate sees it. Each pairs a rule, which holds the
// settings and the arithmetic and can serve many states, with one small state.
// Costs are never negative.
type meter interface {
	// decide moves the state forward to now and says what taking cost would
	// give. It charges nothing.
	decide(now instant, cost int) Result
	// charge takes a cost that decide has just passed.
	charge(cost int)
	// refund gives back a cost that was taken at the given time.
	refund(taken instant, cost int)
	// forecast returns a copy to try future calls on. It reuses an earlier
	// copy, if that is not nil.
	forecast(reuse meter) meter
}

// copyMeter is forecast for a meter that holds no references.
func copyMeter[M any, P interface {
	*M
	meter
}](from P, reuse meter) P {
	to, ok := reuse.(P)
	if !ok {
		to = new(M)
	}
	*to = *from
	return to
}

// gate gives a meter its lock, its clock and its queue.
//
// A waiter is charged only when it passes, so one that leaves is owed nothing
// and a retune applies to all who are still waiting. No call overtakes a
// waiter. To say when a newcomer would pass, the gate keeps a plan: a copy of
// the meter on which the whole queue has been served.
type gate struct {
	clock clock

	mu    sync.Mutex
	meter meter

	queue      list.List // of *waiter
	places     int       // taken in the queue
	maxPlaces  int
	placesCost bool // a waiter takes a place for each unit of its cost, not just one

	plan      meter
	planEnd   instant // when the last waiter passes
	planStale bool

	timer *time.Timer // nil unless the first waiter has a due time
	alarm instant     // when timer fires
}

type waiter struct {
	cost     int
	places   int
	arrived  instant
	deadline instant
	element  *list.Element // nil once it has left the queue
	done     chan error    // gets its outcome then
}

func (g *gate) init(m meter) {
	g.clock, g.meter, g.maxPlaces = newClock(), m, MaxWaiters
}

func (g *gate) take(now instant, cost int) Result {
	g.mu.Lock()
	r := g.takeLocked(now, cost)
	g.mu.Unlock()
	return r
}

func (g *gate) takeLocked(now instant, cost int) Result {
	if cost < 0 {
		return refusedForGood(negativeCost, 0)
	}
	if g.queue.Len() > 0 {
		if g.serveLocked(now); g.queue.Len() > 0 {
			return g.behindQueueLocked(now, cost)
		}
	}
	r := g.meter.decide(now, cost)
	if r.OK {
		g.meter.charge(cost)
	}
	return r
}

func (g *gate) refund(taken instant, cost int) {
	if cost <= 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.queue.Len() == 0 {
		g.meter.refund(taken, cost)
		return
	}
	g.changeLocked(taken, func() { g.meter.refund(taken, cost) })
}

// retune applies new settings from now on, and turns away the waiters that
// cannot pass in time under them.
func (g *gate) retune(now instant, apply func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.retuneLocked(now, apply)
}

// setLimit is retune for a meter whose state does not depend on its limit. It
// reads the clock only for waiters, so it suits simulated time too.
func (g *gate) setLimit(limit *int, to int) error {
	if err := checkCount("limit", to); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	var now instant
	if g.queue.Len() > 0 {
		now = g.clock.now()
	}
	g.retuneLocked(now, func() { *limit = to })
	return nil
}

func (g *gate) retuneLocked(now instant, apply func()) {
	g.changeLocked(now, func() {
		apply()
		g.dropHopelessLocked(now)
	})
}

// changeLocked settles everything up to now, makes a change to the meter or
// the queue, and lets through whoever that frees.
func (g *gate) changeLocked(now instant, change func()) {
	g.serveLocked(now)
	g.meter.decide(now, 0)
	change()
	g.planStale = true
	g.serveLocked(now)
}

// timedGate has the methods that the buckets and windows share.
type timedGate struct{ gate }

// Allow takes a cost of 1 and reports whether it passed.
func (g *timedGate) Allow() bool { return g.Take(1).OK }

// Take charges cost if it can pass now. A refusal charges nothing. A cost of 0
// always passes, and so reads [Result.Remaining].
func (g *timedGate) Take(cost int) Result { return g.take(g.clock.now(), cost) }

// TakeAt is Take at the given time.
func (g *timedGate) TakeAt(now time.Time, cost int) Result { return g.take(g.clock.at(now), cost) }

// RefundAt gives back a take that has just passed, as when a later check
// refuses the call. Pass the time and cost of that take, once. A refund never
// leaves more than an unused limiter has, and a negative cost is ignored.
func (g *timedGate) RefundAt(now time.Time, cost int) { g.refund(g.clock.at(now), cost) }

// Wait blocks until cost can pass, and charges it. If it returns an error,
// nothing was charged. It fails at once with [ErrDeadline], [ErrQueueFull] or
// the [Result.Err] of a call that can never pass, and with the context's error
// when that ends.
func (g *timedGate) Wait(ctx context.Context, cost int) error { return g.wait(ctx, cost) }
