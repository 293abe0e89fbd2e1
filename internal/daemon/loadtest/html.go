package loadtest

import (
	"cmp"
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/support/chart"
)

//go:embed report.html
var reportPage string

// WriteHTML writes the report as one page that loads nothing and runs no script.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"stylesheet": chart.Stylesheet, "figure": figure, "charts": r.charts,
	}).Parse(reportPage)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}

func (r *Report) charts() []template.HTML {
	searched := filter(r.Steps, Step.searches)
	if len(searched) == 0 {
		return nil
	}
	slices.SortFunc(searched, func(a, b Step) int { return cmp.Compare(a.Offered, b.Offered) })
	series := func(name string, color chart.Color, y func(Step) float64) chart.Series {
		s := chart.Series{Name: name, Color: color, Dots: true}
		for _, step := range searched {
			s.Points = append(s.Points, chart.Point{X: step.Offered, Y: y(step)})
		}
		return s
	}
	offered := chart.Axis{Label: "offered", Unit: chart.PerSecond, Max: 1.05 * searched[len(searched)-1].Offered}
	throughput := chart.Plot{Title: "Throughput", X: offered, Y: chart.PerSecond, Series: []chart.Series{
		series("successes", chart.Blue, func(s Step) float64 { return s.Throughput }),
		series("goodput", chart.Green, func(s Step) float64 { return s.Goodput }),
	}}
	throughput.Series[0].Wide = true
	if r.Limit == LimitTarget {
		throughput.Levels = []chart.Level{{Name: "capacity", Y: r.Capacity, Color: chart.Grey}}
	}
	latency := chart.Plot{Title: "Latency", X: offered, Y: chart.Seconds, Series: []chart.Series{
		series("p99", chart.Orange, func(s Step) float64 { return s.P99.plotted() }),
		series("median", chart.Blue, func(s Step) float64 { return s.P50.plotted() }),
	}, Levels: []chart.Level{{Name: "no load", Y: r.NoLoad.plotted(), Color: chart.Grey}}}
	charts := []template.HTML{throughput.HTML(), latency.HTML()}
	if r.Comparison != nil {
		charts = append(charts, r.ratioBars().HTML())
	}
	return charts
}

func (r *Report) ratioBars() chart.Bars {
	var rows []chart.Row
	for _, result := range r.Comparison.Results {
		row := chart.Row{Name: label(trial, result.Ratio()), Values: []float64{result.Goodput, result.P99.plotted()}}
		if row.Strong = r.Advice != nil && *r.Advice.Setting == result.Setting; row.Strong {
			row.Note = "advised"
		} else if result.Setting == r.Comparison.Current {
			row.Note = "in use"
		}
		rows = append(rows, row)
	}
	return chart.Bars{
		Title: "Under overload", Note: fmt.Sprintf("%s requests a second", figure(r.Comparison.Offered)),
		Columns: []chart.Column{{Title: "goodput", Unit: chart.PerSecond, Color: chart.Green}, {Title: "p99", Unit: chart.Seconds, Color: chart.Orange}},
		Rows:    rows,
	}
}

// plotted is in seconds, and a gap where no answer came.
func (m Millis) plotted() float64 {
	if m == 0 {
		return math.NaN()
	}
	return float64(m) * time.Millisecond.Seconds()
}
