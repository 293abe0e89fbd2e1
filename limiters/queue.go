package limiters

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/waitqueue"
)

type waiter = waitqueue.Waiter[waitState]

type waitState struct {
	arrived, deadline ratelimit.Instant
	// err is the result of the wait, once the waiter has left the queue.
	err error
}

// Wait blocks until cost can pass, and charges it. If it returns an error,
// nothing was charged. It fails at once with [ErrDeadline], [ErrQueueFull] or
// the [Result.Err] of a call that can never pass, and with the context's error
// when that ends.
func (b *base) Wait(ctx context.Context, cost int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	deadline := ratelimit.EndOfTime
	if t, ok := ctx.Deadline(); ok {
		deadline = b.clock.Now().Add(time.Until(t))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	w, err := b.joinLocked(cost, deadline)
	if w == nil {
		return err
	}
	for {
		now := b.clock.Now()
		due := b.serveLocked(now)
		if w.Queued() && err != nil {
			b.changeLocked(now, func() { b.finishLocked(w, err) })
		}
		if !w.Queued() {
			return w.Value.err
		}
		var alarm time.Time
		if b.queue.First() == w && due != ratelimit.EndOfTime {
			alarm = time.Now().Add(time.Duration(due - now))
		}
		b.mu.Unlock()
		_, _, err = w.Sleep(ctx, alarm, nil)
		b.mu.Lock()
	}
}

// joinLocked queues a call. It returns no waiter if the call passes or fails at once.
func (b *base) joinLocked(cost int, deadline ratelimit.Instant) (*waiter, error) {
	now := b.clock.Now()
	r := b.takeLocked(now, cost)
	if r.OK {
		return nil, nil
	}
	if err := futile(r, now, deadline); err != nil {
		return nil, err
	}
	if b.boundsCost && cost > b.maxQueuedCost-b.queue.Cost() || !b.boundsCost && b.queue.Len() >= MaxWaiters {
		return nil, ErrQueueFull
	}
	if b.queue.Len() == 0 {
		b.forecast.reset(b.meter, now)
	}
	b.forecast.add(cost)
	return b.queue.Join(cost, waitState{arrived: now, deadline: deadline}), nil
}

// futile says why a call that got r at now should not wait, if it should not.
func futile(r Result, now, deadline ratelimit.Instant) error {
	switch {
	case r.RetryAfter == Never:
		return r.Err()
	case r.RetryAfter != Unknown && now.Add(r.RetryAfter) > deadline:
		return ErrDeadline
	default:
		return nil
	}
}

func (b *base) finishLocked(w *waiter, err error) {
	w.Value.err = err
	b.queue.Leave(w, time.Time{})
	w.Wake(time.Time{})
}

// serveLocked passes the waiters that are due by now, each as of its due time.
// It returns when the next is due, or EndOfTime if that cannot be known.
func (b *base) serveLocked(now ratelimit.Instant) ratelimit.Instant {
	for b.queue.Len() > 0 {
		w := b.queue.First()
		r := b.meter.decide(w.Value.arrived, w.Cost)
		if r.RetryAfter == Unknown {
			break
		}
		if r.RetryAfter == Never {
			b.finishLocked(w, r.Err())
			b.forecast.stale = true
			continue
		}
		due := w.Value.arrived.Add(r.RetryAfter)
		if !r.OK && due > now {
			return due
		}
		if due.Add(waitqueue.MaxLateness) < now {
			due, b.forecast.stale = now, true
		}
		b.meter.decide(due, w.Cost)
		b.meter.charge(w.Cost)
		b.finishLocked(w, nil)
	}
	return ratelimit.EndOfTime
}

// behindQueueLocked answers a call that arrives while others wait.
func (b *base) behindQueueLocked(now ratelimit.Instant, cost int) Result {
	if cost == 0 {
		return ratelimit.Passed(0)
	}
	f := &b.forecast
	if f.stale {
		f.reset(b.meter, now)
		for w := range b.queue.All() {
			if !f.add(w.Cost) {
				break
			}
		}
	}
	r := f.meter.decide(f.end, cost)
	if r.RetryAfter == Never || r.RetryAfter == Unknown {
		r.Remaining = 0
		return r
	}
	return ratelimit.RefusedUntil(f.end.Add(r.RetryAfter), now, 0)
}

// failFutileLocked ends the waits that cannot pass in time under new settings.
func (b *base) failFutileLocked(now ratelimit.Instant) {
	if b.queue.Len() == 0 {
		return
	}
	f := &b.forecast
	f.reset(b.meter, now)
	for w := range b.queue.All() {
		if err := futile(f.meter.decide(f.end, w.Cost), f.end, w.Value.deadline); err != nil {
			b.finishLocked(w, err)
		} else {
			f.add(w.Cost)
		}
	}
}

// forecast is a copy of the meter on which the whole queue has been served. It
// tells a new call exactly when it would pass.
type forecast struct {
	meter meter
	// end is when the last waiter passes.
	end   ratelimit.Instant
	stale bool
}

func (f *forecast) reset(from meter, now ratelimit.Instant) {
	f.meter, f.end, f.stale = from.forecast(f.meter), now, false
}

// add serves one more call, and reports whether its turn can be foreseen.
func (f *forecast) add(cost int) bool {
	r := f.meter.decide(f.end, cost)
	if r.RetryAfter == Never || r.RetryAfter == Unknown {
		return false
	}
	f.end = f.end.Add(r.RetryAfter)
	f.meter.decide(f.end, cost)
	f.meter.charge(cost)
	return true
}
