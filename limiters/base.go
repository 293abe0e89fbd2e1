package limiters

import (
	"sync"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/waitqueue"
)

// MaxWaiters is how many calls can wait on one limiter; one more gets
// [ErrQueueFull]. A [LeakyBucket] has a bound of its own instead.
const MaxWaiters = waitqueue.MaxWaiters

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
func copyMeter[M any](from *M, reuse meter) *M {
	to, ok := any(reuse).(*M)
	if !ok {
		to = new(M)
	}
	*to = *from
	return to
}

// base gives a meter its lock, its clock and its queue. No call overtakes a waiter.
// The buckets and windows embed it for its exported methods.
type base struct {
	clock ratelimit.Clock

	mu       sync.Mutex
	meter    meter
	queue    waitqueue.Queue[waitState]
	forecast forecast
	// boundsCost bounds the queue by maxQueuedCost, and not by MaxWaiters.
	boundsCost    bool
	maxQueuedCost int
}

func (b *base) init(m meter) { b.clock, b.meter = ratelimit.NewClock(), m }

func (b *base) take(now ratelimit.Instant, cost int) Result {
	b.mu.Lock()
	r := b.takeLocked(now, cost)
	b.mu.Unlock()
	return r
}

func (b *base) takeLocked(now ratelimit.Instant, cost int) Result {
	if cost < 0 {
		return ratelimit.RefusedForGood(ratelimit.NegativeCost, 0)
	}
	if b.queue.Len() > 0 {
		if b.serveLocked(now); b.queue.Len() > 0 {
			return b.behindQueueLocked(now, cost)
		}
	}
	r := b.meter.decide(now, cost)
	if r.OK {
		b.meter.charge(cost)
	}
	return r
}

func (b *base) refund(taken ratelimit.Instant, cost int) {
	if cost <= 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.queue.Len() == 0 {
		b.meter.refund(taken, cost)
		return
	}
	b.changeLocked(taken, func() { b.meter.refund(taken, cost) })
}

// retune applies new settings from now on, and fails the waiters that
// cannot pass in time under them.
func (b *base) retune(now ratelimit.Instant, apply func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.retuneLocked(now, apply)
}

// setLimit is retune for a meter whose state does not depend on its limit. It
// reads the clock only for waiters, so it suits simulated time too.
func (b *base) setLimit(limit *int, to int) error {
	if err := ratelimit.CheckCount("limit", to); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var now ratelimit.Instant
	if b.queue.Len() > 0 {
		now = b.clock.Now()
	}
	b.retuneLocked(now, func() { *limit = to })
	return nil
}

func (b *base) retuneLocked(now ratelimit.Instant, apply func()) {
	b.changeLocked(now, func() {
		apply()
		b.failFutileLocked(now)
	})
}

// changeLocked settles everything up to now, makes a change to the meter or
// the queue, and lets through whoever that frees.
func (b *base) changeLocked(now ratelimit.Instant, change func()) {
	b.serveLocked(now)
	b.meter.decide(now, 0)
	change()
	b.forecast.stale = true
	if b.serveLocked(now); b.queue.Len() > 0 {
		b.queue.First().Wake(time.Time{}) // its due time may have changed
	}
}

// Allow takes a cost of 1 and reports whether it passed.
func (b *base) Allow() bool { return b.Take(1).OK }

// Take charges cost if it can pass now. A refusal charges nothing. A cost of 0
// always passes, and so reads [Result.Remaining].
func (b *base) Take(cost int) Result { return b.take(b.clock.Now(), cost) }

// TakeAt is Take at the given time.
func (b *base) TakeAt(now time.Time, cost int) Result { return b.take(b.clock.At(now), cost) }

// RefundAt gives back a take that has just passed, as when a later check
// refuses the call. Pass the time and cost of that take, once. A refund never
// leaves more than an unused limiter has, and a negative cost is ignored.
func (b *base) RefundAt(now time.Time, cost int) { b.refund(b.clock.At(now), cost) }
