package main

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// result is the summary of one trial.
type result struct {
	Scenario        string            `json:"scenario"`
	Limiter         contender.Limiter `json:"limiter"`
	Goodput         float64           `json:"goodput"`
	Protected       float64           `json:"protected_succeeded,omitempty"`
	Bystanders      float64           `json:"bystanders_good,omitempty"`
	GoodShares      []float64         `json:"good_by_route,omitempty"`
	P99AddedDelay   time.Duration     `json:"p99_added_delay_ns"`
	DelayRecovered  *recovery         `json:"delay_recovered,omitempty"`
	SheddingStopped *recovery         `json:"shedding_stopped,omitempty"`
	// The counts include the warm-up, and only the last attempt at each call.
	Sent    int `json:"sent"`
	Refused int `json:"refused"`
	HungUp  int `json:"hung_up"`
	// Errors are answers that are neither 200, a refusal nor a failure that was asked for, and broken connections.
	Errors       int           `json:"errors"`
	GeneratorLag time.Duration `json:"generator_p99_lag_ns"`
	FellBehind   bool          `json:"generator_fell_behind"`
	// Parallel is the most runs that were played at a time, or 0 if that is not known.
	// It is not among the conditions, so that one report can hold runs played either way.
	Parallel int `json:"parallel,omitempty"`
}

func summarise(t trial, run loadgen.Run) result {
	score := run.Score(t.scenario)
	r := result{
		Scenario:      t.scenario.Name,
		Limiter:       t.limiter,
		Goodput:       score.Goodput(),
		Protected:     score.Protected(),
		Bystanders:    score.Bystanders(),
		P99AddedDelay: score.AddedDelay(0.99),
		Sent:          len(run),
		Refused:       run.Count(loadgen.Refused),
		HungUp:        run.Count(loadgen.HungUp),
	}
	if t.scenario.IsSite() {
		r.GoodShares = score.GoodShares()
	}
	for _, call := range run {
		if call.Outcome == loadgen.Broken || call.Outcome == loadgen.Failed && !call.Fails {
			r.Errors++
		}
	}
	r.DelayRecovered, r.SheddingStopped = recoveries(t.scenario, run)
	r.GeneratorLag, r.FellBehind = run.Lag()
	return r
}

func (r result) String() string {
	line := fmt.Sprintf("%-15s  %-12s  goodput %5.1f%%  p99 added %7s  refused %5d  hung up %5d",
		r.Scenario, r.Limiter, 100*r.Goodput, millis(r.P99AddedDelay), r.Refused, r.HungUp)
	if s, _ := scenario.Named(r.Scenario); s.BystanderTarget > 0 {
		line += fmt.Sprintf("  bystanders: %.1f%%", 100*r.Bystanders)
	}
	if protectedTarget(r.Scenario, contender.Ours) > 0 {
		line += fmt.Sprintf("  protected calls succeeded: %.1f%%", 100*r.Protected)
	}
	if r.DelayRecovered != nil {
		line += fmt.Sprintf("  delay back: %v", r.DelayRecovered)
	}
	if r.SheddingStopped != nil {
		line += fmt.Sprintf("  shedding over: %v", r.SheddingStopped)
	}
	for _, doubt := range r.doubts() {
		line += "  WARNING: " + doubt
	}
	return line
}

// doubts lists the signs that the run measured something other than the limiter.
func (r result) doubts() []string {
	var doubts []string
	if r.FellBehind {
		doubts = append(doubts, "the generator fell behind, by "+millis(r.GeneratorLag)+" at p99")
	}
	if r.Errors > 0 {
		doubts = append(doubts, fmt.Sprintf("%d calls ended in an error", r.Errors))
	}
	return doubts
}

// millis rounds down, so that a delay under scenario.Allowance reads as under it.
func millis(d time.Duration) string { return fmt.Sprintf("%d ms", d.Milliseconds()) }

// percent has one decimal place, if it needs it.
func percent(share float64) string {
	return strconv.FormatFloat(math.Round(1000*share)/10, 'f', -1, 64)
}
