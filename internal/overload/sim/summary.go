package sim

import (
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// Summary is how a scenario went over several seeds. The law is statistical, so
// each figure is a median, but for WorstGoodput.
type Summary struct {
	Goodput, WorstGoodput, Bystanders, Protected float64
	P99AddedDelay                                time.Duration
	// Harm is as in scenario.Harm.
	Harm float64
	// These are with no limiter.
	UnlimitedGoodput, UnlimitedBystanders float64
}

// Summarize plays s with seeds from 0 up, with setup and with no limiter.
func Summarize(s scenario.Scenario, setup Setup, seeds int) Summary {
	var goodput, bystanders, protected, p99, harm, unlimitedGoodput, unlimitedBystanders []float64
	for seed := range uint64(seeds) {
		calls := s.Calls(seed)
		ours, none := Gated(s, calls, setup, Watcher{}), Unlimited(s, calls)
		loss := scenario.Harm(ours.GoodShares(), none.GoodShares())
		goodput, bystanders, protected = append(goodput, ours.Goodput()), append(bystanders, ours.Bystanders()), append(protected, ours.Protected())
		p99, harm = append(p99, float64(ours.AddedDelay(0.99))), append(harm, loss)
		unlimitedGoodput, unlimitedBystanders = append(unlimitedGoodput, none.Goodput()), append(unlimitedBystanders, none.Bystanders())
	}
	return Summary{
		Goodput: median(goodput), WorstGoodput: slices.Min(goodput), Bystanders: median(bystanders), Protected: median(protected),
		P99AddedDelay: time.Duration(median(p99)), Harm: median(harm),
		UnlimitedGoodput: median(unlimitedGoodput), UnlimitedBystanders: median(unlimitedBystanders),
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// Misses names each target of s that was missed.
func (m Summary) Misses(s scenario.Scenario) (misses []string) {
	for _, target := range []struct {
		name      string
		got, want float64
	}{{"goodput", m.Goodput, s.Target}, {"bystanders", m.Bystanders, s.BystanderTarget}, {"protected", m.Protected, s.ProtectedTarget}} {
		if target.got < target.want {
			misses = append(misses, target.name)
		}
	}
	if s.BoundsDelay() && m.P99AddedDelay >= scenario.Allowance {
		misses = append(misses, "delay")
	}
	if m.Harm > scenario.MaxHarm {
		misses = append(misses, "harm")
	}
	return misses
}
