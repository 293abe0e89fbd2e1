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
	if header, rows := r.sites(); len(rows) > 0 {
		text += "\nSites. A second figure is the share of the bystanders' calls that were good. Harm is in brackets: the points of good\n" +
			"calls that some route lost against no limiter.\n\n" + table.Markdown(1, header, rows)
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

func (r *report) sites() (header []string, rows [][]string) {
	sites := slices.DeleteFunc(scenario.Sites(), func(s scenario.Scenario) bool {
		return !slices.ContainsFunc(r.Results, func(x result) bool { return x.Scenario == s.Name })
	})
	header = []string{"site", "target"}
	for _, s := range sites {
		rows = append(rows, []string{"`" + s.Name + "`", siteCell(s, s.Target, s.BystanderTarget)})
	}
	for _, l := range contender.All() {
		cells, played := slices.Repeat([]string{table.Missing}, len(sites)), false
		for i, s := range sites {
			if x, ok := r.find(s.Name, l); ok {
				cells[i], played = siteCell(s, x.Goodput, x.Bystanders), true
				if loss := harm(x, r.Results); loss > scenario.MaxHarm {
					cells[i] += " (" + percent(loss) + ")"
				}
			}
		}
		if played {
			header = append(header, l.Title())
			for i := range rows {
				rows[i] = append(rows[i], cells[i])
			}
		}
	}
	return header, rows
}

// siteCell shows the figures for which s has a target.
func siteCell(s scenario.Scenario, goodput, bystanders float64) string {
	cell := table.Missing
	if s.Target > 0 {
		cell = percent(goodput)
	}
	if s.BystanderTarget > 0 {
		cell += " / " + percent(bystanders)
	}
	return cell
}

func targetCell(want float64) string {
	if want > 0 {
		return percent(want)
	}
	return table.Missing
}
