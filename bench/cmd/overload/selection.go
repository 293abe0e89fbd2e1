package main

import (
	"fmt"
	"strings"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// selectTrials lists the trials that o asks for. The limiters take turns at each
// scenario, so that a machine whose speed drifts treats them alike.
func selectTrials(o options) ([]trial, error) {
	scenarios, err := chooseScenarios(o.scenarios)
	if err != nil {
		return nil, err
	}
	limiters, err := chooseLimiters(o.limiters)
	if err != nil {
		return nil, err
	}
	var trials []trial
	for _, s := range scenarios {
		if o.maxPhase > 0 {
			for i := range s.Phases {
				s.Phases[i].Duration = min(s.Phases[i].Duration, o.maxPhase)
			}
		}
		for _, l := range limiters {
			if l.UsesDaemon() && o.scenarios == "" && !hasTarget(s.Name, l) {
				continue
			}
			if l.UsesDaemon() && l != contender.DaemonProxy && len(s.Replicas) > 1 {
				if o.limiters == "" {
					continue
				}
				return nil, fmt.Errorf("%s has several replicas, which %s cannot play: use %s", s.Name, l, contender.DaemonProxy)
			}
			// Only adaptived is told the keys and priorities, so the peers skip the scenarios that need them.
			if s.ProtectedTarget > 0 && o.limiters == "" && l != contender.Ours && l != contender.None {
				continue
			}
			t := trial{scenario: s, limiter: l, seed: o.seed}
			if o.timeline {
				t.statusEvery = o.interval
			}
			trials = append(trials, t)
		}
	}
	return trials, nil
}

func chooseScenarios(names string) ([]scenario.Scenario, error) {
	if names == "" {
		return scenario.All(), nil
	}
	var chosen []scenario.Scenario
	for name := range strings.SplitSeq(names, ",") {
		s, ok := scenario.Named(name)
		if !ok {
			return nil, fmt.Errorf("-scenarios has %q: choose from %s", name, scenarioNames())
		}
		chosen = append(chosen, s)
	}
	return chosen, nil
}

func chooseLimiters(names string) ([]contender.Limiter, error) {
	if names == "" {
		return contender.All(), nil
	}
	var chosen []contender.Limiter
	for name := range strings.SplitSeq(names, ",") {
		if !contender.Limiter(name).Known() {
			return nil, fmt.Errorf("-limiters has %q: choose from %s", name, limiterNames())
		}
		chosen = append(chosen, contender.Limiter(name))
	}
	return chosen, nil
}

func scenarioNames() string {
	var names []string
	for _, s := range scenario.All() {
		names = append(names, s.Name)
	}
	return strings.Join(names, ", ")
}

func limiterNames() string {
	var names string
	for _, l := range contender.All() {
		names += string(l) + ", "
	}
	return names + "fixed-N"
}
