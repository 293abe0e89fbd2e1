package law

import "math"

// changeOdds is the logarithm of the odds against chance that show a change.
const changeOdds = 14

// cusum notices that calls no longer take what they took at the same concurrency. It is
// a two-sided CUSUM test, which follows runs of slower and of faster calls.
type cusum struct {
	runs [4]run
	// latest is a ring of the last calls, and seen counts them all.
	latest [256]point
	seen   int
}

type run struct {
	odds   float64
	length int
}

// add takes a call and its deviation. If the service has changed, it returns
// how many of the latest calls came since. among is the number of calls at
// hand: the more there are, the more runs can raise a false alarm.
func (c *cusum) add(p point, deviation, autocorrelation, among float64) (since int) {
	c.latest[c.seen%len(c.latest)] = p
	c.seen++
	var strongest run
	// A wide slack finds a large change soon, and a narrow one a small change in the end.
	for i, slack := range [...]float64{0.5, -0.5, 0.2, -0.2} {
		r := &c.runs[i]
		r.odds += 2 * slack * (deviation - slack) / autocorrelation
		if r.length++; r.odds <= 0 {
			*r = run{}
		}
		if r.odds > strongest.odds {
			strongest = *r
		}
	}
	if strongest.odds < changeOdds || strongest.odds < changeOdds+2*math.Log(among/1000) {
		return 0
	}
	clear(c.runs[:])
	return min(strongest.length, len(c.latest))
}

// back returns the call that came n before the latest.
func (c *cusum) back(n int) point { return c.latest[(c.seen-1-n)%len(c.latest)] }
