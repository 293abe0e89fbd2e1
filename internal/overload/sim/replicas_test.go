package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func load(rate float64, workMillis int) scenario.Load {
	return scenario.Load{Rate: rate, Work: time.Duration(workMillis) * time.Millisecond}
}

// fleet is the replicas site with count replicas, whose clocks are up to 50 ms apart,
// before a pool of so many slots. The loads after the first share its 30 s.
func fleet(t *testing.T, count, slots int, loads ...scenario.Load) scenario.Scenario {
	s := named(t, "replicas")
	s.Replicas, s.Phases = nil, s.Phases[:1:1]
	for i := range count {
		s.Replicas = append(s.Replicas, scenario.Replica{Share: 1, ClockAhead: time.Duration(i*37%51) * time.Millisecond})
	}
	for range loads[1:] {
		s.Phases = append(s.Phases, scenario.Phase{Duration: 30 * time.Second / time.Duration(len(loads)-1)})
	}
	s.Backends, s.Routes = []scenario.Backend{{Slots: []int{slots}}}, []scenario.Route{{Path: "/work", Loads: loads}}
	return s
}

func medianOfSeeds(figure func(seed uint64) float64) float64 {
	var figures []float64
	for seed := range uint64(seeds) {
		figures = append(figures, figure(seed))
	}
	slices.Sort(figures)
	return figures[len(figures)/2]
}

func TestReplicasShareABackend(t *testing.T) {
	const ample = 100_000
	calm, surge := load(500, 50), load(2000, 50)
	uneven := fleet(t, 8, 40, calm, surge)
	restarts := fleet(t, 8, 40, calm, surge)
	for i := range 8 {
		uneven.Replicas[i].Share = float64(1 + i*i)
		restarts.Replicas[i].Leaves = 12*time.Second + time.Duration(i)*2500*time.Millisecond
		restarts.Replicas = append(restarts.Replicas, scenario.Replica{Share: 1, Joins: restarts.Replicas[i].Leaves})
	}
	direct := fleet(t, 8, 40, load(300, 50), surge)
	direct.Routes = append(direct.Routes, scenario.Route{Path: "/batch", Direct: true, Loads: []scenario.Load{load(250, 50)}})

	lost := func(count int) scenario.Scenario {
		s := fleet(t, count, 100, load(1250, 40), load(1250, 40))
		s.Backends[0].Slots, s.Backends[0].RunsAbandoned = []int{100, 20}, true
		return s
	}

	// Routes of unlike lengths make a slowdown look most like a queue.
	slower := fleet(t, 4, ample, calm, calm)
	slower.Routes = nil
	for i := range 8 {
		work := 8 + 8*i
		slower.Routes = append(slower.Routes, scenario.Route{Path: fmt.Sprint("/", i), Loads: []scenario.Load{load(1000/float64(work), work), load(1000/float64(work), 10*work)}})
	}

	for name, test := range map[string]struct {
		scenario.Scenario
		goodput float64
	}{
		"two":                            {fleet(t, 2, 40, calm, surge), 0.95},
		"thirty, under one call each":    {fleet(t, 30, 20, load(250, 50), load(1000, 50)), 0.7},
		"a hundred, which time out":      {fleet(t, 100, 40, calm, surge), 0.35},
		"uneven shares":                  {uneven, 0.9},
		"a rolling restart":              {restarts, 0.9},
		"a client with no limiter":       {direct, 0.93},
		"never calm":                     {fleet(t, 8, 40, surge, surge), 0.93},
		"slower during the surge":        {fleet(t, 8, 40, calm, surge, load(2000, 150)), 0.8},
		"four, and slots are lost":       {lost(4), 0.8},
		"sixteen, and slots are lost":    {lost(16), 0.75},
		"sixteen, ten times slower":      {fleet(t, 16, 20, load(400, 12), load(400, 120)), 0.55},
		"four, healthy routes slow down": {slower, 0.97},
		"eight, healthy and slower":      {fleet(t, 8, ample, calm, load(500, 250)), 0.99},
		"eight, healthy and busier":      {fleet(t, 8, ample, calm, surge), 0.99},
		"100, healthy and slower":        {fleet(t, 100, ample, calm, load(500, 250)), 0.99},
		"100, healthy and busier":        {fleet(t, 100, ample, calm, surge), 0.99},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := medianOfSeeds(func(seed uint64) float64 {
				return sim.Adaptive(test.Scenario, test.Calls(seed), sim.Watcher{}).Goodput()
			})
			if got < test.goodput {
				t.Errorf("goodput is %.3f, want at least %v", got, test.goodput)
			}
		})
	}
}

func TestNewcomersStarveNoReplica(t *testing.T) {
	t.Parallel()
	s := named(t, "scale-out")
	least := medianOfSeeds(func(seed uint64) float64 {
		answered := make([]float64, len(s.Replicas))
		sim.Adaptive(s, s.Calls(seed), sim.Watcher{Ended: func(c scenario.Call, fate sim.Fate, _ time.Duration) {
			if fate == sim.Answered && c.At > s.Duration()-10*time.Second {
				answered[c.Replica]++
			}
		}})
		return slices.Min(answered) / 10
	})
	if least < 35 {
		t.Errorf("a replica gets %.0f calls a second, where an equal share is 100", least)
	}
}
