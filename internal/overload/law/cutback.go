package law

import (
	"math"
	"time"
)

const (
	// Cutbacks begin when the wall clock is a multiple of cutbackPeriod, doubled as often as
	// needed. It is no round number, so that they do not fall in with a timer's work.
	cutbackPeriod = time.Duration(1 << 30)
	// clockSkew is how far apart the replicas' clocks may be.
	clockSkew = 50 * time.Millisecond
	// A cutback measures for this long at least, to outlast clockSkew, and for one latency.
	leastMeasure = 100 * time.Millisecond
	// enoughMeasured calls tell a halved latency from an unchanged one.
	enoughMeasured = 8
)

// cutback is a brief cut in the limit that all replicas make at the same instant, as BBR's
// flows do to measure their round trip. One replica's cut does nothing to a shared queue.
type cutback struct {
	// pending is set from its start until it is judged, and measured once all its calls have settled.
	pending, measured bool
	// keeps is the part of the latency that would be left, were the rest a queue. At 1 nothing is cut.
	keeps, limit float64
	// The calls admitted from measureFrom until end are measured.
	measureFrom, end time.Duration
	// It goes on until latest, if that is set, unless it has admitted enough calls.
	latest   time.Duration
	admitted int
	// before and during are means of logarithms of latency.
	before, during average
}

// cutbackIsDue reports whether a cutback has just begun, for a replica that makes one at most
// every so often. The instants of a longer period are among those of each shorter one.
func cutbackIsDue(s Sample, elapsed, every time.Duration) bool {
	period := cutbackPeriod << int(max(0, math.Ceil(math.Log2(float64(every)/float64(cutbackPeriod)))))
	return s.Wall%period < min(elapsed, clockSkew)
}

func newCutback(now time.Duration, before average, keeps, limit float64) cutback {
	latency := latencyOf(before.mean)
	from := now + clockSkew + seconds((1-keeps)*latency)
	end := from + max(leastMeasure, seconds(keeps*latency))
	return cutback{pending: true, keeps: keeps, limit: limit, before: before, measureFrom: from, end: end}
}

// cuts follows a sample, and reports whether the limit is still cut.
func (d *cutback) cuts(s Sample) bool {
	if s.Now > d.measureFrom {
		d.admitted += len(s.Started)
	}
	if d.pending && d.admitted < enoughMeasured && s.Now < d.latest {
		d.end = max(d.end, s.Now+1)
	}
	return s.Now < d.end && d.keeps < 1
}

// add takes calls in the order of their admission, and reports whether this one came after the cutback.
func (d *cutback) add(at time.Duration, log float64) (after bool) {
	if at > d.end {
		d.measured = d.pending
		return !d.pending
	}
	if at > d.measureFrom {
		d.during.add(log, baselineCalls)
	}
	return false
}

// flatLatency is the logarithm of the no-load latency, if the cut made no difference. It errs low.
func (d *cutback) flatLatency() float64 { return min(d.before.mean, (d.before.mean+d.during.mean)/2) }

// queueOdds is the logarithm of the odds that latency fell with the cut, against its staying flat.
func (d *cutback) queueOdds(variance float64) float64 {
	depth, fall := -math.Log(d.keeps), max(0, d.before.mean-d.during.mean)
	return depth * (fall - depth/2) / (variance/d.before.count + variance/d.during.count)
}
