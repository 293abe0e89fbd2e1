package law

import "math"

// Both are logarithms of odds.
const (
	// riseOdds is what it takes to say that latency differs by level at all.
	riseOdds = 7
	// queueOdds is what it takes to say that the difference is a queue.
	queueOdds = 3
)

// curveShowsQueueing reports whether the curve is evidence of overload: latency
// climbs with the level, and a call admitted now would use up half its allowance.
//
// Slower is not the same as queueing. A service that slows down also holds
// more calls, but then latency is one step higher and flat again.
func (l *Law) curveShowsQueueing(c Config, inFlight int) bool {
	step := l.curve.bestStep(l.curve.view)
	if step.gain < riseOdds || step.height < c.Allowance.Seconds()/5 {
		return false
	}
	l.weigh()
	likeliest := l.belief.likeliest()
	return likeliest.fit-step.fit > queueOdds &&
		likeliest.knee >= levelOf(l.curve.low) &&
		likeliest.delay(inFlight) > c.Allowance.Seconds()/2
}

// step is an account of the curve as two flat latencies: one up to some level,
// and a higher one above it.
type step struct {
	height float64
	// fit is its log-likelihood, and gain the part of that which one flat latency lacks.
	fit, gain float64
}

func (c *curve) bestStep(view int) step {
	var sum, callsBelow, sumBelow float64
	for _, b := range c.bins[c.low : c.high+1] {
		sum += b.sum[view]
	}
	flat := c.flatFit(view, c.calls, sum)
	best := step{fit: flat}
	for _, b := range c.bins[c.low:c.high] {
		if b.calls == 0 {
			continue
		}
		callsBelow, sumBelow = callsBelow+b.calls, sumBelow+b.sum[view]
		callsAbove, sumAbove := c.calls-callsBelow, sum-sumBelow
		height := sumAbove/callsAbove - sumBelow/callsBelow
		if height <= 0 {
			continue
		}
		if fit := c.flatFit(view, callsBelow, sumBelow) + c.flatFit(view, callsAbove, sumAbove); fit > best.fit {
			best = step{height, fit, fit - flat}
		}
	}
	return best
}

// flatFit is the log-likelihood, up to a constant, that calls which took sum
// seconds together share one mean. Latencies are taken to be gamma
// distributed: positive, skewed, and noisy in proportion to their mean.
func (c *curve) flatFit(view int, calls, sum float64) float64 {
	return -calls * math.Log(sum/calls) / c.spread[view].atLeast(minSpread)
}
