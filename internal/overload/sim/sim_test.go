package sim_test

import (
	"math"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func named(t testing.TB, name string) scenario.Scenario {
	t.Helper()
	s, ok := scenario.Named(name)
	if !ok {
		t.Fatalf("no scenario is called %q", name)
	}
	return s
}

// erlangB is the share of Poisson calls that find all slots taken, whatever
// the distribution of their work.
func erlangB(slots int, load float64) float64 {
	blocked := 1.0
	for n := 1; n <= slots; n++ {
		blocked = load * blocked / (float64(n) + load*blocked)
	}
	return blocked
}

func TestFixedLimitLosesWhatQueueingTheorySays(t *testing.T) {
	for _, service := range []scenario.Service{scenario.Pool, scenario.Thrashing} {
		s := scenario.Scenario{Service: service, Phases: []scenario.Phase{phase(300, 10, 20, 450)}}
		got, want := sim.Fixed(s, s.Calls(1), []int{10}).Goodput(), 1-erlangB(10, 9)
		if math.Abs(got-want) > 0.005 {
			t.Errorf("%v: goodput is %.4f, want %.4f", service, got, want)
		}
	}
}

func TestOverloadsRuinAServiceWithNoLimiter(t *testing.T) {
	for name, most := range map[string]float64{"pool-surge": 0.08, "cold-start": 0.02, "slowdown": 0.45, "thrash": 0.02, "mixed-surge": 0.08} {
		s := named(t, name)
		if got := sim.Unlimited(s, s.Calls(1)).Goodput(); got > most {
			t.Errorf("%s: goodput is %.3f, want at most %.2f", name, got, most)
		}
	}
}

func TestBestFixedLimitBeatsItsNeighbours(t *testing.T) {
	for _, name := range []string{"thrash", "cold-start"} {
		s := named(t, name)
		calls := s.Calls(1)
		limits := sim.BestFixed(s, calls)[0]
		best := sim.Fixed(s, calls, limits).Goodput()
		for _, factor := range []float64{0.5, 0.8, 1.25, 2} {
			other := make([]int, len(limits))
			for i, limit := range limits {
				other[i] = int(factor * float64(limit))
			}
			if got := sim.Fixed(s, calls, other).Goodput(); got > best+0.002 {
				t.Errorf("%s: limits %v give %.3f, and the best, %v, only %.3f", name, other, got, limits, best)
			}
		}
	}
}

func TestEveryRequestEndsOnceAndRunsRepeat(t *testing.T) {
	s := named(t, "pool-surge")
	s.QuickFailures, s.Retries = 0.1, 2
	calls := s.Calls(3)
	play := func() (fates [4]int, total time.Duration) {
		sim.Adaptive(s, calls, sim.Watcher{Ended: func(_ scenario.Call, fate sim.Fate, latency time.Duration) {
			fates[fate]++
			total += latency
		}})
		return fates, total
	}
	fates, total := play()
	if again, totalAgain := play(); again != fates || totalAgain != total {
		t.Errorf("one run gave %v and %v, the next %v and %v", fates, total, again, totalAgain)
	}
	// A call that is never served is refused three times, and any other at most twice.
	served := fates[sim.Answered] + fates[sim.Failed] + fates[sim.HungUp]
	if least := 3 * (len(calls) - served); fates[sim.Refused] < least || fates[sim.Refused] > least+2*served {
		t.Errorf("%d calls ended as %v", len(calls), fates)
	}
}

func BenchmarkMinuteOfSurge(b *testing.B) {
	s := scenario.Scenario{Phases: []scenario.Phase{warmup(10, 20, 250), phase(52, 10, 20, 1500)}}
	calls := s.Calls(1)
	for b.Loop() {
		sim.Adaptive(s, calls, sim.Watcher{})
	}
}
