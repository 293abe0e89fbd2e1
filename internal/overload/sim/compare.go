package sim

import "github.com/adaptived/adaptived/internal/workload/scenario"

// Comparison is the goodput of one random scenario under the control law, and
// under the best fixed limits.
type Comparison struct {
	Seed            uint64
	Scenario        scenario.Scenario
	Ours, BestFixed float64
}

// Ratio is our goodput as a multiple of the best fixed limits'.
func (c Comparison) Ratio() float64 { return c.Ours / c.BestFixed }

// Compare plays the random scenario of a seed both ways, on the same calls.
func Compare(seed uint64) Comparison {
	s := scenario.Random(seed)
	calls := s.Calls(seed)
	return Comparison{
		Seed:      seed,
		Scenario:  s,
		Ours:      Adaptive(s, calls, Watcher{}).Goodput(),
		BestFixed: Fixed(s, calls, BestFixed(s, calls)...).Goodput(),
	}
}
