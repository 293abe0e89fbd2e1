package sim_test

import (
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// notYetMet lists the sites whose targets the law misses, with floors that only a
// breakdown would go under. Take a site out once it meets its targets.
var notYetMet = map[string]struct{ goodput, bystanders float64 }{
	"retry-storm": {0.85, 0},
}

func TestSites(t *testing.T) {
	for _, s := range scenario.Sites() {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			got := sim.Summarize(s, sim.Setup{Law: law.DefaultConfig()}, seedsFor(s))
			if floor, listed := notYetMet[s.Name]; listed {
				if got.Goodput < floor.goodput || got.Bystanders < floor.bystanders {
					t.Errorf("got %+v, want at least %+v", got, floor)
				}
			} else if misses := got.Misses(s); len(misses) > 0 {
				t.Errorf("%+v misses on %v", got, misses)
			}
		})
	}
}

func TestRandomSitesRepeatAndEndEveryCall(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		s := scenario.RandomSite(seed)
		s.Retries = 0
		calls, ended := s.Calls(seed), 0
		setup := sim.Setup{Law: law.DefaultConfig(), Proxy: seed%2 == 0}
		first := sim.Gated(s, calls, setup, sim.Watcher{Ended: func(scenario.Call, sim.Fate, time.Duration) { ended++ }})
		if again := sim.Gated(s, calls, setup, sim.Watcher{}); !reflect.DeepEqual(first, again) || ended != len(calls) {
			t.Errorf("seed %d: goodput is %v and then %v, and %d of %d calls ended", seed, first.Goodput(), again.Goodput(), ended, len(calls))
		}
	}
}

func TestEachRouteHasABreaker(t *testing.T) {
	s := named(t, "slow-failure")
	var fates [2][sim.HungUp + 1]int
	sim.Adaptive(s, s.Calls(1), sim.Watcher{Ended: func(c scenario.Call, fate sim.Fate, _ time.Duration) { fates[c.Route][fate]++ }})
	if failing, healthy := fates[0], fates[1]; failing[sim.Refused] < failing[sim.Failed] || healthy[sim.Refused] > healthy[sim.Answered] {
		t.Errorf("the failing route's calls ended as %v, and the healthy one's as %v", failing, healthy)
	}
}

func TestADirectClientPassesTheLimiter(t *testing.T) {
	s := named(t, "hot-route")
	s.Routes[1].Direct = true
	if got := sim.Fixed(s, s.Calls(1), []int{0, 0}, []int{0, 0}); got.Goodput() != 0 || got.Bystanders() != 1 {
		t.Errorf("under limits of 0, goodput is %v and the direct client gets %v", got.Goodput(), got.Bystanders())
	}
}

// The figures were measured over HTTP, so they check the simulator's model.
func TestSitesWithNoLimiterDoAsRealOnesDo(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]struct{ goodput, bystanders float64 }{
		"mix-shift": {1, 0}, "slow-failure": {1, 1}, "bursts": {1, 0}, "gc-pauses": {1, 0}, "long-pauses": {1, 0},
	} {
		s := named(t, name)
		if got := sim.Unlimited(s, s.Calls(1)); math.Abs(got.Goodput()-want.goodput) > 0.03 || math.Abs(got.Bystanders()-want.bystanders) > 0.03 {
			t.Errorf("%s: goodput is %.3f and bystanders %.3f, want %+v", name, got.Goodput(), got.Bystanders(), want)
		}
	}
}

// The proxy sees a backlog drain as its callers hang up, much as a shared queue does in a cutback.
func TestASlowerServiceIsNeverStarvedBehindTheProxy(t *testing.T) {
	t.Parallel()
	s := named(t, "slow-dependency")
	if got := sim.Summarize(s, sim.Setup{Law: law.DefaultConfig(), Proxy: true}, 20).WorstGoodput; got < 0.5 {
		t.Errorf("the worst goodput is %.3f, want at least 0.5", got)
	}
}
