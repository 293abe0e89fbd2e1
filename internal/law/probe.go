package law

import "time"

var (
	// Calls to admit during a trial of a lower and of a higher limit.
	callsBelow = 32
	callsAbove = 12
	// minRegret keeps trials coming, rarely, when the belief is sure but wrong.
	minRegret = 0.002
	// minCost keeps trials that look free from running back to back.
	minCost = 0.02
	eagerB  = 1.0
	eagerA  = 1.0
)

// probe decides when to leave the planned limit for a trial. A service that is
// held at one level shows only one point of its curve. Trials cost goodput, and
// so does doubt: each side of the limit runs up a debt at the rate of its
// regret, and its trial runs when the debt would pay for it.
type probe struct {
	debtBelow, debtAbove float64

	// running is the limit on trial, or 0.
	running   int
	callsLeft int
	// notBefore is the earliest end of a running trial, and otherwise the
	// earliest start of the next.
	notBefore time.Duration
}

// limit returns the concurrency limit for the next step.
func (p *probe) limit(plan plan, s Sample, elapsed time.Duration, full bool) int {
	if p.running > 0 {
		p.callsLeft -= s.Admitted - s.Unwatched
		if p.callsLeft > 0 || s.Now < p.notBefore {
			return p.running
		}
		// The trial's calls have yet to finish and be weighed.
		p.running, p.notBefore = 0, s.Now+seconds(3*plan.noLoad)
	}
	if !full || s.InFlight > plan.limit {
		return plan.limit
	}
	p.debtBelow += eagerB * (plan.below.regret + minRegret) * elapsed.Seconds()
	p.debtAbove += eagerA * plan.above.regret * elapsed.Seconds()
	if s.Now < p.notBefore {
		return plan.limit
	}
	// Calls pass at about limit / noLoad a second.
	lasts := func(calls int) float64 {
		return max(float64(calls)*plan.noLoad/float64(plan.limit), elapsed.Seconds())
	}
	// Calls that share a processor feel a lower limit only if it lasts their lifetime.
	below := max(callsBelow, plan.below.limit)
	above := callsAbove + plan.above.limit - plan.limit
	switch {
	case plan.below.limit < plan.limit && p.debtBelow > max(minCost, plan.below.cost)*lasts(below):
		p.debtBelow, p.running, p.callsLeft = 0, plan.below.limit, below
	case p.debtAbove > max(minCost, plan.above.cost)*lasts(above):
		p.debtAbove, p.running, p.callsLeft = 0, plan.above.limit, above
	default:
		return plan.limit
	}
	return p.running
}
