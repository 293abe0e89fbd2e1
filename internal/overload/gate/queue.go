package gate

import (
	"math/bits"
	"time"
)

// queue holds the calls that wait a moment for a slot. Without it a small
// limit would stand idle in the gaps between random arrivals.
//
// It serves the highest rank first, and within a rank the oldest call, which
// absorbs a burst with no loss. Once a rank overflows, some of its calls are
// lost whatever is done, so its newest go first until none is left, and those
// that pass hardly wait. So it is too once the oldest are late.
//
// As in CoDel, a queue that empties soon is no overload. So a call is refused for
// being late only once the queue stands: see drain.
type queue struct {
	byRank [ranks]rankQueue
	// occupied has a bit for each rank that waits.
	occupied uint16
	length   int
	// pushed counts the calls that have begun to wait since the last sample.
	pushed int

	// capacity is how many calls a standing queue holds. A call is late after maxWait.
	capacity int
	maxWait  time.Duration
	drain    drain
}

type rankQueue struct {
	callList
	overflowing bool
}

func (q *queue) full() bool { return q.length > 0 && q.length >= max(q.capacity, q.drain.capacity()) }

// lowest and highest need a call that waits.
func (q *queue) lowest() rank  { return rank(bits.TrailingZeros16(q.occupied)) }
func (q *queue) highest() rank { return rank(bits.Len16(q.occupied) - 1) }

// holdsPriorityOver reports whether a call of a higher priority waits.
func (q *queue) holdsPriorityOver(priority uint8) bool { return q.occupied>>rankOf(priority+1, 0) != 0 }

// cutoff is the lowest rank that may be pushed.
func (q *queue) cutoff() rank {
	if q.full() {
		return q.lowest() + 1
	}
	return 0
}

// push adds t, which is not under the cutoff. If the queue was full, it returns
// the call that has to make way, still queued.
func (q *queue) push(t *callState, now time.Duration) (displaced *callState) {
	if q.full() {
		displaced = q.byRank[q.lowest()].oldest
	}
	if q.length == 0 {
		q.drain.begin(now)
	}
	t.beginWait(now)
	q.byRank[t.rank].append(t)
	q.occupied |= 1 << t.rank
	q.length++
	q.pushed++
	if q.full() {
		q.byRank[q.lowest()].overflowing = true
		q.drain.stand(now)
	}
	return displaced
}

// next returns the call to serve. It needs one that waits.
//
// A key's rank falls as its calls pile up, so in a surge the late calls outrank
// the new ones. Within a priority, a call that is on time therefore goes first.
func (q *queue) next(now time.Duration) *callState {
	top := q.highest()
	for below := range top%rank(shareUses) + 1 {
		if t := q.byRank[top-below].next(); t != nil && !q.isLate(t, now) {
			return t
		}
	}
	return q.byRank[top].next()
}

func (l *rankQueue) next() *callState {
	if l.overflowing {
		return l.newest
	}
	return l.oldest
}

func (q *queue) isLate(t *callState, now time.Duration) bool { return now-t.since > q.maxWait }

// late returns a call that has waited for over maxWait, still queued, or nil.
// It looks at the ranks under the one given, the highest first.
func (q *queue) late(now time.Duration, under rank) *callState {
	for left := q.occupied & (1<<under - 1); left != 0; {
		r := bits.Len16(left) - 1
		if l := &q.byRank[r]; q.isLate(l.oldest, now) {
			l.overflowing = true
			return l.oldest
		}
		left &^= 1 << r
	}
	return nil
}

func (q *queue) remove(t *callState) {
	l := &q.byRank[t.rank]
	l.remove(t)
	q.length--
	if l.oldest == nil {
		l.overflowing = false
		q.occupied &^= 1 << t.rank
	}
}
