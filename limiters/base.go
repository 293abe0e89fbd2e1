package limiters

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// MaxWaiters is how many calls can wait on one limiter; one more gets
// [ErrQueueFull]. A [LeakyBucket] has a bound of its own instead.
const MaxWaiters = 10_000

// meter is one algorithm as base sees it. Each pairs an algorithm, which holds the
// settings and the arithmetic and can serve many states, with one small state.
// Costs are never negative.
type meter interface {
	// decide moves the state forward to now and says what taking cost would
	// give. It charges nothing.
	decide(now ratelimit.Instant, cost int) Result
	// charge takes a cost that decide has just passed.
	charge(cost int)
	// refund gives back a cost that was taken at the given time.
	refund(taken ratelimit.Instant, cost int)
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

// base gives a meter its lock, its clock and its queue.
//
// A waiter is charged only when it passes, so one that leaves is owed nothing
// and a retune applies to all who are still waiting. No call overtakes a
// waiter. To say when a newcomer would pass, it keeps a plan: a copy of
// the meter on which the whole queue has been served.
type base struct {
	clock ratelimit.Clock

	mu    sync.Mutex
	meter meter

	queue        list.List // of *waiter
	queued       int       // taken in the queue
	maxQueued    int
	queuesByCost bool // a waiter takes a place for each unit of its cost, not just one

	plan      meter
	planEnd   ratelimit.Instant // when the last waiter passes
	planStale bool

	timer *time.Timer       // nil unless the first waiter has a due time
	alarm ratelimit.Instant // when timer fires
}

type waiter struct {
	cost     int
	size     int
	arrived  ratelimit.Instant
	deadline ratelimit.Instant
	element  *list.Element // nil once it has left the queue
	done     chan error    // gets its outcome then
}

func (g *base) init(m meter) {
	g.clock, g.meter, g.maxQueued = ratelimit.NewClock(), m, MaxWaiters
}

func (g *base) take(now ratelimit.Instant, cost int) Result {
	g.mu.Lock()
	r := g.takeLocked(now, cost)
	g.mu.Unlock()
	return r
}

func (g *base) takeLocked(now ratelimit.Instant, cost int) Result {
	if cost < 0 {
		return ratelimit.RefusedForGood(ratelimit.NegativeCost, 0)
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

func (g *base) refund(taken ratelimit.Instant, cost int) {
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
func (g *base) retune(now ratelimit.Instant, apply func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.retuneLocked(now, apply)
}

// setLimit is retune for a meter whose state does not depend on its limit. It
// reads the clock only for waiters, so it suits simulated time too.
func (g *base) setLimit(limit *int, to int) error {
	if err := ratelimit.CheckCount("limit", to); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	var now ratelimit.Instant
	if g.queue.Len() > 0 {
		now = g.clock.Now()
	}
	g.retuneLocked(now, func() { *limit = to })
	return nil
}

func (g *base) retuneLocked(now ratelimit.Instant, apply func()) {
	g.changeLocked(now, func() {
		apply()
		g.dropHopelessLocked(now)
	})
}

// changeLocked settles everything up to now, makes a change to the meter or
// the queue, and lets through whoever that frees.
func (g *base) changeLocked(now ratelimit.Instant, change func()) {
	g.serveLocked(now)
	g.meter.decide(now, 0)
	change()
	g.planStale = true
	g.serveLocked(now)
}

// timedBase has the methods that the buckets and windows share.
type timedBase struct{ base }

// Allow takes a cost of 1 and reports whether it passed.
func (g *timedBase) Allow() bool { return g.Take(1).OK }

// Take charges cost if it can pass now. A refusal charges nothing. A cost of 0
// always passes, and so reads [Result.Remaining].
func (g *timedBase) Take(cost int) Result { return g.take(g.clock.Now(), cost) }

// TakeAt is Take at the given time.
func (g *timedBase) TakeAt(now time.Time, cost int) Result { return g.take(g.clock.At(now), cost) }

// RefundAt gives back a take that has just passed, as when a later check
// refuses the call. Pass the time and cost of that take, once. A refund never
// leaves more than an unused limiter has, and a negative cost is ignored.
func (g *timedBase) RefundAt(now time.Time, cost int) { g.refund(g.clock.At(now), cost) }

// Wait blocks until cost can pass, and charges it. If it returns an error,
// nothing was charged. It fails at once with [ErrDeadline], [ErrQueueFull] or
// the [Result.Err] of a call that can never pass, and with the context's error
// when that ends.
func (g *timedBase) Wait(ctx context.Context, cost int) error { return g.wait(ctx, cost) }
