package law

import (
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
	// A route's tail is measured anew once it is off by this factor.
	tailTolerance = 1.5
	// A route with this share of streams is expected to answer each call with one.
	onlyStreams = 0.9
)

// StreamEnd is the end of a streamed answer, whether or not it still held a slot.
type StreamEnd struct {
	Route *Route
	// Events is at least 1, and Tail is the time from the first to the last.
	Events int
	Tail   time.Duration
	// Completed says that the service ended it, and not its client.
	Completed bool
}

func (e StreamEnd) works() bool {
	return e.Completed && e.Events >= leastEvents && e.Tail >= leastTail && e.Tail < time.Duration(e.Events)*longestEventGap
}

// streams is what a route's streams have shown.
//
// A stream that works holds its slot to the end, but only the wait for its first event is
// delay. So its latency is taken to be that wait plus the route's usual tail. A long answer
// is then no slow one, and concurrency is still throughput times latency, as the curve assumes.
type streams struct {
	held atomic.Bool
	// tail is 0 unless held. It moves in rare steps, since each looks like a change in the service.
	tail time.Duration
	// working is the share of streams that worked, and tails their mean tail in seconds.
	working, tails average
	// share is that of the streams among the route's successes, while they are held.
	share average
}

// HoldsStreams reports whether the route's streams hold their slots to the end. r may be nil.
func (r *Route) HoldsStreams() bool { return r != nil && r.streams.held.Load() }

// add follows a stream's end, and reports whether the tail has changed.
func (t *streams) add(end StreamEnd) (changed bool) {
	if end.works() {
		t.working.add(1, streamMemory)
		t.tails.add(end.Tail.Seconds(), streamMemory)
	} else {
		t.working.add(0, streamMemory)
	}
	var tail time.Duration
	if t.working.mean >= workingShare {
		tail = seconds(t.tails.mean)
	}
	if float64(max(tail, t.tail)) <= tailTolerance*float64(min(tail, t.tail)) {
		return false
	}
	t.tail = tail
	t.held.Store(tail > 0)
	return true
}

// expectedTail is what to add to a call that has yet to show whether it is a stream.
func (t *streams) expectedTail() time.Duration {
	if t.share.after(1, 1) < onlyStreams {
		return 0
	}
	return t.tail
}

// addTails gives the calls of routes that hold their streams the latencies that the law goes by.
func addTails(s Sample) {
	for i := range s.Started {
		if start := &s.Started[i]; start.Route.HoldsStreams() {
			start.Tail = start.Route.streams.expectedTail()
		}
	}
	for i := range s.Ended {
		end := &s.Ended[i]
		if !end.Route.HoldsStreams() {
			continue
		}
		switch t := &end.Route.streams; {
		case end.FirstEvent:
			t.share.add(1, streamMemory)
			end.Tail = t.tail
		case end.Succeeded:
			t.share.add(0, streamMemory)
			// A plain answer is its own tail. One that comes at once, such as a 400, is no quicker service.
			end.Tail = max(0, t.expectedTail()-end.Latency)
		default:
			end.Tail = t.expectedTail()
		}
		end.Latency += end.Tail
	}
}

// learnStreams follows the streams that have ended, and returns the lanes in which a tail has changed.
func (p *scope) learnStreams(ends []StreamEnd) (changed laneSet) {
	for _, end := range ends {
		r, before := end.Route, end.Route.streams.tail
		if !r.streams.add(end) {
			continue
		}
		p.history.shiftTails(r, before)
		if lane := p.laneOf(r); lane != Spared {
			changed |= 1 << lane
		}
	}
	return changed
}
