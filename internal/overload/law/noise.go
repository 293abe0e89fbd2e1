package law

import "math"

const (
	// Until calls have been compared, the variance of their logarithm is taken
	// to be firstVariance. It is never taken to be under minVariance, because
	// the small differences of a very regular service are not chance.
	firstVariance = 0.5
	minVariance   = 0.04
	// A call is compared only with this many or more.
	leastCompared = 4
	// One call counts for at most this many standard deviations.
	maxDeviation = 3

	// autocorrelationCalls is the span over which calls are checked for moving together.
	autocorrelationCalls = 16
	maxAutocorrelation   = 8
)

// noise learns how much calls at one concurrency differ by chance.
type noise struct {
	// A backlog adds the same delay to all its calls, which hides how they
	// differ. So the variance is the larger of steady calls' and all calls'.
	steady, all average

	drift       float64
	driftSquare average
}

// compare returns how far p lies from the earlier calls at its concurrency, in
// standard deviations, or 0 if there are too few of them to tell.
func (n *noise) compare(p point, earlier bin, steady bool) float64 {
	if earlier.calls < leastCompared {
		return 0
	}
	difference, variance := (p.log-earlier.mean())/math.Sqrt(1+1/earlier.calls), n.variance()
	deviation := min(max(difference/math.Sqrt(variance), -maxDeviation), maxDeviation)
	square := min(difference*difference, 4*maxDeviation*maxDeviation*variance)
	if n.all.add(square, 256); steady {
		n.steady.add(square, 256)
		n.drift += (deviation - n.drift) / autocorrelationCalls
		n.driftSquare.add(n.drift*n.drift*(2*autocorrelationCalls-1), 2048)
	}
	return deviation
}

// variance is that of one call.
func (n *noise) variance() float64 {
	return max(minVariance, n.all.mean, n.steady.after(firstVariance, 8))
}

// autocorrelation is how many calls it takes to say what one would if calls were
// independent. Calls that wait in one queue, or meet one pause, are not.
func (n *noise) autocorrelation() float64 {
	return min(max(1, n.driftSquare.after(1, 64)), maxAutocorrelation)
}

// ofMany is the variance to use for each of many calls that are averaged.
func (n *noise) ofMany() float64 { return n.variance() * n.autocorrelation() }
