package main

import (
	"fmt"
	"strings"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/table"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func (r *report) markdown() string {
	text := fmt.Sprintf("Goodput in percent, every limiter at its defaults, one run each over loopback HTTP (%v).\n\n", r.Conditions) + r.comparison()
	if details := r.details(); len(details) > 0 {
		text += "\nadaptived in detail. Delay is back once 99% of admitted calls are on time for 2 s, counted from the surge's start.\n" +
			"Shedding is over once nothing is refused for 2 s, counted from its end.\n\n" +
			table.Markdown(2, []string{"scenario", "through", "goodput", "target", "p99 added delay", "delay back", "shedding over"}, details)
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
	_, columns := r.grid()
	header := []string{"scenario"}
	for _, l := range columns {
		header = append(header, l.Title())
	}
	cells := func(row line, nameFormat, figureFormat string) []string {
		cells := []string{fmt.Sprintf(nameFormat, row.name)}
		for _, l := range columns {
			cell := table.Missing
			if goodput, ok := row.goodput[l]; ok {
				cell = fmt.Sprintf(figureFormat, 100*goodput)
			}
			cells = append(cells, cell)
		}
		return cells
	}
	var rows [][]string
	scenarios, totals := r.lines()
	for _, row := range scenarios {
		delay := table.Missing
		if ours, ok := r.find(row.name, contender.Ours); ok {
			delay = millis(ours.P99AddedDelay)
		}
		rows = append(rows, append(cells(row, "`%s`", "%.1f"), targetCell(target(row.name, contender.Ours)), delay))
	}
	for _, row := range totals {
		rows = append(rows, append(cells(row, "**%s**", "**%.1f**"), "", ""))
	}
	return table.Markdown(1, append(header, "target", "adaptived's p99 added delay"), rows)
}

// details has a row for each surge through the middleware, and for each run through the daemon.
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
		for _, s := range scenario.Table() {
			if x, ok := r.find(s.Name, way.limiter); ok && (x.DelayRecovered != nil || x.Limiter.UsesDaemon()) {
				rows = append(rows, []string{
					"`" + s.Name + "`", way.name, fmt.Sprintf("%.1f", 100*x.Goodput), targetCell(target(s.Name, x.Limiter)),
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

func targetCell(want float64) string {
	if want > 0 {
		return percent(want)
	}
	return table.Missing
}
