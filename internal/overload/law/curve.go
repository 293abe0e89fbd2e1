package law

import (
	"math"
	"time"
)

const (
	// A window lasts at least this many calls, this long, and this many latencies.
	windowCalls     = 400
	windowTime      = 250 * time.Millisecond
	windowLatencies = 4
	// windowKeeps is the weight that older calls keep from one window to the next.
	windowKeeps = 0.75
)

// curve is recent latency by concurrency.
//
// A service that slows down also holds more calls, so over any length of time
// latency seems to rise with the concurrency. Only calls that are close in time can
// be compared, and so the curve is kept in short windows.
type curve struct {
	window, lastWindow histogram
	// recent holds the last few windows, the older ones fading, since the service last changed.
	recent histogram

	noise   noise
	cusum   cusum
	profile profile

	news             int
	newsAt, windowAt time.Duration
}

// add records a call. If the service has changed, it returns how many of the
// latest calls came since, and has taken those out of the window: the caller
// closes the window and calls restart. steady says that no backlog held the call up.
func (c *curve) add(concurrency int, latency time.Duration, steady bool) (changedSince int) {
	p := point{bucketOf(concurrency), logOf(latency)}
	deviation := c.noise.compare(p, c.recent.at(p.bucket), steady)
	if deviation == 0 {
		deviation = c.unexplained(p)
	}
	c.window.add(p)
	c.recent.add(p)
	c.news++
	changedSince = c.cusum.add(p, deviation, c.noise.autocorrelation(), c.recent.all.calls)
	if changedSince > 0 {
		for n := range min(changedSince, int(c.window.all.calls)) {
			c.window.remove(c.cusum.back(n))
		}
		c.window.keep(1, buckets)
	}
	return changedSince
}

// unexplained is how far a call at a new concurrency lies above the steepest climb from the
// lowest concurrency, in standard deviations. No queue does that, so the calls have changed.
func (c *curve) unexplained(p point) float64 {
	if len(c.recent.bins) == 0 || c.recent.bins[0].calls < leastCompared {
		return 0
	}
	lowest := c.recent.bins[0]
	excess := p.log - lowest.mean() - steepestPower*bucketStep*float64(max(0, p.bucket-lowest.bucket))
	return min(max(0, excess/math.Sqrt(c.noise.variance())), maxDeviation)
}

// restart forgets all but the latest calls.
func (c *curve) restart(latest int) {
	c.window.clear()
	c.lastWindow.clear()
	c.recent.clear()
	for n := range latest {
		c.window.add(c.cusum.back(n))
		c.recent.add(c.cusum.back(n))
	}
}

// takeNews reports, once, that enough has been added to look at the curve again.
func (c *curve) takeNews(now time.Duration) bool {
	calls := c.recent.all.calls
	if c.news == 0 || calls < 8 || float64(c.news) < calls/16 && (c.news < 4 || now-c.newsAt < windowTime/6) {
		return false
	}
	c.news, c.newsAt = 0, now
	return true
}

func (c *curve) windowIsOver(now time.Duration, noLoad float64) bool {
	return c.window.all.calls >= windowCalls && now-c.windowAt >= max(windowTime, seconds(windowLatencies*noLoad))
}

func (c *curve) nextWindow(now time.Duration) {
	c.window, c.lastWindow, c.windowAt = c.lastWindow, c.window, now
	c.window.clear()
	c.recent.keep(windowKeeps, buckets)
}

// dropAbove forgets the calls above a concurrency, unless they are all that it has.
func (c *curve) dropAbove(concurrency int) {
	if top := bucketOf(concurrency); c.recent.topBucket() > top && c.recent.bins[0].bucket <= top {
		for _, h := range [...]*histogram{&c.window, &c.lastWindow, &c.recent} {
			h.keep(1, top)
		}
	}
}

// lowerMean is the mean latency, in seconds, at the lower half of recent concurrencies.
func (c *curve) lowerMean() float64 { return latencyOf(c.recent.lowerMean()) * c.profile.stretch() }

// logBias is how much this curve, being of logarithms, magnifies a rise in latency.
func (c *curve) logBias() logBias {
	// The resolution that is added to each latency dulls a rise in the quickest.
	gain := 1 - resolution.Seconds()/math.Exp(c.recent.lowerMean())
	return logBias{delay: gain * c.profile.stretch(), slowdown: gain, unevenness: c.profile.unevenness()}
}
