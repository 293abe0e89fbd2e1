package scenario

import (
	"slices"
	"time"
)

// MaxHarm is the most that a limiter may take from the share of a route's calls that are good.
const MaxHarm = 0.01

// Score adds up the answers of one run. It is not safe for concurrent use.
type Score struct {
	scenario Scenario
	// demand is the work asked for in each phase, of each backend.
	demand [][]time.Duration
	good   []time.Duration
	delays []time.Duration

	routes    []fraction
	protected fraction
}

// fraction counts calls, and those among them that went well.
type fraction struct{ part, whole int }

// NewScore starts the score of a run that sends calls. It leaves out those that are bound to fail.
func NewScore(s Scenario, calls []Call) *Score {
	s = s.WithDefaults()
	score := &Score{scenario: s, good: make([]time.Duration, len(s.Phases)), routes: make([]fraction, len(s.Routes))}
	for range s.Phases {
		score.demand = append(score.demand, make([]time.Duration, len(s.Backends)))
	}
	for _, c := range calls {
		if c.Fails || s.Phases[c.Phase].Warmup {
			continue
		}
		if route := &s.Routes[c.Route]; !route.Bystander {
			score.demand[c.Phase][route.Backend] += c.Work
		}
		score.routes[c.Route].whole++
		if c.Protected {
			score.protected.whole++
		}
	}
	return score
}

// Answered records a successful answer that came latency after the call was
// due to be sent; for a stream, its first event did. Refusals, failures and hang-ups earn nothing and need no call.
func (s *Score) Answered(c Call, latency time.Duration) {
	if s.scenario.Phases[c.Phase].Warmup {
		return
	}
	if c.Protected {
		s.protected.part++
	}
	added := max(0, latency-s.scenario.IdleLatency(c))
	s.delays = append(s.delays, added)
	if added <= s.scenario.Allowance {
		s.routes[c.Route].part++
		if !s.scenario.Routes[c.Route].Bystander {
			s.good[c.Phase] += c.Work
		}
	}
}

// GoodWork is the work of the good answers to one phase's calls, bystanders aside.
func (s *Score) GoodWork(phase int) time.Duration { return s.good[phase] }

// Goodput is the work of the good answers, over the most that the service could
// have done: the lesser of demand and capacity, for each phase and backend. It
// leaves out the bystanders, and is 1 if nothing else could have been done.
func (s *Score) Goodput() float64 {
	var good, possible float64
	for i, p := range s.scenario.Phases {
		good += float64(s.good[i])
		for backend, demand := range s.demand[i] {
			possible += min(float64(demand), float64(s.scenario.Backends[backend].SlotsIn(i))*float64(p.Duration))
		}
	}
	if possible == 0 {
		return 1
	}
	return good / possible
}

func (f fraction) share() float64 { return float64(f.part) / float64(max(1, f.whole)) }

// Protected is the share of the protected calls that were answered before
// their clients hung up. It is 0 if there were none.
func (s *Score) Protected() float64 { return s.protected.share() }

// Bystanders is the share of the bystanders' calls that were good. It is 0 if there were none.
func (s *Score) Bystanders() float64 {
	var all fraction
	for i, r := range s.routes {
		if s.scenario.Routes[i].Bystander {
			all.part, all.whole = all.part+r.part, all.whole+r.whole
		}
	}
	return all.share()
}

// GoodShares returns the share of each route's calls that were good.
func (s *Score) GoodShares() []float64 {
	shares := make([]float64, len(s.routes))
	for i, r := range s.routes {
		shares[i] = r.share()
	}
	return shares
}

// Harm compares the GoodShares of two runs of the same calls. It returns the most
// that a route lost by the limiter, or 0.
func Harm(limited, unlimited []float64) (loss float64) {
	for i := range limited {
		loss = max(loss, unlimited[i]-limited[i])
	}
	return loss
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
