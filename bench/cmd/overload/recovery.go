package main

import (
	"fmt"
	"time"

	"github.com/adaptived/adaptived/bench/internal/table"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const (
	// A recovery must hold for holdFor, or for half of a shorter phase.
	holdFor      = 2 * time.Second
	recoveryStep = 20 * time.Millisecond
)

// recovery is how long after the start of a phase the delay or the shedding ended.
type recovery struct {
	Happened bool          `json:"happened"`
	After    time.Duration `json:"after_ns"`
}

func (r *recovery) String() string {
	switch {
	case r == nil:
		return table.Missing
	case !r.Happened:
		return "never"
	}
	return fmt.Sprintf("%.2f s", r.After.Seconds())
}

// recoveries finds the surge, the first phase that asks for more than the
// service can do. It returns when delay was back under scenario.Allowance, and when
// shedding stopped in the phase after. Each is nil if there is no such phase.
func recoveries(s scenario.Scenario, run loadgen.Run) (delay, shedding *recovery) {
	surge := s.FirstOverload()
	if surge < 0 {
		return nil, nil
	}
	start, length := scenario.Scenario{Phases: s.Phases[:surge]}.Duration(), s.Phases[surge].Duration
	if surge+1 < len(s.Phases) {
		shedding = firstHeld(run, start+length, s.Phases[surge+1].Duration, shedsNothing)
	}
	return firstHeld(run, start, length, answersOnTime), shedding
}

func firstHeld(run loadgen.Run, start, length time.Duration, holds func(loadgen.Run) bool) *recovery {
	hold := min(holdFor, length/2)
	for after := time.Duration(0); after+hold <= length; after += recoveryStep {
		if holds(run.Between(start+after, start+after+hold)) {
			return &recovery{Happened: true, After: after}
		}
	}
	return &recovery{}
}

// answersOnTime reports whether 99% of the admitted calls were good.
func answersOnTime(part loadgen.Run) bool {
	good, admitted := part.Count(loadgen.Good), len(part)-part.Count(loadgen.Refused)
	return good > 0 && 100*good >= 99*admitted
}

func shedsNothing(part loadgen.Run) bool { return part.Count(loadgen.Refused) == 0 }
