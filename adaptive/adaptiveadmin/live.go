package adaptiveadmin

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/support/chart"
)

const (
	mostTableRows  = 12
	mostChangeRows = 3
)

// live is what live.html shows.
type live struct {
	Status *adaptive.Status
	State  state
	Whom   string
	Tiles  []tile
	// SignalLost is why a load signal is missing. At the start CPU always is, for a moment.
	SignalLost string

	Rates       chart.Plot
	Details     []chart.Plot
	Signals     []chart.Plot
	Rules, Keys chart.Bars

	Breakers, Isolated table
	// Tuned says where the settings in force come from, and Changes has the latest first.
	Tuned   string
	Changes []changeRow
}

type tile struct{ Name, Value, Note string }

type changeRow struct{ What, When string }

// table has a name at the head of each row. Left counts the rows that did not fit.
type table struct {
	Columns []string
	Rows    []tableRow
	Left    int
}

type tableRow struct {
	Name, Note  string
	State, Tone string
	Cells       []string
}

func newTable(rows []tableRow, columns ...string) table {
	shown := min(len(rows), mostTableRows)
	return table{columns, rows[:shown], len(rows) - shown}
}

func (r *record) live() live {
	l := live{
		Status: r.status, State: r.state(), Whom: r.whom(), Tiles: r.tiles(), Tuned: r.tuned(),
		Rates: r.ratePlot(), Details: []chart.Plot{r.latencyPlot(), r.concurrencyPlot()}, Signals: r.signalPlots(),
		Rules: r.ruleBars(), Keys: r.keyBars(), Breakers: r.breakers(), Isolated: r.isolated(),
	}
	if len(r.samples) > 0 {
		l.SignalLost = r.status.SignalError
	}
	for _, c := range slices.Backward(r.changes[max(0, len(r.changes)-mostChangeRows):]) {
		l.Changes = append(l.Changes, changeRow{c.what, roughly(r.now.Sub(c.at)) + " ago"})
	}
	return l
}

func roughly(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", max(d, 0).Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.0f h", d.Hours())
}

func (r *record) tiles() []tile {
	t, _ := r.recent()
	s, loop, median, p99 := r.status, r.status.LoopStatus, math.NaN(), math.NaN()
	if n := len(r.samples); n > 0 {
		loop, median, p99 = r.samples[n-1].loop, r.samples[n-1].median, r.samples[n-1].p99
	}
	refused, binding := "Refused", "in force"
	if s.Mode == adaptive.Observe {
		refused = "Would refuse"
	}
	switch {
	case !loop.Enforcing:
		binding = "not in force"
	case loop.Brake < 1:
		binding = "braked to " + perSecond(loop.Rate)
	case t.offered < loop.Rate:
		binding = "not reached"
	}
	return []tile{
		{"Offered", perSecond(t.offered), perSecond(t.admitted) + " admitted"},
		{"Successful", perSecond(t.succeeded), perSecond(t.failed) + " failed"},
		{refused, percent(t.refused(), t.offered), perSecond(t.refused())},
		{"Latency, p99", chart.Seconds.Format(p99), "p50 " + chart.Seconds.Format(median)},
		{"Best rate seen", perSecond(loop.MaxSuccessQPS), "headroom β/α " + chart.Times.Format(s.Beta/s.Alpha)},
		{"Threshold", perSecond(loop.Threshold), binding},
	}
}

func (r *record) tuned() string {
	switch t := r.status.Tuning; {
	case t == nil:
		return "as configured"
	case t.Until.IsZero():
		return "tuned until reset"
	default:
		return "tuned for another " + roughly(t.Until.Sub(r.now))
	}
}

func (r *record) breakers() table {
	var rows []tableRow
	for _, b := range r.status.Breakers {
		row := tableRow{Name: b.Resource, State: b.State.String(), Tone: "warn", Cells: []string{"all", "now"}}
		if !b.AllKeys {
			row.Cells[0] = fmt.Sprint(b.Keys)
		}
		if b.State == breaker.Open {
			row.Tone, row.Cells[1] = "bad", "in "+roughly(max(b.RetryAfter, time.Second))
		}
		rows = append(rows, row)
	}
	return newTable(rows, "Keys", "Probe")
}

// isolated puts first those that shed most.
func (r *record) isolated() table {
	rates := func(p adaptive.PoolStatus) poolRates { return r.pools[poolName{p.Name, p.Outgoing}] }
	var rows []tableRow
	for _, p := range slices.SortedFunc(slices.Values(r.status.Isolated), func(a, b adaptive.PoolStatus) int {
		return cmp.Or(cmp.Compare(rates(b).shed, rates(a).shed), cmp.Compare(a.Name, b.Name))
	}) {
		row := tableRow{Name: p.Name, State: "calm", Tone: "good", Cells: []string{
			perSecond(rates(p).admitted), perSecond(rates(p).shed), perSecond(p.Threshold), fmt.Sprint(p.InFlight),
		}}
		if p.Outgoing {
			row.Note = "outgoing"
		}
		if p.Cause != "" || p.Shedding {
			row.State, row.Tone = cmp.Or(p.Cause, "shedding"), "warn"
		}
		rows = append(rows, row)
	}
	return newTable(rows, "Admitted", "Shed", "Threshold", "In flight")
}
