package law

import "time"

const (
	// A trial settles only part of a doubt, so only this share of regret is debt.
	eagerness = 0.6
	// settle is the pause after a trial, in latencies.
	settle = 3.3
)

// probe decides when to leave the planned limit for a trial. A service that is
// held at one concurrency shows only one point of its curve. Trials cost goodput, and
// so does doubt: each side of the limit runs up a debt at the rate of its
// regret, and its trial runs when the debt would pay for it.
type probe struct {
	// budgets are in seconds of the service's capacity.
	budgets [sides]float64

	running bool
	side    int
	trial   trial
	// from is the planned limit when the trial began.
	from, callsLeft int
	// until is the latest end of a running trial, and otherwise the earliest
	// start of the next.
	until time.Duration
}

// limit returns the concurrency limit for the next step. share is the share of
// calls that are in view, and full says that calls have reached the limit.
func (p *probe) limit(plan plan, s Sample, elapsed time.Duration, share float64, full bool) int {
	if p.running {
		p.budgets[p.side] -= p.trial.cost * elapsed.Seconds()
		p.callsLeft -= s.Admitted - s.Unwatched
		// A trial is off if the plan has since moved far the other way.
		overtaken := p.side == above && 8*plan.limit < 7*p.from || p.side == below && 7*plan.limit > 8*p.from
		if !overtaken && s.Now < p.until && (p.callsLeft > 0 || p.budgets[p.side] > 0) {
			return p.trial.limit
		}
		p.running, p.budgets[p.side] = false, 0
		p.pause(s.Now, plan.noLoad)
	}
	if !full || s.InFlight > plan.limit {
		return plan.limit
	}
	for side, t := range plan.trials {
		p.budgets[side] += eagerness * t.regret * elapsed.Seconds()
	}
	if s.Now < p.until {
		return plan.limit
	}
	// The side that did not run last has the first turn.
	for _, side := range [...]int{sides - 1 - p.side, p.side} {
		t := plan.trials[side]
		lasts := max(float64(t.calls)*plan.noLoad/float64(plan.limit), elapsed.Seconds())
		if t.limit > 0 && t.limit != plan.limit && p.budgets[side] > t.cost*lasts {
			p.running, p.side, p.trial, p.from, p.callsLeft = true, side, t, plan.limit, int(float64(t.calls)/share)
			p.until = s.Now + seconds(max(2*lasts, 3*plan.noLoad))
			return t.limit
		}
	}
	return plan.limit
}

// pause puts off the next trial until the calls now in flight have been weighed.
func (p *probe) pause(now time.Duration, latency float64) { p.until = now + seconds(settle*latency) }

// shortenPause lets a pause that was measured in timeouts end once calls are quick again.
func (p *probe) shortenPause(now time.Duration, latency float64) {
	if !p.running {
		p.until = min(p.until, now+seconds(settle*latency))
	}
}
