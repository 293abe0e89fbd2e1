package gate

import (
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

// timings collects the starts and ends of timed calls between ticks.
type timings struct {
	last    uint64
	started []law.Start
	ended   []law.End
	streams []law.StreamEnd
}

// start returns the call's number, which is never 0.
func (t *timings) start(now time.Duration, concurrency int, route *law.Route) uint64 {
	t.last++
	t.started = append(t.started, law.Start{Number: t.last, At: now, Concurrency: concurrency, Route: route})
	return t.last
}

// end completes the End of a timed call, which is then timed no longer, and returns its latency.
func (t *timings) end(call *callState, now time.Duration, end law.End) time.Duration {
	end.Number, end.Concurrency, end.Latency, end.Route = call.timing, call.concurrency, now-call.since, call.route.ofLaw()
	t.ended, call.timing = append(t.ended, end), 0
	return end.Latency
}

// handOver moves what has been collected into s, and reuses the memory that s held.
func (t *timings) handOver(s *law.Sample) {
	s.Started, t.started = t.started, s.Started[:0]
	s.Ended, t.ended = t.ended, s.Ended[:0]
	s.Streams, t.streams = t.streams, s.Streams[:0]
}
