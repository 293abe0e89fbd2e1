package adaptiveadmin

import (
	"math"
	"slices"

	"github.com/adaptived/adaptived/internal/support/chart"
)

const (
	mostRows = 10
	// A threshold this many times the traffic is left off the chart, which it would flatten.
	farAbove = 4
)

// series reads one figure from each sample. The legend shows the latest.
func (r *record) series(unit chart.Unit, s chart.Series, read func(*sample) float64) chart.Series {
	for i := range r.samples {
		point := chart.Point{X: r.samples[i].at.Sub(r.now).Seconds(), Y: read(&r.samples[i])}
		if point.X >= -r.span() {
			s.Points, s.Value = append(s.Points, point), unit.Format(point.Y)
		}
	}
	return s
}

// span is the time axis in seconds. It grows by whole minutes as the history fills.
func (r *record) span() float64 {
	return 60 * max(1, math.Ceil(float64(len(r.samples))*sampleEvery.Minutes()))
}

// plot leaves out the series that have nothing to show. Its marks have no labels.
func (r *record) plot(title string, unit chart.Unit, height int, series ...chart.Series) chart.Plot {
	p := chart.Plot{
		Title: title, Height: height, Empty: "No data yet",
		X: chart.Axis{Unit: chart.Ago, Min: -r.span()}, Y: unit,
		Series: slices.DeleteFunc(series, func(s chart.Series) bool {
			return !slices.ContainsFunc(s.Points, func(p chart.Point) bool { return !math.IsNaN(p.Y) })
		}),
	}
	for _, c := range r.changes {
		p.Marks = append(p.Marks, chart.Mark{X: c.at.Sub(r.now).Seconds()})
	}
	return p
}

// when returns NaN, which a plot draws as a gap, unless shown.
func when(shown bool, value float64) float64 {
	if !shown {
		return math.NaN()
	}
	return value
}

func (r *record) ratePlot() chart.Plot {
	const unit = chart.PerSecond
	peak := 0.0
	for _, s := range r.samples {
		peak = max(peak, s.offered)
	}
	fits := func(rate float64) bool { return peak == 0 || rate <= farAbove*peak }
	threshold := r.series(unit, chart.Series{Name: "Threshold", Color: chart.Orange, Dashed: true},
		func(s *sample) float64 { return when(fits(s.loops.threshold), s.loops.threshold) })
	p := r.plot("Calls a second", unit, 270,
		r.series(unit, chart.Series{Name: "Offered", Color: chart.Grey, Filled: true}, func(s *sample) float64 { return s.offered }),
		r.series(unit, chart.Series{Name: "Admitted", Color: chart.Blue, Wide: true}, func(s *sample) float64 { return s.admitted }),
		r.series(unit, chart.Series{Name: "Successful", Color: chart.Green, Filled: true}, func(s *sample) float64 { return s.succeeded }),
		threshold,
		r.series(unit, chart.Series{Name: "With the brake", Color: chart.Purple, Dashed: true},
			func(s *sample) float64 {
				return when(s.loops.rate < s.loops.threshold && fits(s.loops.rate), s.loops.rate)
			}))
	if now := sumLoops(r.status).threshold; !fits(now) {
		p.Note = "the threshold, " + perSecond(now) + ", is far above"
	}
	for i, c := range r.changes {
		p.Marks[i].Label = c.what
	}
	return p
}

func (r *record) latencyPlot() chart.Plot {
	const unit = chart.Seconds
	p := r.plot("Latency", unit, 120,
		r.series(unit, chart.Series{Name: "p99", Color: chart.Orange}, func(s *sample) float64 { return s.p99 }),
		r.series(unit, chart.Series{Name: "p50", Color: chart.Blue}, func(s *sample) float64 { return s.median }),
		r.series(unit, chart.Series{Name: "Wait p99", Color: chart.Purple}, func(s *sample) float64 { return s.waitP99 }),
		r.series(unit, chart.Series{Name: "No load", Color: chart.Grey, Dashed: true},
			func(s *sample) float64 { return when(s.loop.NoLoadLatency > 0, s.loop.NoLoadLatency) }))
	p.Empty = "No call has reported back"
	return p
}

func (r *record) concurrencyPlot() chart.Plot {
	const unit = chart.Number
	p := r.plot("Calls at once", unit, 120,
		r.series(unit, chart.Series{Name: "In flight", Color: chart.Blue, Filled: true}, func(s *sample) float64 { return float64(s.loop.InFlight) }),
		r.series(unit, chart.Series{Name: "Limit", Color: chart.Orange, Dashed: true},
			func(s *sample) float64 { return when(s.loop.Cause != "", float64(s.loop.ConcurrencyLimit)) }))
	if len(r.status.Isolated) > 0 {
		p.Note = "not isolated"
	}
	return p
}

func (r *record) signalPlots() []chart.Plot {
	plot := func(title string, unit chart.Unit, maximum float64, read func(*sample) float64) chart.Plot {
		p := r.plot(title, unit, 76, r.series(unit, chart.Series{Name: "Now", Color: chart.Blue, Filled: true}, read))
		if !r.status.Unattributed {
			p.Levels = []chart.Level{{Name: "Max", Y: maximum, Color: chart.Red}}
		}
		if len(r.samples) > 0 {
			p.Empty = "Cannot be read"
		}
		return p
	}
	return []chart.Plot{
		plot("CPU", chart.Fraction, r.status.MaxCPU, func(s *sample) float64 { return s.cpu }),
		plot("Memory", chart.Fraction, r.status.MaxMemory, func(s *sample) float64 { return s.memory }),
		plot("Goroutines or threads", chart.Number, r.status.MaxGoroutines, func(s *sample) float64 { return s.goroutines }),
	}
}

func (r *record) mostRefused(title, empty string, color chart.Color, rows []chart.Row) chart.Bars {
	note := "in the last minute"
	if meanTraffic(r.last(minuteSamples)).observed.sum() > 0 {
		note += ", observed calls too"
	}
	return chart.Bars{
		Title: title, Note: note, Empty: empty,
		Columns: []chart.Column{{Color: color}}, Rows: rows[:min(len(rows), mostRows)],
	}
}

func (r *record) ruleBars() chart.Bars {
	var rows []chart.Row
	for _, rule := range refusalsIn(r.last(minuteSamples)) {
		if rule.refused >= rule.shadowed {
			rows = append(rows, chart.Row{Name: rule.name, Values: []float64{rule.refused}})
		} else {
			rows = append(rows, chart.Row{Name: rule.name, Note: "shadow", Values: []float64{rule.shadowed}})
		}
	}
	if len(r.status.Rules) == 0 {
		return r.mostRefused("Rules refusing most", "The policy has no rules.", chart.Purple, nil)
	}
	return r.mostRefused("Rules refusing most", "No rule has refused a call.", chart.Purple, rows)
}

func (r *record) keyBars() chart.Bars {
	var rows []chart.Row
	for _, k := range r.status.MostRefused {
		row := chart.Row{Name: k.Key, Values: []float64{float64(k.Refusals)}}
		if k.Key == "" {
			row.Note = "no key"
		}
		rows = append(rows, row)
	}
	return r.mostRefused("Keys refused most", "No key has been refused.", chart.Orange, rows)
}
