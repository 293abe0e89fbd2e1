package adaptive

import (
	"sync"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
)

// longestSilence is how long a stream that has begun may send nothing and keep its slot.
// It outlasts the gap in a model's answer while another's long prompt is read.
const longestSilence = 5 * time.Second

// Stream follows an answer that is sent as a series of events. It is safe for
// concurrent use.
//
// Some streams use the service until they end, as a language model's answers do, and
// others only idle. A route's are taken to work once the service is seen to end them
// after a steady run of events. From then on each holds its slot in the adaptive
// limit to the end, and its delay is that of its first event.
type Stream struct {
	decision Decision
	holds    bool

	mu     sync.Mutex
	events gate.Stream
	// watched is false for a call that has no slot to hold, and once the stream is done.
	watched bool
	// release gives the slot back.
	release *time.Timer
}

// Stream is for a call whose answer turns out to be a stream. Call [Stream.Event] for each
// event, and [Stream.Done] in place of [Decision.Done]. If the route's streams are not
// known to work, the call is [Decision.Answered] with [Success] after grace.
//
// The middleware, the proxy and the gRPC server interceptor do this themselves.
func (d Decision) Stream(grace time.Duration) *Stream {
	s := &Stream{decision: d}
	if d.entry == nil || d.entry.exempt {
		return s
	}
	if p := d.entry.pool; d.gatePermit.In(p.Gate) && !d.nested {
		s.events, s.watched = p.Gate.Stream(d.gatePermit, p.RouteFor(d.route)), true
	}
	// A breaker cannot wait for the end of its probe.
	switch s.holds = s.events.Holds && !d.breakerPermit.IsProbe(); {
	case s.holds:
	case grace > 0:
		s.release = time.AfterFunc(grace, func() { s.decision.Answered(Success) })
	default:
		d.Answered(Success)
	}
	return s
}

// Holds reports whether the stream is one that keeps its slot to the end.
func (s *Stream) Holds() bool { return s.holds }

// Event notes that an event is being sent.
func (s *Stream) Event() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.watched {
		return
	}
	if latency := s.events.Event(); latency > 0 {
		s.decision.route.Time(latency)
	}
	if s.holds && s.release == nil {
		s.release = time.AfterFunc(longestSilence, s.releaseIfSilent)
	}
}

func (s *Stream) releaseIfSilent() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.watched {
		return
	}
	if left := longestSilence - s.events.Silence(); left > 0 {
		s.release.Reset(left)
		return
	}
	s.events.End(false)
	s.decision.Answered(Success)
}

// Done is [Decision.Done]. Give [Success] only if the service ended the stream, and
// [Ignored] if its client left. A stream whose client had an event still counts as a success.
func (s *Stream) Done(outcome Outcome) {
	s.Answered(outcome)
	s.decision.lease.End()
}

// Answered is Done for a call that has yet to be settled. Follow it with [Decision.Done].
func (s *Stream) Answered(outcome Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.release != nil {
		s.release.Stop()
	}
	s.watched = false
	if s.events.End(outcome == Success); outcome == Ignored && s.holds && s.events.Begun() {
		outcome = Success
	}
	s.decision.Answered(outcome)
}
