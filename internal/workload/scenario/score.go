package scenario

import (
	"slices"
	"time"
)

// Score adds up the answers of one run. It is not safe for concurrent use.
type Score struct {
	phases []Phase
	demand []time.Duration
	good   []time.Duration
	delays []time.Duration

	protected, protectedAnswered int
}

// NewScore starts the score of a run that sends calls.
func NewScore(s Scenario, calls []Call) *Score {
	score := &Score{
		phases: s.Phases,
		demand: make([]time.Duration, len(s.Phases)),
		good:   make([]time.Duration, len(s.Phases)),
	}
	for _, c := range calls {
		if !c.Fails {
			score.demand[c.Phase] += c.Work
			if c.Protected && !s.Phases[c.Phase].Warmup {
				score.protected++
			}
		}
	}
	return score
}

// Answered records a successful answer that came latency after the call was
// due to be sent. Refusals, failures and hang-ups earn nothing and need no call.
func (s *Score) Answered(c Call, latency time.Duration) {
	if s.phases[c.Phase].Warmup {
		return
	}
	if c.Protected {
		s.protectedAnswered++
	}
	added := max(0, latency-c.Work)
	s.delays = append(s.delays, added)
	if added <= Allowance {
		s.good[c.Phase] += c.Work
	}
}

// GoodWork is the work of the good answers to one phase's calls.
func (s *Score) GoodWork(phase int) time.Duration { return s.good[phase] }

// Goodput is the work of the good answers, over the most that the service
// could have done: the lesser of demand and capacity, phase by phase.
func (s *Score) Goodput() float64 {
	var good, possible time.Duration
	for i, p := range s.phases {
		if !p.Warmup {
			good += s.good[i]
			possible += min(s.demand[i], time.Duration(p.Slots)*p.Duration)
		}
	}
	return float64(good) / float64(possible)
}

// Protected is the share of the protected calls that were answered before
// their clients hung up. It is 0 if there were none.
func (s *Score) Protected() float64 {
	return float64(s.protectedAnswered) / float64(max(1, s.protected))
}

// AddedDelay is a quantile, from 0 to 1, of the delay added to the calls that
// were answered. It is 0 if there were none.
func (s *Score) AddedDelay(quantile float64) time.Duration {
	if len(s.delays) == 0 {
		return 0
	}
	slices.Sort(s.delays)
	return s.delays[int(quantile*float64(len(s.delays)-1))]
}
