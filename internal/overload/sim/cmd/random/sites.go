package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// printSites takes the results in order of ratio.
func printSites(results []sim.Comparison, worst int) {
	fmt.Print("| sites | count | at least 0.9× | median | no harm | no harm by the fixed limits |\n|---|--:|--:|--:|--:|--:|\n")
	for _, group := range []struct {
		name string
		has  func(scenario.Scenario) bool
	}{
		{"all", func(scenario.Scenario) bool { return true }},
		{"no overload", func(s scenario.Scenario) bool { return !overloaded(s) }},
		{"overload, one replica", func(s scenario.Scenario) bool { return overloaded(s) && len(s.Replicas) == 1 }},
		{"overload, 2 to 10", func(s scenario.Scenario) bool { return overloaded(s) && len(s.Replicas) > 1 && len(s.Replicas) <= 10 }},
		{"overload, more", func(s scenario.Scenario) bool { return overloaded(s) && len(s.Replicas) > 10 }},
	} {
		own := slices.DeleteFunc(slices.Clone(results), func(r sim.Comparison) bool { return !group.has(r.Scenario) })
		if len(own) == 0 {
			continue
		}
		percent := func(holds func(sim.Comparison) bool) float64 {
			return 100 - 100*float64(len(slices.DeleteFunc(slices.Clone(own), holds)))/float64(len(own))
		}
		fmt.Printf("| %s | %d | %.1f%% | %.3f | %.1f%% | %.1f%% |\n", group.name, len(own),
			percent(func(r sim.Comparison) bool { return r.Ratio() >= 0.9 }), own[len(own)/2].Ratio(),
			percent(func(r sim.Comparison) bool { return r.Harm <= scenario.MaxHarm }),
			percent(func(r sim.Comparison) bool { return r.BestFixedHarm <= scenario.MaxHarm }))
	}
	listSites("the least goodput", results[:worst])
	slices.SortStableFunc(results, func(a, b sim.Comparison) int { return cmp.Compare(b.Harm, a.Harm) })
	listSites("the most harm", results[:worst])
}

func overloaded(s scenario.Scenario) bool { return s.FirstOverload() >= 0 }

func listSites(title string, results []sim.Comparison) {
	fmt.Printf("\n| seed | ratio | harm | sites with %s |\n|--:|--:|--:|---|\n", title)
	for _, r := range results {
		fmt.Printf("| %d | %.2f | %.1f | %s |\n", r.Seed, r.Ratio(), 100*r.Harm, r.Scenario.Name)
	}
}
