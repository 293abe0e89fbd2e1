package sim_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// The law is statistical, so each case is played with several seeds and judged by the median.
const seeds = 5

// seedsFor gives slow work more, since a run has few rounds of calls and goodput swings by a tenth.
func seedsFor(s scenario.Scenario) int {
	calls, work := s.Calls(0), time.Duration(0)
	for _, c := range calls {
		work += c.Work
	}
	if work/time.Duration(len(calls)) > 400*ms {
		return 3 * seeds
	}
	return seeds
}

func phase(seconds float64, slots int, workMillis, rate float64) scenario.Phase {
	return scenario.Phase{
		Duration: time.Duration(seconds * float64(time.Second)),
		Slots:    slots,
		Work:     time.Duration(workMillis * float64(time.Millisecond)),
		Rate:     rate,
	}
}

func warmup(slots int, workMillis, rate float64) scenario.Phase {
	p := phase(8, slots, workMillis, rate)
	p.Warmup = true
	return p
}

func drifting(p scenario.Phase, to time.Duration) scenario.Phase {
	p.WorkEnd = to
	return p
}

func medians(s scenario.Scenario) (goodput float64, p99 time.Duration) {
	var goodputs []float64
	var delays []time.Duration
	for seed := range uint64(seedsFor(s)) {
		score := sim.Adaptive(s, s.Calls(seed), sim.Watcher{})
		goodputs, delays = append(goodputs, score.Goodput()), append(delays, score.AddedDelay(0.99))
	}
	slices.Sort(goodputs)
	slices.Sort(delays)
	return goodputs[len(goodputs)/2], delays[len(delays)/2]
}

func TestTableMeetsItsTargets(t *testing.T) {
	for _, s := range scenario.Table() {
		if s.Service == scenario.CPU || s.Neighbour {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			goodput, p99 := medians(s)
			if goodput < s.Target {
				t.Errorf("goodput is %.4f, want at least %.3f", goodput, s.Target)
			}
			if s.Target >= 0.95 && p99 >= scenario.Allowance {
				t.Errorf("p99 added delay is %v, want under %v", p99, scenario.Allowance)
			}
		})
	}
}

func TestOtherServices(t *testing.T) {
	type phases = []scenario.Phase
	for _, s := range []scenario.Scenario{
		{Name: "healthy cold start", Target: 0.999, Phases: phases{phase(10, 2000, 100, 1500)}},
		{Name: "healthy, suddenly 50 times slower", Target: 0.995, Phases: phases{warmup(2000, 20, 500), phase(20, 2000, 1000, 500)}},
		{Name: "healthy, slowly 6 times slower", Target: 0.999, Phases: phases{warmup(2000, 100, 500), drifting(phase(30, 2000, 100, 500), 600*time.Millisecond)}},
		{Name: "healthy, slower and busier at once", Target: 0.999, Phases: phases{warmup(2000, 20, 200), phase(10, 2000, 100, 1500)}},
		{Name: "healthy step with a heavy tail", Target: 0.999, Mix: scenario.HeavyTail, Phases: phases{warmup(2000, 100, 100), phase(10, 2000, 100, 1500)}},
		{Name: "healthy with 30-second calls", Target: 0.999, Mix: scenario.Stragglers, Phases: phases{warmup(2000, 50, 1000), phase(40, 2000, 50, 1000)}},
		{Name: "surge with quick failures", Target: 0.97, QuickFailures: 0.4, Phases: phases{warmup(10, 20, 250), phase(20, 10, 20, 2000)}},
		{Name: "failures that queue first", Target: 0.95, QuickFailures: 0.4, Phases: phases{phase(15, 50, 80, 3300)}},
		{Name: "clients give up before anything is learned", Target: 0.75, Mix: scenario.Mixed, Phases: phases{phase(500, 9, 1400, 37)}},
		{Name: "surge with retries", Target: 0.97, Retries: 2, Phases: phases{warmup(10, 20, 250), phase(20, 10, 20, 1000)}},
		{Name: "surge on slow work", Target: 0.93, Phases: phases{warmup(60, 300, 100), phase(30, 60, 300, 600)}},
		{Name: "queue that creeps up", Target: 0.97, Phases: phases{warmup(10, 20, 250), phase(60, 10, 20, 510)}},
		{Name: "slots lost and returned", Target: 0.96, Phases: phases{warmup(20, 20, 800), phase(15, 5, 20, 800), phase(15, 20, 20, 800)}},
		{Name: "small pool slows and recovers", Target: 0.97, Phases: phases{warmup(5, 20, 375), phase(15, 5, 60, 375), phase(20, 5, 20, 375)}},
		{Name: "capacity grows tenfold under overload", Target: 0.97, Phases: phases{warmup(10, 20, 250), phase(10, 10, 20, 1500), phase(15, 100, 20, 1500)}},
		{Name: "thrashing from the first instant", Target: 0.9, Service: scenario.Thrashing, Phases: phases{phase(30, 8, 40, 600)}},
	} {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			if goodput, _ := medians(s); goodput < s.Target {
				t.Errorf("goodput is %.4f, want at least %.3f", goodput, s.Target)
			}
		})
	}
}

