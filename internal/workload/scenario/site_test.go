package scenario_test

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func TestWorkStandsStillInAPause(t *testing.T) {
	pause := scenario.Pause{Length: 20, Every: 100}
	for _, c := range []struct{ start, work, end time.Duration }{{10, 30, 40}, {70, 20, 110}, {85, 5, 105}, {110, 170, 320}} {
		if got := pause.End(c.start, c.work); got != c.end {
			t.Errorf("%+v ends at %d", c, got)
		}
	}
}

func TestCallsFollowTheirRoutesAndReplicas(t *testing.T) {
	const second = time.Second
	s := scenario.Scenario{
		Phases: []scenario.Phase{{Duration: 10 * second}, {Duration: 10 * second}},
		Routes: []scenario.Route{
			{Loads: []scenario.Load{{Rate: 1000, Work: ms}}},
			{Loads: []scenario.Load{{}, {Burst: 50, BurstEvery: 4 * second, Work: ms, Failures: 1}}},
		},
		Replicas: []scenario.Replica{{Share: 1}, {Share: 3, Leaves: 10 * second}, {Share: 1, Joins: 10 * second}},
	}
	calls := s.Calls(1)
	if !slices.IsSortedFunc(calls, func(a, b scenario.Call) int { return cmp.Compare(a.At, b.At) }) {
		t.Error("the calls are out of order")
	}
	var steady [2][3]float64
	bursts := map[time.Duration]int{}
	for _, c := range calls {
		if c.Route == 0 {
			steady[c.Phase][c.Replica]++
		} else if c.Fails {
			bursts[c.At]++
		}
	}
	if want := map[time.Duration]int{10 * second: 50, 14 * second: 50, 18 * second: 50}; !reflect.DeepEqual(bursts, want) {
		t.Errorf("the failing bursts are %v, want %v", bursts, want)
	}
	for phase, wants := range [2][3]float64{{2500, 7500, 0}, {5000, 0, 5000}} {
		for replica, want := range wants {
			if got := steady[phase][replica]; math.Abs(got-want) > want/10 {
				t.Errorf("replica %d got %v calls in phase %d, want about %v", replica, got, phase, want)
			}
		}
	}
}

func TestASiteIsScoredByBackendAndRoute(t *testing.T) {
	s := scenario.Scenario{
		Phases: []scenario.Phase{{Duration: time.Second}}, Allowance: 300 * ms,
		Backends: []scenario.Backend{{Slots: []int{1}}, {Service: scenario.Ample}},
		Routes:   []scenario.Route{{}, {Backend: 1}, {Backend: 1, Bystander: true}},
	}
	calls := []scenario.Call{{Work: 800 * ms}, {Work: 800 * ms}, {Route: 1, Work: 3 * time.Second}, {Route: 2, Work: ms}, {Route: 2, Work: ms}}
	score := scenario.NewScore(s, calls)
	score.Answered(calls[0], 1100*ms)
	score.Answered(calls[2], 3*time.Second)
	score.Answered(calls[3], ms)
	score.Answered(calls[4], 302*ms)
	harm := scenario.Harm(score.GoodShares(), []float64{0, 1, 0.75})
	if score.Goodput() != 3.8/4 || score.Bystanders() != 0.5 || harm != 0.25 {
		t.Errorf("goodput is %v, bystanders %v and harm %v; want 0.95, 0.5 and 0.25", score.Goodput(), score.Bystanders(), harm)
	}
}

func TestRandomSitesCoverTheirRangesAndNoMore(t *testing.T) {
	var routes, backends, replicas []int
	for seed := range uint64(1000) {
		s := scenario.RandomSite(seed)
		if requests := s.ExpectedCalls() * float64(1+s.Retries); requests > scenario.MaxSiteRequests {
			t.Errorf("seed %d sends %.0f requests", seed, requests)
		}
		routes = append(routes, len(slices.DeleteFunc(s.Routes, func(r scenario.Route) bool { return r.Direct })))
		replicas = append(replicas, len(slices.DeleteFunc(s.Replicas, func(r scenario.Replica) bool { return r.Leaves > 0 })))
		backends = append(backends, len(s.Backends))
	}
	for most, counts := range map[int][]int{50: routes, 4: backends, 100: replicas} {
		if low, high := slices.Min(counts), slices.Max(counts); low != 1 || high > most || high < most*9/10 {
			t.Errorf("counts run from %d to %d, want 1 to %d", low, high, most)
		}
	}
}
