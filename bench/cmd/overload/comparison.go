package main

import (
	"slices"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// grid returns the rows and columns of the comparison. It leaves out the daemon,
// which plays only some scenarios, and those that only a few limiters play.
func (r *report) grid() (rows []scenario.Scenario, columns []contender.Limiter) {
	compared := slices.DeleteFunc(slices.Clone(r.Results), func(x result) bool {
		s, _ := scenario.Named(x.Scenario)
		return x.Limiter.UsesDaemon() || s.ProtectedTarget > 0
	})
	rows = slices.DeleteFunc(scenario.All(), func(s scenario.Scenario) bool {
		return !slices.ContainsFunc(compared, func(x result) bool { return x.Scenario == s.Name })
	})
	columns = slices.DeleteFunc(contender.All(), func(l contender.Limiter) bool {
		return !slices.ContainsFunc(compared, func(x result) bool { return x.Limiter == l })
	})
	for _, x := range compared {
		if !slices.Contains(columns, x.Limiter) {
			columns = append(columns, x.Limiter)
		}
	}
	return rows, columns
}

// scores has a figure for each limiter that has one.
type scores map[contender.Limiter]float64

// scoresIn counts a site with bystanders by the lesser of its two figures, so
// that neither can be bought with the other.
func (r *report) scoresIn(s scenario.Scenario) scores {
	found := scores{}
	for _, x := range r.Results {
		if x.Scenario == s.Name {
			found[x.Limiter] = x.Goodput
			if s.BystanderTarget > 0 {
				found[x.Limiter] = min(x.Goodput, x.Bystanders)
			}
		}
	}
	return found
}

type total struct {
	name   string
	scores scores
}

// totals returns the worst and the mean, and how many scenarios they cover: those
// that every limiter played. A fixed limit suits few, so it narrows nothing.
func (r *report) totals() (_ []total, covered int) {
	rows, columns := r.grid()
	played := map[contender.Limiter][]float64{}
	for _, s := range rows {
		found := r.scoresIn(s)
		if slices.ContainsFunc(columns, func(l contender.Limiter) bool {
			_, ran := found[l]
			_, fixed := l.Fixed()
			return !ran && !fixed
		}) {
			continue
		}
		covered++
		for l, score := range found {
			played[l] = append(played[l], score)
		}
	}
	worst, mean := scores{}, scores{}
	for l, all := range played {
		if len(all) == covered {
			worst[l] = slices.Min(all)
			for _, score := range all {
				mean[l] += score / float64(covered)
			}
		}
	}
	return []total{{"worst", worst}, {"mean", mean}}, covered
}
