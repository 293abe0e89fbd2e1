package pace

import (
	"container/list"

	"github.com/adaptived/adaptived/adaptive"
)

// waiter is a call that waits for its turn.
type waiter struct {
	scope    scope
	priority adaptive.Priority
	// left is closed when the throttle takes the call from the queue: with a turn, or else to start again.
	left chan struct{}
	turn turn

	// element is nil once the call has left.
	element *list.Element
}

// queue serves the highest priority first, and within one the keys in round robin,
// since a server's limit counts calls. The zero queue is empty.
type queue struct {
	classes [adaptive.Critical - adaptive.Low + 1]class
	length  int
}

// class is the waiters of one priority.
type class struct {
	length int
	lines  map[uint64]*line
	// round holds the lines, with the next to be served in front.
	round list.List
}

// line is the waiters of one key, oldest first.
type line struct {
	waiters list.List
	place   *list.Element
}

func (q *queue) classOf(p adaptive.Priority) *class { return &q.classes[p-adaptive.Low] }

// ahead returns the most waiters that could go before a new call.
func (q *queue) ahead(priority adaptive.Priority, key uint64) (n int) {
	for p := priority + 1; p <= adaptive.Critical; p++ {
		n += q.classOf(p).length
	}
	c, rounds := q.classOf(priority), 1
	if l := c.lines[key]; l != nil {
		rounds += l.waiters.Len()
	}
	return n + min(c.length, rounds*len(c.lines))
}

func (q *queue) push(w *waiter) {
	c := q.classOf(w.priority)
	l := c.lines[w.scope.key]
	if l == nil {
		if l = new(line); c.lines == nil {
			c.lines = map[uint64]*line{}
		}
		l.place, c.lines[w.scope.key] = c.round.PushBack(l), l
	}
	w.element = l.waiters.PushBack(w)
	c.length++
	q.length++
}

// pop removes the waiter whose turn it is. It needs one that waits.
func (q *queue) pop() *waiter {
	p := adaptive.Critical
	for q.classOf(p).length == 0 {
		p--
	}
	c := q.classOf(p)
	l := c.round.Front().Value.(*line)
	c.round.MoveToBack(l.place)
	w := l.waiters.Front().Value.(*waiter)
	q.remove(w)
	return w
}

func (q *queue) remove(w *waiter) {
	c := q.classOf(w.priority)
	l := c.lines[w.scope.key]
	if l.waiters.Remove(w.element); l.waiters.Len() == 0 {
		c.round.Remove(l.place)
		delete(c.lines, w.scope.key)
	}
	w.element = nil
	c.length--
	q.length--
}
