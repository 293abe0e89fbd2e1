package law

import "math"

// Both are logarithms of odds.
const (
	// riseOdds is what it takes to say that latency differs by level at all.
	riseOdds = 7
	// queueOdds is what it takes to say that the difference is a queue.
	queueOdds = 3
)

// showsQueueing reports whether there is evidence of overload: latency climbs
// with the level, and a call admitted now would use up much of its allowance.
//
// Slower is not the same as queueing. A service that slows down also holds
// more calls, but then latency is one step higher and flat again.
func showsQueueing(c Config, curve *curve, b *belief, inFlight int) bool {
	stepFit, _ := curve.bestStep()
	likeliest := b.likeliest()
	return likeliest.fit-stepFit > queueOdds &&
		likeliest.knee >= levelOf(curve.low) &&
		likeliest.delay(inFlight) > c.Allowance.Seconds()/2
}

// rises is the cheap first half of the evidence: calls at high levels are
// slower than the rest beyond chance, and by enough to matter.
func (c *curve) rises(config Config) bool {
	fit, height := c.bestStep()
	var sum float64
	for _, b := range c.bins[c.low : c.high+1] {
		sum += b.sum
	}
	return height > config.Allowance.Seconds()/5 && fit-c.flatFit(c.calls, sum) > riseOdds
}

// bestStep fits two flat latencies, one up to some level and a higher one
// above it. It returns the log-likelihood and the height of the step.
func (c *curve) bestStep() (fit, height float64) {
	var all, below bin
	for _, b := range c.bins[c.low : c.high+1] {
		all.calls += b.calls
		all.sum += b.sum
	}
	fit = c.flatFit(all.calls, all.sum)
	for _, b := range c.bins[c.low:c.high] {
		if b.calls == 0 {
			continue
		}
		below.calls += b.calls
		below.sum += b.sum
		above := bin{calls: all.calls - below.calls, sum: all.sum - below.sum}
		rise := above.sum/above.calls - below.sum/below.calls
		if rise <= 0 {
			continue
		}
		if f := c.flatFit(below.calls, below.sum) + c.flatFit(above.calls, above.sum); f > fit {
			fit, height = f, rise
		}
	}
	return fit, height
}

// flatFit is the log-likelihood, up to a constant, that calls which took sum
// seconds together share one mean. Latencies are taken to be gamma
// distributed: positive, skewed, and noisy in proportion to their mean.
func (c *curve) flatFit(calls, sum float64) float64 {
	return -calls * math.Log(sum/calls) / c.spread.atLeast(minSpread)
}
