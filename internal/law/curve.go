package law

import (
	"cmp"
	"math"
	"time"
)

const (
	// Levels are grouped into rungs 3% apart, up to about a million.
	rungStep = 0.03
	rungs    = 464

	// The curve's weights halve after halfLifeCalls, but no sooner than after
	// this time and a few latencies.
	halfLifeTime = time.Second

	// One call counts for at most this many standard deviations of a change.
	changeClip = 3

	// resolution is the least difference in latency that can matter.
	resolution = 100 * time.Microsecond
)

var changeSlack, changeAlarm, halfLifeCalls = 0.5, 12.0, 1000.0
var minVariance = 0.04

func rungOf(level int) int {
	return min(rungs-1, int(math.Log(float64(max(1, level)))/rungStep+0.5))
}

func levelOf(rung int) int { return int(math.Exp(float64(rung)*rungStep) + 0.5) }

// A view is a scale on which latencies are averaged: the logarithm of latency
// plus an offset. Where long and short calls share a queue, the short ones show
// it best and the long ones are noise. Where only the long ones queue, the
// short ones hide it. The curve keeps a view for each case, and is read in the
// one that shows more.
type view int

const (
	relative view = iota // next to no offset, so each call counts by its own length
	absolute             // an offset of the allowance, so each millisecond counts alike
	views
)

func (v view) offset(c Config) float64 {
	if v == absolute {
		return c.Allowance.Seconds()
	}
	return resolution.Seconds()
}

func (v view) log(c Config, latency time.Duration) float64 {
	return math.Log(latency.Seconds() + v.offset(c))
}

// latency turns a mean of logs back into seconds.
func (v view) latency(c Config, log float64) float64 {
	return max(math.Exp(log)-v.offset(c), resolution.Seconds()/100)
}

// point is one call as the curve keeps it.
type point struct {
	rung int
	logs [views]float64
}

// bin sums the calls admitted at one rung.
type bin struct {
	calls float64
	logs  [views]float64
}

// curve is recent latency by level.
type curve struct {
	bins      [rungs]bin
	low, high int
	calls     float64

	config Config
	// variances are those of single calls within a rung, and means follow all calls.
	variances, anyVariances [views]average
	view                    view
	drift, driftSquare      average
	share                   float64
	shown                   [views]float64

	runs   [4]run
	recent [256]point
	added  int

	sinceNews, sinceAged int
	newsAt, agedAt       time.Duration
}

// run is a one-sided cumulative sum, and the number of calls it has lasted.
type run struct {
	sum    float64
	length int
}

var slack2 = 0.2

// changeRun follows runs of calls that are slower or faster than before. A wide
// slack finds a large change soon, and a narrow one a small change in the end.
// It returns the run that is least likely to be chance, scored in log odds.
func (c *curve) changeRun(deviation float64) (strongest run) {
	for i, slack := range [...]float64{changeSlack, -changeSlack, slack2, -slack2} {
		r := &c.runs[i]
		r.sum += 2 * slack * (deviation - slack)
		if r.length++; r.sum <= 0 {
			*r = run{}
		}
		if r.sum > strongest.sum {
			strongest = *r
		}
	}
	return strongest
}

// add records a call. If calls no longer take what they took at the same
// level, the service has changed: the curve starts again from where the
// change began, and add says so. steady says that no backlog distorts the call.
func (c *curve) add(config Config, level int, latency time.Duration, steady bool) (changed bool) {
	c.config = config
	p := point{rung: rungOf(level)}
	for view := range views {
		p.logs[view] = view.log(config, latency)
	}
	change := c.changeRun(c.compare(p, steady))
	c.put(p)
	c.recent[c.added%len(c.recent)] = p
	c.added++
	c.sinceNews++
	c.sinceAged++

	// The busier the service, the more runs there are to raise a false alarm.
	if change.sum < changeAlarm || change.sum < c.echo()*(changeAlarm+2*math.Log(max(1, c.calls/halfLifeCalls))) {
		return false
	}
	clear(c.bins[c.low : c.high+1])
	c.calls, c.sinceAged, c.runs = 0, 0, [4]run{}
	for i := c.added - min(change.length, len(c.recent)); i < c.added; i++ {
		c.put(c.recent[i%len(c.recent)])
	}
	return true
}

