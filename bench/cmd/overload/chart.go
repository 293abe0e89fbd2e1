package main

import (
	"fmt"
	"math"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/support/chart"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// Bars change colour at these percentages, whichever limiter they belong to.
const goodFrom, fairFrom = 80, 50

func describe(name string) string {
	return map[string]string{
		"pool-surge":    "3× a pool's capacity",
		"cold-start":    "overloaded from birth",
		"slowdown":      "a dependency slows",
		"thrash":        "slower when crowded",
		"mixed-surge":   "cheap and costly calls",
		"cpu-surge":     "3× the CPU's capacity",
		"healthy-step":  "traffic grows 15×",
		"latency-shift": "slower, not queueing",
		"busy":          "80% of capacity",
		"neighbour":     "others fill the CPU",
	}[name]
}

// chart draws the comparison as an SVG grid of bars.
func (r *report) chart() string {
	rows, columns := r.grid()
	scenarios, totals := r.lines()
	var overloaded, healthy, overall []chart.Row
	for i, s := range rows {
		if row := scenarios[i].bars(columns); s.FirstOverload() >= 0 {
			overloaded = append(overloaded, row)
		} else {
			healthy = append(healthy, row)
		}
	}
	for _, total := range totals {
		row := total.bars(columns)
		row.Strong = true
		overall = append(overall, row)
	}

	bars := chart.Scorecard{
		Highlight: contender.Ours.Title(),
		Title:     "Useful work done, in percent of the most that the service could do",
		Note:      fmt.Sprintf("Answers count if at most %s late. Every limiter at its defaults, over loopback HTTP (%v).", millis(scenario.Allowance), r.Conditions),
		Groups: []chart.Group{
			{Heading: "Overloaded: shed the excess", Rows: overloaded},
			{Heading: "Healthy: shed nothing", Rows: healthy},
			{Rows: overall},
		},
		Grades: []chart.Grade{
			{Name: fmt.Sprintf("%d or more", goodFrom), From: goodFrom, Color: chart.Green},
			{Name: fmt.Sprintf("%d to %d", fairFrom, goodFrom-1), From: fairFrom, Color: chart.Orange},
			{Name: fmt.Sprintf("under %d", fairFrom), Color: chart.Red},
		},
	}
	for _, l := range columns {
		bars.Columns = append(bars.Columns, l.Title())
	}
	return bars.SVG()
}

func (l line) bars(columns []contender.Limiter) chart.Row {
	row := chart.Row{Name: l.name, Note: describe(l.name)}
	for _, limiter := range columns {
		goodput, ran := l.goodput[limiter]
		if !ran {
			goodput = math.NaN()
		}
		row.Values = append(row.Values, math.Round(100*goodput))
	}
	return row
}
