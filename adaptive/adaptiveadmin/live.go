package adaptiveadmin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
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
	// Findings has at least one, the most serious first.
	Findings []finding
	Tiles    []tile
	// Setup is nil once a call has come.
	Setup *setup

	Rates       chart.Plot
	Details     []chart.Plot
	Signals     []chart.Plot
	Rules, Keys chart.Bars
	// Abridged says that one of Keys is not shown whole.
	Abridged bool

	Routes, Breakers, Isolated table
	// Placeholders says that a name in Routes or Breakers needs explaining.
	Placeholders bool
	// Tuned says where the settings in force come from, and Changes has the latest first.
	Tuned   string
	Changes []changeRow
	// Tuning is the tuned settings as JSON, and TuningMillis the time to their end if they have one.
	Tuning       string
	TuningMillis int64
}

type tile struct{ Name, Value, Note string }

type changeRow struct{ What, When string }

// table has a name at the head of each row. Left counts the rows that did not fit.
type table struct {
	Head    string
	Columns []string
	Rows    []tableRow
	Left    int
}

type tableRow struct {
	Name, Note string
	State      string
	Tone       tone
	Cells      []string
}

func newTable(rows []tableRow, head string, columns ...string) table {
	shown := min(len(rows), mostTableRows)
	return table{head, columns, rows[:shown], len(rows) - shown}
}

func (r *record) live() live {
	l := live{
		Status: r.status, Findings: r.findings(), Tiles: r.tiles(), Tuned: r.tuned(),
		Rates: r.ratePlot(), Details: []chart.Plot{r.latencyPlot(), r.concurrencyPlot()}, Signals: r.signalPlots(),
		Rules: r.ruleBars(), Keys: r.keyBars(), Routes: r.routes(), Breakers: r.breakers(), Isolated: r.isolated(),
	}
	if calls := r.status.Calls; calls.Admitted+calls.Limited+calls.Shed+calls.CutOff == 0 {
		l.Setup = &r.setup
	}
	l.Placeholders = hasPlaceholder(l.Routes) || hasPlaceholder(l.Breakers)
	l.Abridged = slices.ContainsFunc(r.status.MostRefused, func(k adaptive.RefusedKey) bool { return strings.Contains(k.Key, "…") })
	if t := r.status.Tuning; t != nil {
		tuning, _ := json.Marshal(t.Tuning) // its numbers are finite
		if l.Tuning = string(tuning); !t.Until.IsZero() {
			l.TuningMillis = max(1, t.Until.Sub(r.now).Milliseconds())
		}
	}
	for _, c := range slices.Backward(r.changes[max(0, len(r.changes)-mostChangeRows):]) {
		l.Changes = append(l.Changes, changeRow{c.what, r.ago(c.at)})
	}
	return l
}

// tiles all cover the same calls: those of every control loop.
func (r *record) tiles() []tile {
	t := meanTraffic(r.last(recentSamples))
	latest := sample{loops: sumLoops(r.status), median: math.NaN(), p99: math.NaN()}
	if n := len(r.samples); n > 0 {
		latest = r.samples[n-1]
	}
	loops := latest.loops
	failed := perSecond(t.failed) + " failed"
	if t.offered > 0 && t.admitted+t.failed == 0 {
		failed = "none admitted"
	}
	refused := tile{"Refused", percent(t.refused.sum(), t.offered), perSecond(t.refused.sum())}
	switch observed := t.observed.sum(); {
	case t.refused.sum() == 0 && (observed > 0 || r.status.Mode == adaptive.Observe):
		refused = tile{"Would refuse", percent(observed, t.offered), perSecond(observed)}
	case observed > 0:
		refused.Note += ", and would " + perSecond(observed)
	}
	best, binding := "headroom β/α "+chart.Times.Format(r.status.Beta/r.status.Alpha), "in force"
	if loops.count > 1 {
		best = fmt.Sprintf("the sum of %d loops", loops.count)
	}
	switch {
	case loops.enforcing == 0:
		binding = "not in force"
	case loops.enforcing < loops.count:
		binding = fmt.Sprintf("in force in %d of %d loops", loops.enforcing, loops.count)
	case loops.rate < loops.threshold:
		binding = "braked to " + perSecond(loops.rate)
	case t.offered < loops.rate:
		binding = "not reached"
	}
	return []tile{
		{"Offered", perSecond(t.offered), perSecond(t.admitted) + " admitted"},
		{"Successful", perSecond(t.succeeded), failed},
		refused,
		{"Latency, p99", chart.Seconds.Format(latest.p99), "p50 " + chart.Seconds.Format(latest.median)},
		{"Best rate seen", perSecond(loops.best), best},
		{"Threshold", perSecond(loops.threshold), binding},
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
	if r.upstreamIsDown() {
		rows = append(rows, tableRow{Name: "the upstream", State: "down", Tone: bad, Cells: []string{"all", "now"}})
	}
	for _, b := range r.status.Breakers {
		row := tableRow{Name: b.Resource, State: b.State.String(), Tone: warn, Cells: []string{"all", "now"}}
		if !b.AllKeys {
			row.Cells[0] = fmt.Sprint(b.Keys)
		}
		if b.State == breaker.Open {
			row.Tone, row.Cells[1] = bad, "in "+roughly(max(b.RetryAfter, time.Second))
		}
		rows = append(rows, row)
	}
	return newTable(rows, "Route", "Keys", "Probe")
}

// isolated puts first those that shed most.
func (r *record) isolated() table {
	rates := func(p adaptive.PoolStatus) poolRates { return r.pools[poolName{p.Name, p.Outgoing}] }
	var rows []tableRow
	for _, p := range slices.SortedFunc(slices.Values(r.status.Isolated), func(a, b adaptive.PoolStatus) int {
		return cmp.Or(cmp.Compare(rates(b).shed, rates(a).shed), cmp.Compare(a.Name, b.Name))
	}) {
		row := tableRow{Name: p.Name, State: "calm", Tone: good, Cells: []string{
			perSecond(rates(p).admitted), perSecond(rates(p).shed), perSecond(p.Threshold), fmt.Sprint(p.InFlight),
		}}
		if p.Outgoing {
			row.Note = "outgoing"
		}
		if p.Cause != "" || p.Shedding {
			row.State, row.Tone = cmp.Or(p.Cause, "shedding"), warn
		}
		rows = append(rows, row)
	}
	return newTable(rows, "Resource", "Admitted", "Shed", "Threshold", "In flight")
}
