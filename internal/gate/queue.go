package gate

import "time"

// queue holds the calls that wait a moment for a place. Without it a small
// limit would stand idle in the gaps between random arrivals.
//
// It serves the oldest call first, which absorbs a burst with no loss. Once it
// overflows, some calls are lost whatever it does, so it serves the newest
// first until it is empty again, and those that pass hardly wait.
type queue struct {
	oldest, newest *ticket
	length         int
	overflowing    bool
	// pushed counts every call that has waited.
	pushed uint64

	capacity int
	maxWait  time.Duration
}

func (q *queue) full() bool { return q.length > 0 && q.length >= q.capacity }

func (q *queue) push(t *ticket, now time.Duration) bool {
	if q.full() {
		return false
	}
	if t.resolved == nil {
		t.resolved = make(chan bool, 1)
	}
	t.queued, t.since, t.older = true, now, q.newest
	if q.newest != nil {
		q.newest.newer = t
	} else {
		q.oldest = t
	}
	q.newest = t
	q.length++
	q.pushed++
	q.overflowing = q.overflowing || q.full()
	return true
}

func (q *queue) next() *ticket {
	if q.overflowing {
		return q.newest
	}
	return q.oldest
}

func (q *queue) popExpired(now time.Duration) *ticket {
	t := q.oldest
	if t == nil || now-t.since <= q.maxWait {
		return nil
	}
	q.overflowing = true
	q.remove(t)
	return t
}

func (q *queue) remove(t *ticket) {
	if t.older != nil {
		t.older.newer = t.newer
	} else {
		q.oldest = t.newer
	}
	if t.newer != nil {
		t.newer.older = t.older
	} else {
		q.newest = t.older
	}
	t.queued, t.older, t.newer = false, nil, nil
	if q.length--; q.length == 0 {
		q.overflowing = false
	}
}
