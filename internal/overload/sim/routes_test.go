package sim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func TestEachBottleneckHasItsOwnLimit(t *testing.T) {
	t.Parallel()
	// The search backend slows down while the reports surge. /home uses neither.
	s := named(t, "hot-route")
	s.Backends = append(s.Backends, scenario.Backend{Slots: []int{30}})
	s.Routes = append(s.Routes, scenario.Route{Path: "/search", Backend: 2, Loads: []scenario.Load{load(700, 15), load(700, 90)}})
	play := func(seed uint64) *scenario.Score { return sim.Adaptive(s, s.Calls(seed), sim.Watcher{}) }
	goodput := medianOfSeeds(func(seed uint64) float64 { return play(seed).Goodput() })
	if bystanders := medianOfSeeds(func(seed uint64) float64 { return play(seed).Bystanders() }); goodput < 0.9 || bystanders < 0.99 {
		t.Errorf("goodput is %.3f and the bystanders get %.3f, want 0.9 and 0.99", goodput, bystanders)
	}
}

func TestAModestRouteKeepsItsCallsOnTheSameBackend(t *testing.T) {
	t.Parallel()
	s := named(t, "hot-route")
	s.Routes[1].Backend, s.Routes[1].Loads = 0, []scenario.Load{load(100, 20)}
	if got := medianOfSeeds(func(seed uint64) float64 { return sim.Adaptive(s, s.Calls(seed), sim.Watcher{}).Bystanders() }); got < 0.95 {
		t.Errorf("a route that asks for a fifth of the pool gets %.3f of its calls", got)
	}
}

// Nine calls in ten need a table that is locked, and the others go on being answered.
func TestSheddingStartsSoonAfterATableIsLocked(t *testing.T) {
	t.Parallel()
	s := named(t, "hot-route")
	s.Backends[0], s.Patience = scenario.Backend{Service: scenario.Ample}, time.Minute
	s.Routes[0].Loads, s.Routes[1].Loads = []scenario.Load{load(180, 5), load(180, 20_000)}, []scenario.Load{load(20, 5)}
	after := medianOfSeeds(func(seed uint64) float64 {
		first := s.Duration()
		score := sim.Adaptive(s, s.Calls(seed), sim.Watcher{Ended: func(c scenario.Call, fate sim.Fate, _ time.Duration) {
			if fate == sim.Refused {
				first = min(first, c.At)
			}
		}})
		if score.Bystanders() < 0.99 {
			t.Errorf("seed %d: the other route got %.3f", seed, score.Bystanders())
		}
		return (first - s.Phases[0].Duration).Seconds()
	})
	if after > 2 {
		t.Errorf("shedding began after %.2f s", after)
	}
}

// Each replica sees a few answers a second from the overloaded backend, with long gaps between them.
func TestSitesBehindEightReplicas(t *testing.T) {
	for name, least := range map[string]float64{"hot-route": 0.93, "many-surge": 0.95, "retry-storm": 0.75, "slow-dependency": 0.2, "thrash": 0.3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := named(t, name)
			s.Replicas = slices.Repeat([]scenario.Replica{{Share: 1}}, 8)
			if got := medianOfSeeds(func(seed uint64) float64 { return sim.Adaptive(s, s.Calls(seed), sim.Watcher{}).Goodput() }); got < least {
				t.Errorf("goodput is %.3f, want at least %v", got, least)
			}
		})
	}
}

// The orders are cheap in calm times. Once each holds a slot for a second, they would fill the pool twice over.
func TestACheapRouteIsLimitedOnceItHogsThePool(t *testing.T) {
	t.Parallel()
	s := named(t, "pool-hog")
	s.Routes[0].Loads = []scenario.Load{load(3, 300)}
	s.Routes = append(s.Routes, scenario.Route{Path: "/orders", Loads: []scenario.Load{load(20, 1), load(20, 1000)}})
	got := medianOfSeeds(func(seed uint64) float64 { return sim.Adaptive(s, s.Calls(seed), sim.Watcher{}).Bystanders() })
	if got < 0.6 {
		t.Errorf("the bystanders get %.3f", got)
	}
}
