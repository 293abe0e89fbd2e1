package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/table"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func (r *report) markdown() string {
	text := "Goodput in percent. " + r.setting() + "\n\n" + r.comparison()
	if details := r.details(); len(details) > 0 {
		text += "\nadaptived in detail. Harm is the points of good calls that some route of a site lost against no limiter.\n" +
			"Delay is back once 99% of admitted calls are on time for 2 s, counted from the surge's start.\n" +
			"Shedding is over once nothing is refused for 2 s, counted from its end.\n\n" +
			table.Markdown(2, []string{"scenario", "through", "goodput", "target", "harm", "p99 added delay", "delay back", "shedding over"}, details)
	}
	if protections := r.protections(); len(protections) > 0 {
		text += "\nWho is shed at three times capacity. The protected calls are the one in six of high priority in `priority`, and\n" +
			"in `fairness` those of the twenty keys that do not flood. A call succeeds if it gets 200 before its client hangs up.\n\n" +
			table.Markdown(2, []string{"scenario", "limiter", "goodput", "target", "protected calls that succeeded", "target", "p99 added delay"}, protections)
	}
	for _, x := range r.Results {
		if doubts := x.doubts(); len(doubts) > 0 {
			text += fmt.Sprintf("\nIn `%s` with %s, %s.\n", x.Scenario, x.Limiter.Title(), strings.Join(doubts, ", and "))
		}
	}
	return text
}

func (r *report) comparison() string {
	scenarios, columns := r.grid()
	header := []string{"scenario"}
	for _, l := range columns {
		header = append(header, l.Title())
	}
	var rows [][]string
	for _, s := range scenarios {
		row, delay := []string{"`" + s.Name + "`"}, table.Missing
		for _, l := range columns {
			cell := table.Missing
			if x, ok := r.find(s.Name, l); ok {
				cell = scoreCell(s, x)
			}
			row = append(row, cell)
		}
		if ours, ok := r.find(s.Name, contender.Ours); ok {
			delay = millis(ours.P99AddedDelay)
		}
		rows = append(rows, append(row, targetsCell(s, contender.Ours), delay))
	}
	totals, covered := r.totals()
	for _, t := range totals {
		row := []string{"**" + t.name + "**"}
		for _, l := range columns {
			cell := table.Missing
			if score, ok := t.scores[l]; ok {
				cell = fmt.Sprintf("**%.1f**", 100*score)
			}
			row = append(row, cell)
		}
		rows = append(rows, append(row, "", ""))
	}
	return table.Markdown(1, append(header, "target", "adaptived's p99 added delay"), rows) +
		"\nA second figure is the share of the bystanders' calls that were good, and such a site counts by the lesser of the two.\n" +
		fmt.Sprintf("Worst and mean are over the scenarios that every limiter played: %d of %d.\n", covered, len(scenarios))
}

// details has a row for each surge and site through the middleware, and for each run through the daemon.
func (r *report) details() (rows [][]string) {
	for _, way := range []struct {
		limiter contender.Limiter
		name    string
	}{
		{contender.Ours, "the middleware"},
		{contender.DaemonLease, "`/allow?lease=true` and `/done`"},
		{contender.DaemonWatch, "`/allow` with `--watch-pid`"},
		{contender.DaemonProxy, "reverse proxy"},
	} {
		for _, s := range slices.Concat(scenario.Table(), scenario.Sites()) {
			if x, ok := r.find(s.Name, way.limiter); ok && (x.DelayRecovered != nil || s.IsSite() || x.Limiter.UsesDaemon()) {
				loss := table.Missing
				if _, ok := r.find(s.Name, contender.None); ok && s.IsSite() {
					loss = fmt.Sprintf("%.1f", 100*harm(x, r.Results))
				}
				rows = append(rows, []string{
					"`" + s.Name + "`", way.name, scoreCell(s, x), targetsCell(s, x.Limiter), loss,
					millis(x.P99AddedDelay), x.DelayRecovered.String(), x.SheddingStopped.String(),
				})
			}
		}
	}
	return rows
}

func (r *report) protections() (rows [][]string) {
	for _, s := range scenario.Protections() {
		for _, l := range contender.All() {
			if x, ok := r.find(s.Name, l); ok {
				rows = append(rows, []string{
					"`" + s.Name + "`", l.Title(), fmt.Sprintf("%.1f", 100*x.Goodput), targetCell(target(s.Name, l)),
					fmt.Sprintf("%.1f", 100*x.Protected), targetCell(protectedTarget(s.Name, l)), millis(x.P99AddedDelay),
				})
			}
		}
	}
	return rows
}

// scoreCell shows the figures for which s has a target.
func scoreCell(s scenario.Scenario, x result) string {
	cell := table.Missing
	if s.Target > 0 {
		cell = fmt.Sprintf("%.1f", 100*x.Goodput)
	}
	if s.BystanderTarget > 0 {
		cell += fmt.Sprintf(" / %.1f", 100*x.Bystanders)
	}
	return cell
}

func targetsCell(s scenario.Scenario, l contender.Limiter) string {
	cell := targetCell(target(s.Name, l))
	if s.BystanderTarget > 0 && heldToTargets(s, l) {
		cell += " / " + percent(s.BystanderTarget)
	}
	return cell
}

func targetCell(want float64) string {
	if want > 0 {
		return percent(want)
	}
	return table.Missing
}
