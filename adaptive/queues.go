package adaptive

import (
	"cmp"
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// queues holds the calls that wait for a rule, in one line for each quota. Only
// the first in a line tries the quota, and a call is charged only when it passes,
// so one that leaves is owed nothing.
type queues struct {
	waiting atomic.Int32

	mu    sync.Mutex
	lines map[keytable.ID]*line
}

type line struct {
	id      keytable.ID
	waiters list.List // of *waiter
	cost    int
}

type waiter struct {
	line    *line
	element *list.Element
	cost    int
	// turn asks the waiter to try again, as of the time that it carries.
	turn chan time.Time
}

func (n *line) wakeFirst(at time.Time) {
	select {
	case n.waiters.Front().Value.(*waiter).turn <- at:
	default:
	}
}

// lineID is the same under all of a rule's limits, so that a line keeps its order
// when the limit changes. Calls that wait for an overflow account's places share a line.
func (b *bill) lineID(it *item) keytable.ID {
	rule, c := it.clause.rule, b.chargeOf(it)
	if c.Overflowed && rule.holds {
		return keytable.ID{Counter: rule.family}
	}
	return keytable.ID{Counter: rule.family, KeyHash: c.ID.KeyHash}
}

// lookAhead tells b's charges what queues before them, so that b overtakes nobody.
func (q *queues) lookAhead(b *bill) {
	if b.mayWait {
		q.eachLine(b, func(it *item, n *line) { b.chargeOf(it).Ahead = n.cost })
	}
}

// wakeFor follows a refund of b's local charges, and perhaps of the shared ones.
// Only a call that waits for a place does not know when to try again.
func (q *queues) wakeFor(b *bill, sharedToo bool) {
	q.eachLine(b, func(it *item, n *line) {
		if rule := it.clause.rule; rule.holds && (sharedToo || !rule.shared) {
			n.wakeFirst(time.Now())
		}
	})
}

func (q *queues) eachLine(b *bill, visit func(*item, *line)) {
	if q.waiting.Load() == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range b.items {
		it := &b.items[i]
		if n := q.lines[b.lineID(it)]; n != nil {
			visit(it, n)
		}
	}
}

// hasRoom reports whether a charge could join a line.
func (q *queues) hasRoom(id keytable.ID, c *keytable.Charge) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.fitsLocked(cmp.Or(q.lines[id], new(line)), c)
}

func (q *queues) fitsLocked(n *line, c *keytable.Charge) bool {
	spec := c.Limit.Spec()
	// No line takes the last places, so one key cannot keep the others from waiting.
	return n.waiters.Len() < MaxWaiters-int(q.waiting.Load()) && (spec.Algorithm != LeakyBucket || n.cost+c.Cost <= spec.Burst)
}

// join puts a call at the end of a line, if accepts agrees to the cost that is
// ahead. It returns nil if not, or if the line is full.
func (q *queues) join(id keytable.ID, c *keytable.Charge, accepts func(ahead int) bool) (w *waiter, first bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := q.lines[id]
	if n == nil {
		n = &line{id: id}
	}
	if !q.fitsLocked(n, c) || !accepts(n.cost) {
		return nil, false
	}
	if q.lines == nil {
		q.lines = map[keytable.ID]*line{}
	}
	w = &waiter{line: n, cost: c.Cost, turn: make(chan time.Time, 1)}
	q.lines[n.id], w.element = n, n.waiters.PushBack(w)
	n.cost += w.cost
	q.waiting.Add(1)
	return w, n.waiters.Len() == 1
}

// leave takes w out of its line. If w was first, the next tries as of at.
func (q *queues) leave(w *waiter, at time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := w.line
	wasFirst := n.waiters.Front() == w.element
	n.waiters.Remove(w.element)
	n.cost -= w.cost
	q.waiting.Add(-1)
	if n.waiters.Len() == 0 {
		delete(q.lines, n.id)
	} else if wasFirst {
		n.wakeFirst(at)
	}
}
