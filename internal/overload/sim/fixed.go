package sim

import (
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// Fixed plays calls through a plain concurrency limit, one for each phase.
func Fixed(s scenario.Scenario, calls []scenario.Call, limits []int) *scenario.Score {
	score, _ := playFixed(s, calls, limits)
	return score
}

// Unlimited plays calls with no limiter.
func Unlimited(s scenario.Scenario, calls []scenario.Call) *scenario.Score {
	return Fixed(s, calls, slices.Repeat([]int{math.MaxInt}, len(s.Phases)))
}

// BestFixed returns the concurrency limit that, with hindsight, gives each
// phase its highest goodput on these very calls.
func BestFixed(s scenario.Scenario, calls []scenario.Call) []int {
	limits := make([]int, len(s.Phases))
	for phase, p := range s.Phases {
		count := 0
		for count < len(calls) && calls[count].Phase == phase {
			count++
		}
		own := calls[:count]
		calls = calls[count:]

		// A limit under the number of slots only leaves some idle. Above it,
		// goodput has one peak.
		var best time.Duration
		limits[phase] = p.Slots
		for extra, worse := 0, 0; worse < 3 && !p.Warmup; extra += 1 + extra/3 {
			score, refused := playFixed(s, own, slices.Repeat([]int{p.Slots + extra}, len(s.Phases)))
			switch good := score.GoodWork(phase); {
			case good > best:
				best, limits[phase], worse = good, p.Slots+extra, 0
			case good < best-best/200:
				worse++
			}
			if !refused {
				break
			}
		}
	}
	return limits
}

func playFixed(s scenario.Scenario, calls []scenario.Call, limits []int) (score *scenario.Score, refused bool) {
	f := &fixed{run: newRun(s, calls), limits: limits}
	f.limiter = f
	return f.play(calls), f.refused
}

type fixed struct {
	*run
	limits   []int
	inFlight int
	refused  bool
}

func (f *fixed) arrive(r *request) {
	if f.inFlight >= f.limits[f.phase] {
		f.refused = true
		f.refuse(r)
		return
	}
	f.inFlight++
	f.serve(r)
}

func (f *fixed) done(*request, gate.Outcome) { f.inFlight-- }

func (f *fixed) tick() {}
