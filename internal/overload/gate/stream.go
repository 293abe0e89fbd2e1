package gate

import (
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

// Stream follows an answer that comes as events, also once its slot has been given
// back: that is how a route's streams are found to be worth a slot. It is not safe
// for concurrent use.
type Stream struct {
	// Holds says that the stream should keep its slot to the end.
	Holds bool

	permit Permit
	gate   *Gate
	// route is nil once the stream has ended.
	route  *Route
	events int
	// since is when the call was admitted, or else when its stream opened.
	since, firstAt, lastAt time.Duration
}

// Stream starts to follow the call of p, which was admitted on route.
func (g *Gate) Stream(p Permit, route *Route) Stream {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := Stream{permit: p, gate: g, route: route, since: g.clock.nowLocked()}
	if t := p.callState; p.Live() && t.tracked {
		s.since, s.Holds = t.since, t.route.ofLaw().HoldsStreams()
	}
	return s
}

// Event notes an event. For the first of a timed call that holds its slot, it returns the latency.
func (s *Stream) Event() (latency time.Duration) {
	s.lastAt = s.gate.clock.peek()
	if s.events++; s.events > 1 {
		return 0
	}
	if s.firstAt = s.lastAt; !s.Holds {
		return 0
	}
	g, t := s.gate, s.permit.callState
	g.mu.Lock()
	defer g.mu.Unlock()
	if !s.permit.Live() || t.timing == 0 {
		return 0
	}
	g.wakeLocked()
	return g.timings.end(t, g.clock.nowLocked(), law.End{Succeeded: true, FirstEvent: true})
}

// Begun reports whether there has been an event.
func (s *Stream) Begun() bool { return s.events > 0 }

// Silence is the time since the last event.
func (s *Stream) Silence() time.Duration { return s.gate.clock.peek() - s.lastAt }

// End tells the law what kind of stream it was. completed says that the service ended
// it, and not its client. Only the first End has an effect. It does not free the slot.
func (s *Stream) End(completed bool) {
	route, g := s.route, s.gate
	if s.route = nil; route == nil || !s.Begun() {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.stopped {
		g.wakeLocked()
		g.timings.streams = append(g.timings.streams, law.StreamEnd{Route: &route.law,
			Events: s.events, Wait: s.firstAt - s.since, Tail: s.lastAt - s.firstAt, Completed: completed,
		})
	}
}
