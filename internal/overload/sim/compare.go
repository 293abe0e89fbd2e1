package sim

import "github.com/adaptived/adaptived/internal/workload/scenario"

// Comparison is the goodput of one random scenario under the control law, and
// under the best fixed limits.
type Comparison struct {
	Seed            uint64
	Scenario        scenario.Scenario
	Ours, BestFixed float64
	// These are as in scenario.Harm, and are measured only for sites.
	Harm, BestFixedHarm float64
}

// Ratio is our goodput as a multiple of the best fixed limits'.
func (c Comparison) Ratio() float64 {
	if c.BestFixed == 0 {
		return 1
	}
	return c.Ours / c.BestFixed
}

// Compare plays the random scenario of a seed both ways, on the same calls.
func Compare(seed uint64) Comparison { return compare(scenario.Random(seed), seed) }

// CompareSite is Compare for the random site of a seed.
func CompareSite(seed uint64) Comparison { return compare(scenario.RandomSite(seed), seed) }

// CompareStream is Compare for the random streaming service of a seed.
func CompareStream(seed uint64) Comparison { return compare(scenario.RandomStream(seed), seed) }

func compare(s scenario.Scenario, seed uint64) Comparison {
	calls := s.Calls(seed)
	ours, best := Adaptive(s, calls, Watcher{}), Fixed(s, calls, BestFixed(s, calls)...)
	c := Comparison{Seed: seed, Scenario: s, Ours: ours.Goodput(), BestFixed: best.Goodput()}
	if s.IsSite() {
		unlimited := Unlimited(s, calls).GoodShares()
		c.Harm, c.BestFixedHarm = scenario.Harm(ours.GoodShares(), unlimited), scenario.Harm(best.GoodShares(), unlimited)
	}
	return c
}
