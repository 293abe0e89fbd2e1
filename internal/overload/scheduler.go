package overload

import (
	"runtime/metrics"
	"time"
)

// crowdedFor bridges the moments when a busy scheduler's queue is empty.
const crowdedFor = 250 * time.Millisecond

// scheduler notices when this process has more goroutines to run than it can.
type scheduler struct {
	samples              [2]metrics.Sample
	lastAt, crowdedUntil time.Duration

	// perCall is the time between admissions over a whole readInterval: in one
	// tick, a brief lull would pass for a stalled service.
	perCall  time.Duration
	admitted uint64
}

func newScheduler() *scheduler {
	return &scheduler{samples: [...]metrics.Sample{
		{Name: "/sched/goroutines/runnable:goroutines"},
		{Name: "/sched/gomaxprocs:threads"},
	}}
}

// crowded takes the calls admitted since it last ran. A queue that such traffic
// clears within harmlessDelay is not worth the cost of yielding.
func (s *scheduler) crowded(now time.Duration, admitted uint64, harmlessDelay time.Duration) bool {
	if s.admitted += admitted; now-s.lastAt >= readInterval {
		s.perCall, s.lastAt, s.admitted = (now-s.lastAt)/time.Duration(s.admitted+1), now, 0
	}
	metrics.Read(s.samples[:])
	runnable, processors := s.samples[0].Value.Uint64(), s.samples[1].Value.Uint64()
	if runnable > 2*processors && time.Duration(runnable)*s.perCall > harmlessDelay {
		s.crowdedUntil = now + crowdedFor
	}
	return now < s.crowdedUntil
}
