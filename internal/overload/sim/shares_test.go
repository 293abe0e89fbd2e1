package sim_test

import (
	"cmp"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func TestProtectionsMeetTheirTargets(t *testing.T) {
	for _, s := range scenario.Protections() {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			if got := sim.Unlimited(s, s.Calls(0)).Protected(); got > 0.5 {
				t.Errorf("%.3f of the protected calls succeed with no limiter", got)
			}
			for seed := range uint64(seeds) {
				score := sim.Adaptive(s, s.Calls(seed), sim.Watcher{})
				goodput, protected, p99 := score.Goodput(), score.Protected(), score.AddedDelay(0.99)
				if goodput < s.Target || protected < s.ProtectedTarget || p99 >= scenario.Allowance {
					t.Errorf("seed %d: goodput is %.4f, %.4f of the protected calls succeed, and p99 added delay is %v", seed, goodput, protected, p99)
				}
			}
		})
	}
}

// fairParts returns the part of each group's calls that should pass, if the
// part passing of all calls does: by priority, and then max-min among keys.
func fairParts(groups []scenario.Group, passing float64) []float64 {
	var left float64
	order := make([]int, len(groups))
	for i, g := range groups {
		order[i], left = i, left+passing*g.Weight
	}
	keys := func(i int) float64 { return float64(max(1, groups[i].Keys)) }
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(groups[b].Priority, groups[a].Priority), cmp.Compare(groups[a].Weight/keys(a), groups[b].Weight/keys(b)))
	})
	parts := make([]float64, len(groups))
	for n, i := range order {
		var rivals float64
		for _, j := range order[n:] {
			if groups[j].Priority == groups[i].Priority {
				rivals += keys(j)
			}
		}
		given := min(groups[i].Weight, left*keys(i)/rivals)
		parts[i], left = given/groups[i].Weight, left-given
	}
	return parts
}

// Each mix of callers meets each kind of limit at three times what it lets through.
func TestWhoIsShed(t *testing.T) {
	type groups = []scenario.Group
	mixes := map[string]groups{
		"one in six is high":     {{Weight: 5}, {Weight: 1, Priority: 1}},
		"four priorities":        {{Weight: 5, Priority: -1}, {Weight: 5}, {Weight: 1, Priority: 1}, {Weight: 1, Priority: 2}},
		"too many are high":      {{Weight: 1, Keys: 50}, {Weight: 2, Priority: 1}},
		"one key floods":         {{Weight: 5, Keys: 1}, {Weight: 1, Keys: 20}},
		"three keys flood":       {{Weight: 7, Keys: 1}, {Weight: 2, Keys: 1}, {Weight: 2, Keys: 1}, {Weight: 1, Keys: 20}},
		"the flood moves":        {{Weight: 5, Keys: 1, NewKeysEvery: 3 * time.Second}, {Weight: 1, Keys: 20}},
		"a flood among millions": {{Weight: 5, Keys: 1}, {Weight: 1, Keys: 1e6}},
		"a flood under high":     {{Weight: 10, Keys: 1}, {Weight: 1, Keys: 20}, {Weight: 1, Priority: 1}},
		"twenty keys alike":      {{Weight: 1, Keys: 10}, {Weight: 1, Keys: 10}},
		"a million keys alike":   {{Weight: 1, Keys: 5e5}, {Weight: 1, Keys: 5e5}},
	}
	held := func(perSecond float64, noFeedback bool) sim.Setup {
		config := law.DefaultConfig()
		config.Strict, config.MinQPS, config.MaxQPS = true, perSecond, perSecond
		return sim.Setup{Law: config, NoFeedback: noFeedback}
	}
	usual := sim.Setup{Law: law.DefaultConfig()}
	for _, limit := range []struct {
		name  string
		setup sim.Setup
		surge scenario.Phase
		// capacity is the calls a second that the limit should let through.
		capacity, leastUsed float64
		// slack is how far a group's part may be from the fair one.
		slack float64
	}{
		{"quick pool", usual, phase(10, 10, 20, 1500), 500, 0.95, 0.03},
		{"slow pool", usual, phase(60, 20, 300, 200), 66.7, 0.9, 0.05},
		{"small pool", usual, phase(60, 3, 100, 90), 30, 0.75, 0.1},
		{"strict rate", held(400, false), phase(10, 1000, 20, 1200), 400, 0.95, 0.02},
		{"low rate without leases", held(40, true), phase(60, 1000, 20, 120), 40, 0.93, 0.05},
	} {
		calm := warmup(limit.surge.Slots, limit.surge.Work.Seconds()*1000, limit.capacity/2)
		for name, mix := range mixes {
			t.Run(limit.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				s := scenario.Scenario{Groups: mix, Phases: []scenario.Phase{calm, limit.surge}}
				sent, passed := make([]float64, len(mix)), make([]float64, len(mix))
				var allSent, allPassed float64
				score := sim.Gated(s, s.Calls(1), limit.setup, sim.Watcher{Ended: func(c scenario.Call, fate sim.Fate, _ time.Duration) {
					// Until a surge is noticed, nobody is shed.
					if c.At > calm.Duration+limit.surge.Duration/10 {
						sent[c.Group], allSent = sent[c.Group]+1, allSent+1
						if fate == sim.Answered {
							passed[c.Group], allPassed = passed[c.Group]+1, allPassed+1
						}
					}
				}})
				used := score.GoodWork(1).Seconds() / limit.surge.Work.Seconds() / limit.surge.Duration.Seconds() / limit.capacity
				if used < limit.leastUsed {
					t.Errorf("%.3f of the capacity is put to good use, want at least %v", used, limit.leastUsed)
				}
				for i, want := range fairParts(mix, allPassed/allSent) {
					if got := passed[i] / sent[i]; math.Abs(got-want) > limit.slack {
						t.Errorf("%.3f of group %d's calls pass, want %.3f", got, i, want)
					}
				}
			})
		}
	}
}