func TestSurgeIsMetAndLeftWithinASecond(t *testing.T) {
	s := named(t, "pool-surge")
	begins, ends := s.Phases[0].Duration, s.Phases[0].Duration+s.Phases[1].Duration
	for seed := range uint64(seeds) {
		var lastLate, lastRefused time.Duration
		sim.Adaptive(s, s.Calls(seed), sim.Watcher{Ended: func(c scenario.Call, fate sim.Fate, latency time.Duration) {
			if fate == sim.Refused {
				lastRefused = max(lastRefused, c.At)
			} else if latency-c.Work > scenario.Allowance && c.At < begins+5*time.Second {
				lastLate = max(lastLate, c.At)
			}
		}})
		if lastLate > begins+time.Second {
			t.Errorf("seed %d: a call was late %v into the surge", seed, lastLate-begins)
		}
		if lastRefused < ends-time.Second || lastRefused > ends+time.Second {
			t.Errorf("seed %d: the last refusal came %v after the surge", seed, lastRefused-ends)
		}
	}
}

// A latency baseline that creeps up in a long incident takes overload for normal.
func TestHalfAnHourOfOverloadEndsAsItBegan(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("seven million requests")
	}
	s := scenario.Scenario{Phases: []scenario.Phase{phase(60, 20, 10, 500), phase(30*60, 20, 10, 4000)}}
	type minute struct {
		latencies     []time.Duration
		limits, ticks int
	}
	watched := map[time.Duration]*minute{time.Minute: {}, 30 * time.Minute: {}}
	sim.Adaptive(s, s.Calls(1), sim.Watcher{
		Ended: func(c scenario.Call, fate sim.Fate, latency time.Duration) {
			if m := watched[c.At.Truncate(time.Minute)]; m != nil && fate == sim.Answered {
				m.latencies = append(m.latencies, latency)
			}
		},
		Ticked: func(now time.Duration, g *gate.Gate) {
			if m := watched[now.Truncate(time.Minute)]; m != nil {
				limits, _ := g.Status()
				m.limits += limits.NominalConcurrency()
				m.ticks++
			}
		},
	})
	for start, m := range watched {
		slices.Sort(m.latencies)
		limit, median, throughput := m.limits/m.ticks, m.latencies[len(m.latencies)/2], len(m.latencies)/60
		if limit > 60 || median > 30*time.Millisecond || throughput < 1800 {
			t.Errorf("from %v: mean limit %d, median latency %v, %d a second; want at most 60, at most 30ms, at least 1800", start, limit, median, throughput)
		}
	}
}

func TestRandomScenariosKeepUpWithHindsight(t *testing.T) {
	if testing.Short() {
		t.Skip("millions of requests")
	}
	const count = 20
	var short atomic.Int64
	t.Cleanup(func() {
		if short.Load() > count/5 {
			t.Errorf("%d of %d scenarios are under 0.95 times the best fixed limit", short.Load(), count)
		}
	})
	for seed := range uint64(count) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			c := sim.Compare(seed)
			if c.Ratio() < 0.75 {
				t.Errorf("%s: %.2f times the best fixed limit", c.Scenario.Name, c.Ratio())
			}
			if c.Ratio() < 0.95 {
				short.Add(1)
			}
		})
	}
}
