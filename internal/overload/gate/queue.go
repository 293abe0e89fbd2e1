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
// that pass hardly wait.
type queue struct {
	byRank [ranks]rankQueue
	// occupied has a bit for each rank that waits.
	occupied uint16
	length   int
	// pushed counts every call that has waited.
	pushed uint64

	capacity int
	maxWait  time.Duration
}

type rankQueue struct {
	oldest, newest *callState
	overflowing    bool
}

func (q *queue) full() bool { return q.length > 0 && q.length >= q.capacity }

// lowest and highest need a call that waits.
func (q *queue) lowest() rank  { return rank(bits.TrailingZeros16(q.occupied)) }
func (q *queue) highest() rank { return rank(bits.Len16(q.occupied) - 1) }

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
	if t.resolved == nil {
		t.resolved = make(chan bool, 1)
	}
	l := &q.byRank[t.rank]
	t.queued, t.since, t.older = true, now, l.newest
	if l.newest != nil {
		l.newest.newer = t
	} else {
		l.oldest = t
	}
	l.newest = t
	q.occupied |= 1 << t.rank
	q.length++
	q.pushed++
	if q.full() {
		q.byRank[q.lowest()].overflowing = true
	}
	return displaced
}

// next returns the call to serve. It needs one that waits.
func (q *queue) next() *callState {
	l := &q.byRank[q.highest()]
	if l.overflowing {
		return l.newest
	}
	return l.oldest
}

// expired returns a call that has waited too long, still queued, or nil.
// Higher ranks come first.
func (q *queue) expired(now time.Duration) *callState {
	for left := q.occupied; left != 0; {
		r := bits.Len16(left) - 1
		if l := &q.byRank[r]; now-l.oldest.since > q.maxWait {
			l.overflowing = true
			return l.oldest
		}
		left &^= 1 << r
	}
	return nil
}

func (q *queue) remove(t *callState) {
	l := &q.byRank[t.rank]
	if t.older != nil {
		t.older.newer = t.newer
	} else {
		l.oldest = t.newer
	}
	if t.newer != nil {
		t.newer.older = t.older
	} else {
		l.newest = t.older
	}
	t.queued, t.older, t.newer = false, nil, nil
	q.length--
	if l.oldest == nil {
		l.overflowing = false
		q.occupied &^= 1 << t.rank
	}
}
