package loadgen

import (
	"cmp"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// tolerableLag is a tenth of scenario.Allowance: lag counts as added delay.
const tolerableLag = scenario.Allowance / 10

// Outcome is the way a call ended.
type Outcome int

const (
	// Good is a 200 within the scenario's allowance.
	Good Outcome = iota
	// Late is a 200 later than that.
	Late
	// Refused is a 429 or a 503.
	Refused
	// Failed is any other status.
	Failed
	// HungUp is no answer before the client's patience ran out.
	HungUp
	// Broken is a connection that could not be made or was lost, or a stream that was cut short.
	Broken
)

// Result is what became of one call.
type Result struct {
	scenario.Call
	Outcome Outcome
	// Latency runs from when the call was due, so it includes Lag. A stream's ends at its first event.
	Latency time.Duration
	// Lag is how long after it was due the generator sent the call.
	Lag time.Duration
}

// Run holds results in the order that their calls were due.
type Run []Result

// Between returns the results of the calls due at or after from and before to.
func (r Run) Between(from, to time.Duration) Run {
	index := func(at time.Duration) int {
		i, _ := slices.BinarySearchFunc(r, at, func(result Result, at time.Duration) int { return cmp.Compare(result.At, at) })
		return i
	}
	return r[index(from):index(max(from, to))]
}

// Count is the number of calls that ended in o.
func (r Run) Count(o Outcome) int {
	n := 0
	for _, result := range r {
		if result.Outcome == o {
			n++
		}
	}
	return n
}

// Score scores a whole run of s.
func (r Run) Score(s scenario.Scenario) *scenario.Score {
	calls := make([]scenario.Call, len(r))
	for i, result := range r {
		calls[i] = result.Call
	}
	score := scenario.NewScore(s, calls)
	for _, result := range r {
		if result.Outcome == Good || result.Outcome == Late {
			score.Answered(result.Call, result.Latency)
		}
	}
	return score
}

// Lag returns the 99th percentile of the generator's own lateness, and whether
// that is enough to cast doubt on the run.
func (r Run) Lag() (p99 time.Duration, fellBehind bool) {
	if len(r) == 0 {
		return 0, false
	}
	lags := make([]time.Duration, len(r))
	for i, result := range r {
		lags[i] = result.Lag
	}
	slices.Sort(lags)
	p99 = lags[len(lags)*99/100]
	return p99, p99 > tolerableLag
}
