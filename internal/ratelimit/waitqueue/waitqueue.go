// Package waitqueue holds the calls that wait for one limit, first come first
// served. The stand-alone limiters and the rules both wait in it.
//
// Only the first waiter sleeps until the limit will have room; the others sleep
// until they are first. A call is charged only when it passes, so one that leaves
// needs no refund, and a changed limit applies to all that still wait.
package waitqueue

import (
	"container/list"
	"context"
	"iter"
	"time"
)

const (
	// MaxWaiters bounds the calls that wait for one limiter, or for all rules together.
	MaxWaiters = 10_000
	// MaxLateness is how late a waiter may wake and still be charged as of the time
	// that it was due. Backdating keeps late timers from lowering the rate. Without
	// a bound, a whole queue would pass at once after a pause of the process.
	MaxLateness = time.Second
)

// Queue is guarded by its owner's lock. The zero Queue is empty.
type Queue[T any] struct {
	waiters list.List
	cost    int
}

// Waiter is one call in a [Queue], with what the owner keeps about it.
type Waiter[T any] struct {
	Cost  int
	Value T

	// element is nil once the call has left.
	element *list.Element
	woken   chan time.Time
}

// Len is the number of waiters.
func (q *Queue[T]) Len() int { return q.waiters.Len() }

// Cost is the sum of the waiters' costs.
func (q *Queue[T]) Cost() int { return q.cost }

// First needs a queue that is not empty.
func (q *Queue[T]) First() *Waiter[T] { return q.waiters.Front().Value.(*Waiter[T]) }

// All yields the waiters in order. The one that was yielded may leave meanwhile.
func (q *Queue[T]) All() iter.Seq[*Waiter[T]] {
	return func(yield func(*Waiter[T]) bool) {
		for e := q.waiters.Front(); e != nil; {
			w := e.Value.(*Waiter[T])
			if e = e.Next(); !yield(w) {
				return
			}
		}
	}
}

// Join puts a call at the end.
func (q *Queue[T]) Join(cost int, value T) *Waiter[T] {
	w := &Waiter[T]{Cost: cost, Value: value, woken: make(chan time.Time, 1)}
	w.element = q.waiters.PushBack(w)
	q.cost += cost
	return w
}

// Leave removes w. If w was first, it wakes the next with the time at.
func (q *Queue[T]) Leave(w *Waiter[T], at time.Time) {
	wasFirst := q.waiters.Front() == w.element
	q.waiters.Remove(w.element)
	q.cost -= w.Cost
	if w.element = nil; wasFirst && q.Len() > 0 {
		q.First().Wake(at)
	}
}

// Queued reports whether w has yet to leave.
func (w *Waiter[T]) Queued() bool { return w.element != nil }

// Wake ends w's present or next Sleep, which returns at.
func (w *Waiter[T]) Wake(at time.Time) {
	select {
	case w.woken <- at:
	default:
	}
}

// Sleep blocks until w is woken, the alarm is reached, interrupt is closed or ctx
// ends, and returns the time at which that was due. A zero alarm and a nil
// interrupt never come. Call it without the owner's lock.
func (w *Waiter[T]) Sleep(ctx context.Context, alarm time.Time, interrupt <-chan struct{}) (at time.Time, woken bool, err error) {
	var rings <-chan time.Time
	if !alarm.IsZero() {
		timer := time.NewTimer(time.Until(alarm))
		defer timer.Stop()
		rings = timer.C
	}
	select {
	case at = <-w.woken:
		return at, true, nil
	case <-rings:
		return alarm, false, nil
	case <-interrupt:
		return time.Now(), false, nil
	case <-ctx.Done():
		return time.Now(), false, ctx.Err()
	}
}
