package law

import "time"

// Timeouts put a ceiling on latency. The curve is flat under it however high
// the concurrency, so the share of calls that are wasted has to stand in for it.
const (
	// wasteToHold is evidence of overload by itself. Chance does not take a
	// service that fails a third of its calls this far.
	wasteToHold = 2.0 / 3
	// With wasteToHalve there is next to nothing left to lose.
	wasteToHalve = 0.8
)

func (k *knee) timesOut(c Config) bool {
	return k.pending.wastes(wasteToHold) && k.pending.wastedTime.mean > c.Allowance.Seconds()
}

// provenConcurrency is a first limit for a service that shows no curve: the most that it has been seen to use, with headroom.
func (k *knee) provenConcurrency(c Config, inFlight int) int {
	if k.throughput.concurrency == 0 {
		return inFlight
	}
	return min(inFlight, int(c.headroom()*k.throughput.concurrency)+1)
}

// allowForTimeouts amends a new plan. before is the limit of the last one.
func (k *knee) allowForTimeouts(now time.Duration, before int) {
	if !k.pending.wastes(wasteToHalve) {
		return
	}
	// Halve as often as the effect can be seen.
	if now > k.halveAt {
		before, k.guess = max(MinConcurrency, before/2), 0
		k.halveAt = now + seconds(2*latencyOf(k.views.curve().recent.all.mean()))
		k.estimator.spread(doubtAfterChange, bucketOf(before), guessWidth)
	}
	k.plan.limit, k.plan.trials = min(k.plan.limit, before), [sides]trial{}
}
