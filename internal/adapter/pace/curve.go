package pace

import "math"

// Over one span, the log of the rate grows by the sum of three terms. Their weights were
// fitted to the grid in this package's tests.
const (
	// leastGrowth carries the rate past a ceiling that it has reached.
	leastGrowth = 0.01
	// doubtGrowth weighs the doubt, so that a poor estimate is soon tested.
	doubtGrowth = 0.6
	// distanceGrowth weighs the distance from the ceiling, below it or above.
	distanceGrowth = 2.5
)

const (
	// maxStep bounds the growth for one call, and so by how much a search can overshoot.
	maxStep = 0.125
	// fullDoubt is that of a limit that may be four times the estimate.
	fullDoubt = 2 * math.Ln2
)

// curve is how a rate grows between two refusals. As in TCP CUBIC, it is slow near the
// ceiling, where the limit is thought to be, and quick far from it. It goes by calls
// and not by time, so that the share of calls refused is alike at every rate.
type curve struct {
	rate, ceiling float64
	// doubt is the log of the factor by which the limit may exceed the estimate.
	doubt float64
	// span is about how many calls should be accepted before the next refusal.
	span float64
}

// searchFrom returns the curve for a limit that may be anywhere above rate.
func searchFrom(rate float64) curve {
	return curve{rate: rate, ceiling: rate, doubt: fullDoubt, span: 1}
}

// grow follows one accepted call. As in slow start, the rate at most doubles in the given number of calls.
func (c *curve) grow(callsToDouble float64) {
	growth := leastGrowth + doubtGrowth*c.doubt + distanceGrowth*math.Abs(math.Log(c.rate/c.ceiling))
	c.rate = min(c.rate*math.Exp(min(growth/c.span, maxStep, math.Ln2/max(1, callsToDouble))), maxRate)
}
