package law

import "time"

// A round lasts at least this many calls, this long, and this many latencies.
var (
	roundCalls     = 400.0
	roundLatencies = 4.0
	roundKeeps     = 0.75
)

const roundTime = 250 * time.Millisecond

// curve is recent latency by level.
//
// A service that slows down also holds more calls, so over any length of time
// latency seems to rise with the level. Only calls that are close in time can
// be compared, and so the curve is kept in short rounds.
type curve struct {
	round, lastRound histogram
	// recent holds the last few rounds, the older ones fading, since the service last changed.
	recent histogram

	noise  noise
	change change
	view   view
	// shown is how much of a rise each view has lately shown.
	shown [views]float64

	news            int
	newsAt, roundAt time.Duration
}

// add records a call. If the service has changed, it returns how many of the
// latest calls came since, and has taken those out of the round: the caller
// closes the round and calls restart. steady says that no backlog held the call up.
func (c *curve) add(config Config, level int, latency time.Duration, steady bool) (changedSince int) {
	p := point{rung: rungOf(level)}
	for view := range views {
		p.logs[view] = view.log(config, latency)
	}
	deviation := c.noise.compare(config, p, c.recent.at(p.rung), c.view, steady)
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
func (c *curve) takeNews(config Config, now time.Duration) bool {
	calls := c.recent.all.calls
	if c.news == 0 || calls < 8 || float64(c.news) < calls/16 && (c.news < 4 || now-c.newsAt < roundTime/6) {
		return false
	}
	c.news, c.newsAt = 0, now
	for view := range views {
		_, _, explained := c.recent.bestStep(view)
		c.shown[view] += (explained/c.variance(config, view) - c.shown[view]) / 8
	}
	// The relative view is the sharper one, unless it is clearly blind.
	if c.view = relative; c.shown[absolute] > 2*c.shown[relative]+6 {
		c.view = absolute
	}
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

// lowerLatency is the latency, in seconds, at the lower half of recent levels.
func (c *curve) lowerLatency(config Config, v view) float64 {
	return v.latency(config, c.recent.lowerMean(v))
}

// variance is the one to use, in a view, for each of many calls that are averaged.
func (c *curve) variance(config Config, v view) float64 {
	variance := c.noise.variance(v) * c.noise.echo()
	if v == absolute {
		gain := v.gain(config, v.latency(config, c.recent.all.mean(v)))
		variance *= gain * gain
	}
	return variance
}
