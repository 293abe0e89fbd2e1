package law

import "time"

// Timeouts put a ceiling on latency. The curve is flat under it however high
// the level, so the share of calls that are wasted has to stand in for it.
const (
	// With wasteToDoubt, a limit may be far above the knee.
	wasteToDoubt = 0.5
	// wasteToHold is evidence of overload by itself. Chance does not take a
	// service that fails a third of its calls this far.
	wasteToHold = 2.0 / 3
	// With wasteToHalve there is next to nothing left to lose.
	wasteToHalve = 0.8
)

func (k *knee) timesOut(c Config) bool {
	return k.ledger.wastes(wasteToHold) && k.plan.noLoad > c.Allowance.Seconds()
}

// allowForTimeouts amends a new plan. before is the limit of the last one.
func (k *knee) allowForTimeouts(now time.Duration, before int) {
	switch {
	case k.ledger.wastes(wasteToHalve):
		// Halve as often as the effect can be seen.
		if now > k.halveAt {
			before, k.guess = max(MinConcurrency, before/2), 0
			k.halveAt = now + seconds(2*latencyOf(k.views.curve().recent.all.mean()))
			k.belief.spread(doubtAfterChange, rungOf(before), guessWidth)
		}
		k.plan.limit, k.plan.trials = min(k.plan.limit, before), [sides]trial{}
	case k.ledger.wastes(wasteToDoubt):
		k.plan.trials[below] = trial{limit: max(MinConcurrency, k.plan.limit/4), calls: k.plan.trials[below].calls, cost: 0.75, regret: 0.1}
	}
}
