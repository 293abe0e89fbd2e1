package law

import (
	"math"
	"time"
)

const (
	// A round lasts at least this many calls, this long, and this many latencies.
	roundCalls     = 400
	roundTime      = 250 * time.Millisecond
	roundLatencies = 4
	// roundKeeps is the weight that older calls keep from one round to the next.
	roundKeeps = 0.75
)

// curve is recent latency by level.
//
// A service that slows down also holds more calls, so over any length of time
// latency seems to rise with the level. Only calls that are close in time can
// be compared, and so the curve is kept in short rounds.
type curve struct {
	round, lastRound histogram
	// recent holds the last few rounds, the older ones fading, since the service last changed.
	recent histogram

	noise   noise
	change  change
	profile profile

	news            int
	newsAt, roundAt time.Duration
}

// add records a call. If the service has changed, it returns how many of the
// latest calls came since, and has taken those out of the round: the caller
// closes the round and calls restart. steady says that no backlog held the call up.
func (c *curve) add(level int, latency time.Duration, steady bool) (changedSince int) {
	p := point{rungOf(level), logOf(latency)}
	deviation := c.noise.compare(p, c.recent.at(p.rung), steady)
	if deviation == 0 {
		deviation = c.unexplained(p)
	}
	c.round.add(p)
	c.recent.add(p)
	c.news++
	changedSince = c.change.add(p, deviation, c.noise.echo(), c.recent.all.calls)
	if changedSince > 0 {
		for n := range min(changedSince, int(c.round.all.calls)) {
			c.round.remove(c.change.back(n))
		}
		c.round.keep(1, rungs)
	}
	return changedSince
}

// unexplained is how far a call at a new level lies above the steepest climb from the
// lowest level, in standard deviations. No queue does that, so the calls have changed.
func (c *curve) unexplained(p point) float64 {
	if len(c.recent.bins) == 0 || c.recent.bins[0].calls < leastCompared {
		return 0
	}
	lowest := c.recent.bins[0]
	excess := p.log - lowest.mean() - steepestPower*rungStep*float64(max(0, p.rung-lowest.rung))
	return min(max(0, excess/math.Sqrt(c.noise.variance())), maxDeviation)
}

// restart forgets all but the latest calls.
func (c *curve) restart(latest int) {
	c.round.clear()
	c.lastRound.clear()
	c.recent.clear()
	for n := range latest {
		c.round.add(c.change.back(n))
		c.recent.add(c.change.back(n))
	}
}

// takeNews reports, once, that enough has been added to look at the curve again.
func (c *curve) takeNews(now time.Duration) bool {
	calls := c.recent.all.calls
	if c.news == 0 || calls < 8 || float64(c.news) < calls/16 && (c.news < 4 || now-c.newsAt < roundTime/6) {
		return false
	}
	c.news, c.newsAt = 0, now
	return true
}

func (c *curve) roundIsOver(now time.Duration, noLoad float64) bool {
	return c.round.all.calls >= roundCalls && now-c.roundAt >= max(roundTime, seconds(roundLatencies*noLoad))
}

func (c *curve) nextRound(now time.Duration) {
	c.round, c.lastRound, c.roundAt = c.lastRound, c.round, now
	c.round.clear()
	c.recent.keep(roundKeeps, rungs)
}

// dropAbove forgets the levels above level, unless they are all that it has.
func (c *curve) dropAbove(level int) {
	if top := rungOf(level); c.recent.topRung() > top && c.recent.bins[0].rung <= top {
		for _, h := range [...]*histogram{&c.round, &c.lastRound, &c.recent} {
			h.keep(1, top)
		}
	}
}

// lowerMean is the mean latency, in seconds, at the lower half of recent levels.
func (c *curve) lowerMean() float64 { return latencyOf(c.recent.lowerMean()) * c.profile.stretch() }

// lens is how a rise in latency would show on this curve.
func (c *curve) lens() lens {
	// The resolution that is added to each latency dulls a rise in the quickest.
	gain := 1 - resolution.Seconds()/math.Exp(c.recent.lowerMean())
	return lens{delay: gain * c.profile.stretch(), slowdown: gain, unevenness: c.profile.unevenness()}
}
