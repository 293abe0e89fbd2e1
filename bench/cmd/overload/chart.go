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

		"hot-route":       "one route surges",
		"slow-dependency": "one route's pool slows",
		"pool-hog":        "one route hogs a pool",
		"many-surge":      "20 routes, one pool",
		"replicas":        "8 replicas, one pool",
		"scale-out":       "3 replicas become 8",
		"retry-storm":     "clients retry 3 times",
		"impatient":       "clients hang up early",
		"self-shedding":   "answers 503 when full",
		"llm-stream":      "answers stream for 2 s",
		"late-headers":    "a stream's headers wait",
		"many-healthy":    "20 routes grow 7×",
		"mix-shift":       "more of a slow route",
		"slow-failure":    "one route times out",
		"bursts":          "200 calls at once",
		"gc-pauses":       "stalls for 250 ms",
		"long-pauses":     "stalls for 1.5 s",
	}[name]
}

// chart draws the comparison as an SVG grid of bars.
func (r *report) chart() string {
	rows, columns := r.grid()
	var overloaded, healthy, overall []chart.Row
	for _, s := range rows {
		row := chart.Row{Name: s.Name, Note: describe(s.Name), Values: r.scoresIn(s).percents(columns)}
		if s.BystanderTarget > 0 {
			row.Name += "*"
		}
		if s.FirstOverload() >= 0 {
			overloaded = append(overloaded, row)
		} else {
			healthy = append(healthy, row)
		}
	}
	totals, covered := r.totals()
	for _, t := range totals {
		note := fmt.Sprintf("of the %d played by all", covered)
		overall = append(overall, chart.Row{Name: t.name, Note: note, Values: t.scores.percents(columns), Strong: true})
	}

	bars := chart.Scorecard{
		Highlight: contender.Ours.Title(),
		Title:     "Useful work done, in percent of the most that the service could do",
		Note:      fmt.Sprintf("Answers count if at most %s late, or later where a scenario allows it. A stream is timed by its first event.", millis(scenario.Allowance)),
		Footnotes: []string{
			"* The lesser of the useful work and the share of good answers on the routes that did not cause the trouble.",
			r.setting(),
		},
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

// percents has NaN, which draws no bar, for a limiter with no score.
func (s scores) percents(columns []contender.Limiter) (values []float64) {
	for _, l := range columns {
		score, ran := s[l]
		if !ran {
			score = math.NaN()
		}
		values = append(values, math.Round(100*score))
	}
	return values
}
