package adaptive

import (
	"runtime/metrics"
	"time"
)

// crowdedFor bridges the moments when a busy scheduler's queue is empty.
const crowdedFor = 250 * time.Millisecond

// scheduler notices when this process has more goroutines to run than it can.
type scheduler struct {
	samples      [2]metrics.Sample
	crowdedUntil time.Duration
}

func newScheduler() *scheduler {
	return &scheduler{samples: [...]metrics.Sample{
		{Name: "/sched/goroutines/runnable:goroutines"},
		{Name: "/sched/gomaxprocs:threads"},
	}}
}

func (s *scheduler) crowded(now time.Duration) bool {
	metrics.Read(s.samples[:])
	if runnable, processors := s.samples[0].Value.Uint64(), s.samples[1].Value.Uint64(); runnable > 2*processors {
		s.crowdedUntil = now + crowdedFor
	}
	return now < s.crowdedUntil
}
