package law

import (
	"math"
	"time"
)

const (
	// Levels are grouped into rungs 3% apart, up to about a million.
	rungStep = 0.03
	rungs    = 464

	// The curve's weights halve after this many calls, but no sooner than
	// after this time and a few latencies.
	halfLifeCalls = 400
	halfLifeTime  = time.Second

	// A change is a run of calls whose latencies, in standard deviations and
	// less the slack, add up to the alarm. One call counts for at most clip.
	changeSlack = 0.35
	changeAlarm = 12
	changeClip  = 3

	// Real latencies move together, so even a service that is perfectly
	// regular is taken to vary by this much (a squared relative deviation).
	minSpread = 0.04
)

func rungOf(level int) int {
	return min(rungs-1, int(math.Log(float64(max(1, level)))/rungStep+0.5))
}

func levelOf(rung int) int { return int(math.Exp(float64(rung)*rungStep) + 0.5) }

// bin sums the latencies, in seconds, of the calls admitted at one rung.
type bin struct {
	calls, sumLog float64
	sum           [views]float64
}

// point is one call as the curve keeps it.
type point struct {
	rung    int
	latency [views]float64
	log     float64
}

// curve is recent latency by level.
type curve struct {
	bins      [rungs]bin
	low, high int
	calls     float64

	// spread is the squared relative deviation of latency within a rung, and
	// logSpread the variance of its logarithm.
	spread    [views]runningMean
	logSpread runningMean

	// view is the one that has lately shown more of a rise.
	view  int
	shown [views]float64

	slower, faster run
	recent         [256]point
	added          int

	sinceNews, sinceAged int
	newsAt, agedAt       time.Duration
}

// run is a one-sided cumulative sum, and the number of calls it has lasted.
type run struct {
	sum    float64
	length int
}

func (r *run) extend(deviation float64) (alarm bool) {
	r.sum += deviation - changeSlack
	r.length++
	if r.sum <= 0 {
		*r = run{}
	}
	return r.sum > changeAlarm
}

// add records a call. If calls no longer take what they took at the same
// level, the service has changed: the curve starts again from where the
// change began, and add says so.
func (c *curve) add(level int, latency [views]float64, steady bool) (changed bool) {
	p := point{rung: rungOf(level), latency: latency, log: math.Log(latency[narrow])}
	deviation := c.compare(p, steady)
	c.put(p)
	c.recent[c.added%len(c.recent)] = p
	c.added++
	c.sinceNews++
	c.sinceAged++

	var since int
	if c.slower.extend(deviation) {
		since = c.slower.length
	}
	if c.faster.extend(-deviation) {
		since = c.faster.length
	}
	if since == 0 {
		return false
	}
	clear(c.bins[c.low : c.high+1])
	c.calls, c.sinceAged, c.slower, c.faster = 0, 0, run{}, run{}
	for i := c.added - min(since, len(c.recent)); i < c.added; i++ {
		c.put(c.recent[i%len(c.recent)])
	}
	return true
}

// compare returns how far p lies from earlier calls at its level, in standard
// deviations, or 0 if there are too few of them to tell.
func (c *curve) compare(p point, steady bool) float64 {
	b := c.bins[p.rung]
	if b.calls < 4 {
		return 0
	}
	inflation := 1 + 1/b.calls
	logError := p.log - b.sumLog/b.calls
	scale := math.Sqrt(inflation * c.logSpread.atLeast(minSpread))
	logError = min(max(logError, -changeClip*scale), changeClip*scale)
	if steady {
		c.logSpread.add(logError * logError / inflation)
		for view := range views {
			relativeError := min(p.latency[view]*b.calls/b.sum[view]-1, 8)
			c.spread[view].add(relativeError * relativeError / inflation)
		}
	}
	return logError / scale
}

func (c *curve) put(p point) {
	if c.calls == 0 {
		c.low, c.high = p.rung, p.rung
	}
	c.low, c.high = min(c.low, p.rung), max(c.high, p.rung)
	b := &c.bins[p.rung]
	b.calls++
	b.sum[wide] += p.latency[wide]
	b.sum[narrow] += p.latency[narrow]
	b.sumLog += p.log
	c.calls++
}

// takeNews reports, once, that enough has been added to look at the curve again.
func (c *curve) takeNews(now time.Duration) bool {
	if c.sinceNews == 0 || c.calls < 8 ||
		float64(c.sinceNews) < c.calls/16 && (c.sinceNews < 4 || now-c.newsAt < halfLifeTime/25) {
		return false
	}
	c.sinceNews, c.newsAt = 0, now
	for view := range views {
		c.shown[view] += (c.bestStep(view).gain - c.shown[view]) / 8
	}
	if c.view = wide; c.shown[narrow] > 1.5*c.shown[wide] {
		c.view = narrow
	}
	return true
}

// age halves every weight when a half-life has passed, and says whether it did.
func (c *curve) age(now time.Duration, noLoad float64) bool {
	if c.sinceAged < halfLifeCalls || now-c.agedAt < max(halfLifeTime, seconds(4*noLoad)) {
		return false
	}
	c.sinceAged, c.agedAt = 0, now
	low, high := c.low, c.high
	c.low, c.high, c.calls = high, low, 0
	for rung := low; rung <= high; rung++ {
		b := &c.bins[rung]
		if b.calls < 0.5 {
			*b = bin{}
			continue
		}
		*b = bin{b.calls / 2, b.sumLog / 2, [views]float64{b.sum[wide] / 2, b.sum[narrow] / 2}}
		c.low, c.high = min(c.low, rung), max(c.high, rung)
		c.calls += b.calls
	}
	return true
}

// lowerMean is the mean latency of the half of the calls with the lowest levels.
func (c *curve) lowerMean() float64 {
	var calls, sum float64
	for rung := c.low; calls < c.calls/2; rung++ {
		calls += c.bins[rung].calls
		sum += c.bins[rung].sum[c.view]
	}
	return sum / calls
}

func (c *curve) topLevel() int { return levelOf(c.high) }

// runningMean is the mean of the last few hundred values. It starts from a
// guess of 0.5, worth a few of them.
type runningMean struct{ offset, count float64 }

func (m *runningMean) add(value float64) {
	m.count = min(m.count+1, 256)
	m.offset += (value - 0.5 - m.offset) / (m.count + 8)
}

func (m *runningMean) atLeast(floor float64) float64 { return max(floor, 0.5+m.offset) }
