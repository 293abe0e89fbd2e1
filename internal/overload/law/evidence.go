package law

// The first two are logarithms of odds.
const (
	// riseOdds is what it takes to say that latency differs by concurrency at all.
	riseOdds = 7
	// queueOdds is what it takes to say that the difference is a climb and not a step.
	queueOdds = 1.5
	// sureEnough is the probability of a queue that it takes to act.
	sureEnough = 0.9
	// leastRise is the part of the allowance by which latency must have risen.
	leastRise = 0.2
)

func (k *knee) lookForEvidence(c Config, s Sample) {
	hasNews := k.news && k.views.curve().recent.all.calls > 0
	if hasNews {
		k.plan.noLoad = k.views.curve().lowerMean()
	}
	k.surge.record(s, k.pending.typical)
	if view, shows := k.surge.showsQueueing(c, s, k.pending.typical, k.views.twoKinds()); shows {
		k.guess, k.views.inUse, k.news = k.surge.knee(), view, true
		k.estimator.spread(guessShare, bucketOf(k.guess), guessWidth)
		k.hold(s, k.guess, LatencyClimbs)
	} else if k.timesOut(c) {
		k.hold(s, k.provenConcurrency(c, s.InFlight), CallsTimeOut)
	} else if hasNews && k.showsQueueing(c, s) {
		k.hold(s, s.InFlight, LatencyClimbs)
	}
}

// showsQueueing reports whether the curve is evidence of overload: latency
// climbs with the concurrency, and a call admitted now would use up half its allowance.
func (k *knee) showsQueueing(c Config, s Sample) bool {
	h, inFlight, utility := &k.views.curve().recent, s.InFlight, k.utility(c)
	// This much is cheap to see, and spares a healthy service the rest.
	lower, upper, step := h.bestStep()
	variance := k.views.curve().noise.ofMany()
	if step < 2*riseOdds*variance || (latencyOf(upper)-latencyOf(lower))*utility.longest < leastRise*utility.allowance {
		return false
	}

	k.weigh()
	// Under a knee that lies below all these calls, any part of their latency may be delay.
	slow := k.plan.noLoad > utility.allowance
	var late, climb float64
	for i := range k.estimator.likely {
		if likely := &k.estimator.likely[i]; utility.lateness(likely, inFlight) > 0.5 || slow && likely.bucket < h.bins[0].bucket {
			late += likely.weight
			explained, _ := k.estimator.rises.fit(h, likely.bucket, likely.shape)
			climb = max(climb, explained)
		}
	}
	// Slower is not the same as queueing. A service that suddenly slows down
	// also holds more calls, but its latency is one step higher and flat again.
	return late > sureEnough && climb > step+2*queueOdds*variance
}
