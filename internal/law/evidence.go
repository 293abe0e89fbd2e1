package law

// The first two are logarithms of odds.
var (
	// riseOdds is what it takes to say that latency differs by level at all.
	riseOdds = 7.0
	// queueOdds is what it takes to say that the difference is a climb and not a step.
	queueOdds = 1.5
	// sureEnough is the probability of a queue that it takes to act.
	sureEnough = 0.9
)

// showsQueueing reports whether the curve is evidence of overload: latency
// climbs with the level, and a call admitted now would use up half its allowance.
func (k *knee) showsQueueing(c Config, inFlight int) bool {
	curve, stakes := &k.curve, k.stakes(c)
	// Clients that give up put a ceiling on latency, which hides the climb.
	if k.ledger.mostlyWasted() && k.plan.noLoad > stakes.allowance {
		return true
	}
	// This much is cheap to see, and spares a healthy service the rest.
	lower, upper, step := curve.recent.bestStep(curve.view)
	rise := curve.view.latency(c, upper) - curve.view.latency(c, lower)
	variance := curve.variance(c, curve.view)
	if step < 2*riseOdds*variance || rise*stakes.longest < stakes.allowance/5 {
		return false
	}

	k.weigh(c)
	var late, climb float64
	for i := range k.belief.likely {
		if h := &k.belief.likely[i]; stakes.lateness(h, inFlight) > 0.5 {
			late += h.weight
			explained, _ := k.belief.rises.fit(&curve.recent, curve.view, h.rung, h.shape)
			climb = max(climb, explained)
		}
	}
	// Slower is not the same as queueing. A service that suddenly slows down
	// also holds more calls, but its latency is one step higher and flat again.
	return late > sureEnough && climb > step+2*queueOdds*variance
}
