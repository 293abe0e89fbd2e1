package main

import (
	"errors"
	"fmt"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// delayCheckedFrom is the target at and above which the middleware must also
// keep the p99 of added delay under scenario.Allowance.
const delayCheckedFrom = 0.95

// target is the goodput that l must reach in a scenario, or 0 if there is none.
func target(name string, l contender.Limiter) float64 {
	switch l {
	case contender.Ours:
		s, _ := scenario.Named(name)
		return s.Target
	case contender.DaemonLease, contender.DaemonProxy:
		return map[string]float64{"pool-surge": 0.95, "healthy-step": 0.995}[name]
	case contender.DaemonWatch:
		return map[string]float64{"cpu-surge": 0.70}[name]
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
		checked = checked || want > 0
		if r.Goodput < want {
			misses = append(misses, fmt.Errorf("%s with %s: goodput is %.2f%%, and the target %s%%", r.Scenario, r.Limiter, 100*r.Goodput, percent(want)))
		}
		if least := protectedTarget(r.Scenario, r.Limiter); r.Protected < least {
			misses = append(misses, fmt.Errorf("%s with %s: %.2f%% of the protected calls succeeded, and the target is %s%%", r.Scenario, r.Limiter, 100*r.Protected, percent(least)))
		}
		if r.Limiter == contender.Ours && want >= delayCheckedFrom && r.P99AddedDelay >= scenario.Allowance {
			misses = append(misses, fmt.Errorf("%s with %s: p99 added delay is %s, and must be under %s", r.Scenario, r.Limiter, millis(r.P99AddedDelay), millis(scenario.Allowance)))
		}
	}
	if !checked {
		return errors.New("-check found no run with a target: add ours to -limiters")
	}
	return errors.Join(misses...)
}
