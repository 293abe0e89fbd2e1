package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// interval is what became of the requests sent in one step, retries included.
type interval struct {
	fates                          [sim.HungUp + 1]int
	late, bystanders, bystandersOK int
	delays                         []time.Duration
	// gates has each replica's state at its last tick in the step.
	gates map[*gate.Gate]gateState
}

type gateState struct {
	limits   law.Limits
	inFlight int
}

func printTimeline(s scenario.Scenario, setup sim.Setup, seed uint64, step time.Duration) {
	s = s.WithDefaults()
	intervals := make([]interval, (s.Duration()+step-1)/step)
	for i := range intervals {
		intervals[i].gates = map[*gate.Gate]gateState{}
	}
	calls := s.Calls(seed)
	score := sim.Gated(s, calls, setup, sim.Watcher{
		Ended: func(c scenario.Call, fate sim.Fate, latency time.Duration) {
			if i := int(c.At / step); i < len(intervals) {
				intervals[i].add(fate, max(0, latency-s.IdleLatency(c)), s.Allowance, s.Routes[c.Route].Bystander)
			}
		},
		Ticked: func(now time.Duration, g *gate.Gate) {
			if i := int(now / step); i < len(intervals) {
				limits, counts := g.Status()
				intervals[i].gates[g] = gateState{limits, counts.InFlight}
			}
		},
	})

	fmt.Printf("\n%s, seed %d. The bystanders have only their own column. In flight and limit are sums over the replicas.\n", s.Name, seed)
	fmt.Println("   until   good   late refused hung-up failed  p99 added  bystanders in flight  limit  causes")
	for i, in := range intervals {
		fmt.Printf("%7.2fs %s\n", (time.Duration(i+1) * step).Seconds(), in)
	}
	fmt.Printf("\ngoodput %s%%\n%-24s %7s %11s\n", percent(score.Goodput()), "route", "good", "no limiter")
	unlimited := sim.Unlimited(s, calls).GoodShares()
	for i, share := range score.GoodShares() {
		fmt.Printf("%-24s %6s%% %10s%%\n", s.Routes[i].Path, percent(share), percent(unlimited[i]))
	}
}

func (in *interval) add(fate sim.Fate, added, allowance time.Duration, bystander bool) {
	if bystander {
		if in.bystanders++; fate == sim.Answered && added <= allowance {
			in.bystandersOK++
		}
		return
	}
	if in.fates[fate]++; fate == sim.Answered {
		if in.delays = append(in.delays, added); added > allowance {
			in.late++
		}
	}
}

func (in interval) String() string {
	var p99 time.Duration
	if slices.Sort(in.delays); len(in.delays) > 0 {
		p99 = in.delays[len(in.delays)*99/100]
	}
	inFlight, limit, causes := 0, 0, map[law.Cause]int{}
	for _, g := range in.gates {
		inFlight, limit = inFlight+g.inFlight, limit+g.limits.Concurrency
		if g.limits.Cause != law.Open {
			causes[g.limits.Cause]++
		}
	}
	return fmt.Sprintf("%6d %6d %7d %7d %6d %7d ms %5d/%-5d %9d %6d  %s", in.fates[sim.Answered]-in.late, in.late, in.fates[sim.Refused],
		in.fates[sim.HungUp], in.fates[sim.Failed], p99.Milliseconds(), in.bystandersOK, in.bystanders, inFlight, limit, fmt.Sprint(causes)[len("map"):])
}
