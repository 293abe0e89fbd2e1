package main

import (
	"errors"
	"fmt"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// target is the goodput that l must reach in a scenario, or 0 if there is none.
func target(name string, l contender.Limiter) float64 {
	if s, _ := scenario.Named(name); heldToTargets(s, l) {
		return s.Target
	}
	switch l {
	case contender.DaemonLease, contender.DaemonProxy:
		return map[string]float64{"pool-surge": 0.95, "healthy-step": 0.995}[name]
	case contender.DaemonWatch:
		return map[string]float64{"cpu-surge": 0.70}[name]
	}
	return 0
}

// heldToTargets reports whether l must meet the targets that s itself states.
func heldToTargets(s scenario.Scenario, l contender.Limiter) bool {
	return l == contender.Ours || l == contender.DaemonProxy && s.IsSite()
}

func hasTarget(name string, l contender.Limiter) bool {
	s, _ := scenario.Named(name)
	return heldToTargets(s, l) || target(name, l) > 0
}

// harm is scenario.Harm for a site. It is 0 unless results has a run with no limiter to compare r with.
func harm(r result, results []result) float64 {
	for _, none := range results {
		if none.Scenario == r.Scenario && none.Limiter == contender.None && len(none.GoodShares) == len(r.GoodShares) {
			return scenario.Harm(r.GoodShares, none.GoodShares)
		}
	}
	return 0
}

// protectedTarget is the share of a scenario's protected calls that must succeed with l, or 0.
func protectedTarget(name string, l contender.Limiter) float64 {
	if l != contender.Ours {
		return 0
	}
	s, _ := scenario.Named(name)
	return s.ProtectedTarget
}

// check returns an error that lists each missed target.
func check(results []result) error {
	var misses []error
	checked := false
	for _, r := range results {
		want := target(r.Scenario, r.Limiter)
		checked = checked || hasTarget(r.Scenario, r.Limiter)
		if r.Goodput < want {
			misses = append(misses, fmt.Errorf("%s with %s: goodput is %.2f%%, and the target %s%%", r.Scenario, r.Limiter, 100*r.Goodput, percent(want)))
		}
		if least := protectedTarget(r.Scenario, r.Limiter); r.Protected < least {
			misses = append(misses, fmt.Errorf("%s with %s: %.2f%% of the protected calls succeeded, and the target is %s%%", r.Scenario, r.Limiter, 100*r.Protected, percent(least)))
		}
		s, _ := scenario.Named(r.Scenario)
		if !heldToTargets(s, r.Limiter) {
			continue
		}
		if r.Bystanders < s.BystanderTarget {
			misses = append(misses, fmt.Errorf("%s with %s: %.2f%% of the bystanders' calls were good, and the target is %s%%", r.Scenario, r.Limiter, 100*r.Bystanders, percent(s.BystanderTarget)))
		}
		if loss := harm(r, results); loss > scenario.MaxHarm {
			misses = append(misses, fmt.Errorf("%s with %s: a route has %s points fewer good calls than with no limiter", r.Scenario, r.Limiter, percent(loss)))
		}
		if s.BoundsDelay() && r.P99AddedDelay >= scenario.Allowance {
			misses = append(misses, fmt.Errorf("%s with %s: p99 added delay is %s, and must be under %s", r.Scenario, r.Limiter, millis(r.P99AddedDelay), millis(scenario.Allowance)))
		}
	}
	if !checked {
		return errors.New("-check found no run with a target: add ours to -limiters")
	}
	return errors.Join(misses...)
}