// compare returns how far p lies from earlier calls at its level, in standard
// deviations, or 0 if there are too few of them to tell.
func (c *curve) compare(p point, steady bool) float64 {
	b := &c.bins[p.rung]
	var deviations [views]float64
	for view := range views {
		if b.calls < 4 {
			continue
		}
		difference := (p.logs[view] - b.logs[view]/b.calls) / math.Sqrt(1+1/b.calls)
		variance := c.variance(view)
		deviations[view] = difference / math.Sqrt(variance)
		c.anyVariances[view].add(min(difference*difference, 36*variance), 256)
		if steady {
			c.variances[view].add(min(difference*difference, 36*variance), 256)
		}
	}
	deviation := min(max(deviations[c.view], -changeClip), changeClip)
	if steady && b.calls >= 4 {
		c.drift.mean += (deviation - c.drift.mean) / driftMemory
		c.driftSquare.add(c.drift.mean*c.drift.mean*(2*driftMemory-1), 2048)
	}
	return deviation
}

var driftMemory, maxEcho = 16.0, 8.0

// echo is how many calls it takes to say what one would if calls were
// independent. Calls that wait in one queue, or meet one pause, are not.
func (c *curve) echo() float64 {
	return min(max(1, (c.driftSquare.mean*c.driftSquare.count+64)/(c.driftSquare.count+64)), maxEcho)
}

// variance is that of one call in a view. Until a few calls have been compared
// it is a cautious guess. It has a floor, as real latencies move together.
func (c *curve) variance(view view) float64 {
	share := 1.0
	if view == absolute {
		share = cmp.Or(c.share, 1)
	}
	v := c.variances[view]
	return max(minVariance*share*share, c.anyVariances[view].mean, (v.mean*v.count+8*0.5*share*share)/(v.count+8))
}

func (c *curve) put(p point) {
	if c.calls == 0 {
		c.low, c.high = p.rung, p.rung
	}
	c.low, c.high = min(c.low, p.rung), max(c.high, p.rung)
	b := &c.bins[p.rung]
	b.calls++
	b.logs[relative] += p.logs[relative]
	b.logs[absolute] += p.logs[absolute]
	c.calls++
}

// takeNews reports, once, that enough has been added to look at the curve again.
func (c *curve) takeNews(now time.Duration) bool {
	if c.sinceNews == 0 || c.calls < 8 ||
		float64(c.sinceNews) < c.calls/16 && (c.sinceNews < 4 || now-c.newsAt < halfLifeTime/25) {
		return false
	}
	c.sinceNews, c.newsAt = 0, now
	c.share = c.lowerLatency(absolute) / (c.lowerLatency(absolute) + absolute.offset(c.config))
	for view := range views {
		c.shown[view] += (c.bestStep(view).gain - c.shown[view]) / 8
	}
	if c.view = relative; c.shown[absolute] > viewBias*c.shown[relative]+3 {
		c.view = absolute
	}
	return true
}

var viewBias = 2.0

// age halves every weight when a half-life has passed, and says whether it did.
func (c *curve) age(now time.Duration, noLoad float64) bool {
	if float64(c.sinceAged) < halfLifeCalls || now-c.agedAt < max(halfLifeTime, seconds(4*noLoad)) {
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
		*b = bin{b.calls / 2, [views]float64{b.logs[relative] / 2, b.logs[absolute] / 2}}
		c.low, c.high = min(c.low, rung), max(c.high, rung)
		c.calls += b.calls
	}
	return true
}

// dropAbove forgets the levels above level, unless it holds no others.
func (c *curve) dropAbove(level int) {
	for top := rungOf(level); c.low <= top && (c.high > top || c.bins[c.high].calls == 0); c.high-- {
		c.calls -= c.bins[c.high].calls
		c.bins[c.high] = bin{}
	}
}

// latency turns a mean in a view back into seconds.
func (c *curve) latency(view view, log float64) float64 {
	return view.latency(c.config, log)
}

// lowerLatency is the latency of the half of the calls with the lowest levels.
func (c *curve) lowerLatency(view view) float64 {
	var calls, logs float64
	for rung := c.low; calls < c.calls/2; rung++ {
		calls += c.bins[rung].calls
		logs += c.bins[rung].logs[view]
	}
	return c.latency(view, logs/calls)
}

func (c *curve) topLevel() int { return levelOf(c.high) }
