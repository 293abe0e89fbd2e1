package law

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	// A stream works if the service ends it after at least leastEvents, which took at least
	// leastTail and came at most longestEventGap apart on average. Notifications are
	// rarer, and go on until their client leaves.
	leastEvents, leastTail, longestEventGap = 4, 20 * time.Millisecond, time.Second
	// A route's streams hold their slots while workingShare of the last streamMemory worked.
	// It is low, since the clients of working streams hang up too.
	workingShare, streamMemory = 0.25, 64
	// A first event may take this part of the allowance, which leaves the rest for a wait at the gate.
	lateEventShare = 0.5
)

// StreamEnd is the end of a streamed answer, whether or not it still held a slot.
type StreamEnd struct {
	Route *Route
	// Events is at least 1. Wait is the time to the first, and Tail from there to the last.
	Events     int
	Wait, Tail time.Duration
	// Completed says that the service ended it, and not its client.
	Completed bool
}

func (e StreamEnd) works() bool {
	return e.Completed && e.Events >= leastEvents && e.Tail >= leastTail && e.Tail < time.Duration(e.Events)*longestEventGap
}

// streams is what a route's streams have shown. Its means are in seconds.
type streams struct {
	held atomic.Bool
	// working is the share of streams that worked. tail is their time after the first event, and gap that between events.
	working, tail, gap average
	// wait is the time to the first event of a stream that does not queue, and
	// deviation how far one usually is from that. They rest on so many waits.
	wait, deviation, waits float64
	learnedAt              time.Duration
}

// HoldsStreams reports whether the route's streams hold their slots to the end. r may be nil.
func (r *Route) HoldsStreams() bool { return r != nil && r.streams.held.Load() }

// add follows a stream's end, and reports whether the route's streams now hold their slots and did not, or the reverse.
func (t *streams) add(end StreamEnd) (changed bool) {
	if end.works() {
		t.working.add(1, streamMemory)
		t.tail.add(end.Tail.Seconds(), streamMemory)
		t.gap.add(end.Tail.Seconds()/float64(end.Events-1), streamMemory)
	} else {
		t.working.add(0, streamMemory)
	}
	held := t.working.mean >= workingShare
	if changed = t.held.Swap(held) != held; changed && held {
		// Of the streams of a service that is overloaded from its start, the first to end did not queue.
		t.resetWait(end.Wait.Seconds())
	}
	return changed
}

// learnWait takes the wait of a stream that found a free slot.
func (t *streams) learnWait(wait, now time.Duration) {
	t.waits++
	weight := baselineWeight(t.waits, now-t.learnedAt)
	t.deviation += weight * (math.Abs(wait.Seconds()-t.wait) - t.deviation)
	t.wait += weight * (wait.Seconds() - t.wait)
	t.learnedAt = now
}

// resetWait makes wait the usual, until the next few streams have been seen.
func (t *streams) resetWait(wait float64) { t.wait, t.waits = wait, 1 }

// margin is how far over the usual a wait may be with no queue. A call that joins
// a batch must first let the pass that is under way end, which takes one gap.
func (t *streams) margin() float64 { return t.deviation + t.gap.mean }

// tolerated is how far over the usual a wait may be before it is late.
func (t *streams) tolerated(c Config) float64 { return t.margin() + lateEventShare*t.allowance(c) }

func (t *streams) allowance(c Config) float64 { return c.forWork(t.length()).Allowance.Seconds() }

// length is how long a stream holds its slot with no queue, or 0 if it does not.
func (t *streams) length() time.Duration {
	if !t.held.Load() {
		return 0
	}
	return seconds(t.wait + t.tail.mean)
}

// learnStreams follows the streams that have ended, and returns the lanes of the routes that have changed.
func (p *scope) learnStreams(ends []StreamEnd) (changed laneSet) {
	for _, end := range ends {
		r := end.Route
		if !r.streams.add(end) {
			continue
		}
		p.hasStreams = true
		p.history.forget(r)
		if lane := p.laneOf(r); lane != Spared {
			changed |= 1 << lane
		}
	}
	return changed
}
