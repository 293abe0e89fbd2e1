package pace

import (
	"math"
	"time"
)

// After a bare refusal.
const (
	// restart is the part of the estimate at which a run begins, so that a bucket refills a little.
	restart = 0.95
	// A run's mean rate is too high if it used up most of a token that was left in the
	// bucket. So leftover calls are taken off, but no more than mostDiscount of a short run.
	leftover, mostDiscount = 0.9, 0.35
	// The doubt is the change in the estimate, times one of these. One that rose will
	// likely rise again, while one that fell has been pushed down by the limit itself.
	riseDoubt, fallDoubt = 5, 1.5
	// The limit may be as high as the run's top rate, and at least leastDoubt of that gap stays in doubt.
	leastDoubt = 0.4
	// reach is the part of the doubt by which the ceiling lies above the estimate.
	reach = 0.9
	// A span lasts at least leastSpanTime, so that late timers and calls in flight are a small part of what a run measures.
	leastSpanTime = 200 * time.Millisecond
	// A bucket refuses calls for less than a token's time. Refusals that go on for spentCalls are a window's.
	spentCalls = 2
)

// After a pause, which wastes the server's time as well as a call.
const (
	// The rate falls by pauseMargin times the ratio of the pause to the run, within these
	// bounds. The shorter the run was, the more of it was a burst that had been saved up.
	pauseMargin, leastMargin, mostMargin = 0.25, 0.06, 0.5
	// A run should last pauseGrowth times as long as the one before, until that is
	// longestRun pauses. They then take about 3% of the time.
	pauseGrowth, longestRun = 3, 30
)

// estimate is what a run says of a limit.
type estimate struct {
	// rate is the calls accepted, over the time until calls were accepted again. That is
	// the limit of a fixed window, or of a bucket that had tokens to spare. A bucket of
	// one has none, and its limit is nearer the run's top rate.
	rate float64
	// window is the length of the server's fixed window, or 0 if it seems to have none.
	window time.Duration
}

func rateOf(calls float64, elapsed time.Duration) float64 {
	return min(max(calls/max(elapsed, 1).Seconds(), leastRate), maxRate)
}

// plan sets the estimate, and the curve for a run that begins at resume.
func (l *rateLimit) plan(resume time.Duration) {
	calls, elapsed, silence := float64(l.last.accepted), resume-l.last.start, resume-l.last.refusedAt
	if l.last.unpaced {
		// The first burst is commonly a second's worth.
		elapsed = max(elapsed, time.Second)
	}
	l.planned, l.latest = true, estimate{rate: rateOf(calls, elapsed), window: l.previous.window}
	// A run that spends its quota lasts a whole number of windows, and a silence less than one.
	spent := l.latest.rate*l.last.refusedFor.Seconds() >= spentCalls
	if window := l.latest.window; spent && elapsed >= time.Second && (window == 0 || elapsed < window || silence > window) {
		l.latest.window = elapsed
	}
	switch {
	case l.last.unpaced:
		l.curve = l.firstCurve(silence)
	case l.last.paused:
		l.curve = l.curveAfterPause(elapsed, silence)
	default:
		if l.last.refusedFor == 0 {
			l.latest.rate *= 1 - min(leftover/calls, mostDiscount)
		}
		l.curve = l.nextCurve()
	}
	// One long silence may be an outage. A limit that much lower will show itself again.
	if before := l.previous.rate; before*silence.Seconds() >= callsPerRefusal && math.Log(before/l.latest.rate) > fullDoubt {
		l.curve, l.latest.window = curve{rate: restart * before, ceiling: before, span: callsPerRefusal}, l.previous.window
	}
}

// callsPerWindow is the least span. A window refuses nothing until it is spent, so a
// rate that grew any faster would be far too high before it was told.
func (e estimate) callsPerWindow() float64 { return e.rate * e.window.Seconds() }

// firstCurve has only a burst to go by, and the time that the next token took.
func (l *rateLimit) firstCurve(silence time.Duration) curve {
	switch e := l.latest; {
	case l.last.paused:
		return searchFrom(max(e.rate, firstRate))
	case e.window > 0:
		return curve{rate: e.rate, ceiling: e.rate, span: e.callsPerWindow()}
	default:
		return searchFrom(max(e.rate, min(rateOf(1, silence), firstRate)))
	}
}

// nextCurve starts just under the estimate, and aims higher while estimates keep changing.
func (l *rateLimit) nextCurve() curve {
	rate := l.latest.rate
	change, belowTop := math.Log(rate/l.previous.rate), max(math.Log(l.last.topRate/rate), 0)
	doubt := min(max(riseDoubt*change, -fallDoubt*change, leastDoubt*belowTop), belowTop, fullDoubt)
	span := max(callsPerRefusal*l.cost, l.latest.callsPerWindow(), rate*leastSpanTime.Seconds())
	return curve{rate: restart * rate, ceiling: rate * math.Exp(reach*doubt), doubt: doubt, span: span}
}

// curveAfterPause goes by the rate that was refused. A pause is rounded up, so the
// estimate counts time in which the server would have accepted calls.
func (l *rateLimit) curveAfterPause(elapsed, pause time.Duration) curve {
	top, ran := l.last.topRate, max(elapsed-pause, 1)
	margin := min(max(pauseMargin*pause.Seconds()/ran.Seconds(), leastMargin), mostMargin)
	lasts := min(pauseGrowth*elapsed, longestRun*pause)
	return curve{rate: max(top*(1-margin), leastRate), ceiling: top * (1 - margin/2), span: max(1, top*lasts.Seconds())}
}
