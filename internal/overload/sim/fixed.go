package sim

import (
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// Fixed plays calls through plain concurrency limits: for each backend, one for
// each phase. All replicas count against the same limit, as if they shared a store.
func Fixed(s scenario.Scenario, calls []scenario.Call, limits ...[]int) *scenario.Score {
	score, _ := playFixed(s, calls, func(backend, phase int) int { return limits[backend][phase] })
	return score
}

// Unlimited plays calls with no limiter.
func Unlimited(s scenario.Scenario, calls []scenario.Call) *scenario.Score {
	return newRun(s, calls).play(calls)
}

// BestFixed returns the limits for [Fixed] that, with hindsight, give each
// backend and phase its highest goodput on these very calls.
func BestFixed(s scenario.Scenario, calls []scenario.Call) [][]int {
	s = s.WithDefaults()
	limits := make([][]int, len(s.Backends))
	for backend := range s.Backends {
		for phase := range s.Phases {
			var own []scenario.Call
			for _, c := range calls {
				if c.Phase == phase && s.Routes[c.Route].Backend == backend {
					own = append(own, c)
				}
			}
			limits[backend] = append(limits[backend], bestLimit(s, own, backend, phase))
		}
	}
	return limits
}

// bestLimit takes only the calls of that backend and phase.
func bestLimit(s scenario.Scenario, calls []scenario.Call, backend, phase int) int {
	scored := slices.ContainsFunc(s.Routes, func(r scenario.Route) bool { return r.Backend == backend && !r.Bystander })
	if !scored || s.Backends[backend].Service == scenario.Ample {
		return math.MaxInt
	}
	// A limit under the number of slots only leaves some idle, unless a direct
	// client takes them. Above it, goodput has one peak.
	least := s.Backends[backend].SlotsIn(phase)
	if slices.ContainsFunc(s.Routes, func(r scenario.Route) bool { return r.Backend == backend && r.Direct }) {
		least = (least + 1) / 2
	}
	var best time.Duration
	limit := least
	search := func(direction int) {
		for extra, worse := 0, 0; worse < 3 && least+direction*extra > 0 && !s.Phases[phase].Warmup; extra += 1 + extra/3 {
			tried := least + direction*extra
			score, refused := playFixed(s, calls, func(_, _ int) int { return tried })
			switch good := score.GoodWork(phase); {
			case good > best:
				best, limit, worse = good, tried, 0
			case good < best-best/200:
				worse++
			}
			if !refused && direction > 0 {
				return
			}
		}
	}
	// A smaller batch is quicker, so there the peak may lie below.
	if search(1); s.Backends[backend].Service == scenario.Batching {
		search(-1)
	}
	return limit
}

func playFixed(s scenario.Scenario, calls []scenario.Call, limit func(backend, phase int) int) (score *scenario.Score, refused bool) {
	w := newRun(s, calls)
	f := &fixed{unlimited: unlimited{w}, limit: limit, inFlight: make([]int, len(w.backends))}
	for i := range w.replicas {
		w.replicas[i] = f
	}
	return w.play(calls), f.refused
}

type fixed struct {
	unlimited
	limit func(backend, phase int) int
	// inFlight has a count for each backend.
	inFlight []int
	refused  bool
}

func (f *fixed) arrive(r *request) {
	backend := f.scenario.Routes[r.Route].Backend
	if f.inFlight[backend] >= f.limit(backend, f.phase) {
		f.refused = true
		f.refuse(r)
		return
	}
	f.inFlight[backend]++
	f.serve(r)
}

func (f *fixed) done(r *request, _ gate.Outcome) { f.inFlight[f.scenario.Routes[r.Route].Backend]-- }

// unlimited admits every request.
type unlimited struct{ *run }

func (u unlimited) arrive(r *request) { u.serve(r) }

func (unlimited) opened(*request) {}

func (unlimited) emitted(*request) {}

func (unlimited) done(*request, gate.Outcome) {}

func (unlimited) tick() time.Duration { return never }
