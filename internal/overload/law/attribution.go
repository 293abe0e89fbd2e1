package law

import (
	"math"
	"slices"
	"time"
)

const (
	// A call is late if it takes lateDeviations more than its route's usual, which one in ten does by
	// chance, and lateShare of the allowance on top.
	lateDeviations, lateShare = 1.3, 0.25

	// A route is judged by its latest judgedCalls within attributionWindow. It has
	// slowed if half were late, and at least leastLate.
	judgedCalls, leastLate = 16, 6
	attributionWindow      = time.Second
	// A route with fewer calls than that is judged over rareWindow. A call that is late by an
	// allowance and grossSpreads times its route's spread is no chance, and counts as grossWeight.
	rareWindow                = 5 * time.Second
	grossSpreads, grossWeight = 3, 3

	// Telling routes apart by mistake costs the knee its memory, so it takes more: sureLate
	// calls of a route with a baseline from sureBaselineCalls, while of the other routes'
	// calls leastOnTime were on time, and onTimeRatio for each that was not.
	sureLate, sureBaselineCalls = 8, 16
	leastOnTime, onTimeRatio    = 8, 8
	// Those calls are from this long a time, so that a route with few can testify.
	testimonyWindow = 3 * time.Second
	// leastRun late calls in a row show a queue, where fewer may be chance.
	leastRun = 3
)

// routeEvidence is what a route's recent calls show.
type routeEvidence struct {
	// current is false until the route is met in a look at the history.
	current                  bool
	usual, spread, lateAfter time.Duration
	// work is the busy time of the route's calls within replayTime, as measureWork finds it.
	work time.Duration
	// delay is what the judged calls took beyond the usual, in all.
	delay time.Duration
	// gross counts the late calls that were far too late for chance.
	judged, late, gross int
	// Of the calls that are running, old have been for parkedAge, and passed of those have seen a later call succeed.
	running, old, passed int
	testimony            testimony
}

func (r *Route) slowed() bool {
	e := &r.evidence
	return e.late+(grossWeight-1)*e.gross >= leastLate && 2*e.late >= e.judged
}

func (r *Route) surelySlowed() bool {
	return r.evidence.late >= sureLate && (r.calls >= sureBaselineCalls || !r.hasBaseline())
}

// testimony counts the calls that were made between two late calls of another
// route, by whether they met half of its delay.
type testimony struct{ onTime, late int }

func (t *testimony) add(other testimony) { t.onTime, t.late = t.onTime+other.onTime, t.late+other.late }

// clears reports whether the calls surely did not share the delay.
func (t testimony) clears() bool { return t.onTime >= max(leastOnTime, onTimeRatio*t.late) }

// attribution finds the routes that share a bottleneck, by whose calls are late together.
type attribution struct {
	// routes are those that the last look at the history met.
	routes []*Route
}

// judge gathers each route's evidence. A call that is still running is late once it
// is old enough, so that a queue shows before its calls end.
func (a *attribution) judge(c Config, history []entry, now time.Duration) {
	for _, r := range a.routes {
		r.evidence = routeEvidence{}
	}
	a.routes = a.routes[:0]
	laterSuccess := false
	for i := range slices.Backward(history) {
		call := &history[i]
		laterSuccess = laterSuccess || call.succeeded
		r := call.Route
		if r == nil {
			continue
		}
		e := &r.evidence
		if !e.current {
			*e = r.expectations(c)
			a.routes = append(a.routes, r)
		}
		age, took := now-call.At, call.duration(now)
		if !call.ended {
			e.countRunning(age, laterSuccess)
		}
		// Of younger calls only the quick ones have ended, which would flatter the route.
		// With no baseline, only a failure can be said to have taken too long.
		if age < e.lateAfter || e.judged == judgedCalls || !r.hasBaseline() && !call.ended {
			continue
		}
		window := attributionWindow
		if e.judged < leastLate {
			window = rareWindow
		}
		if r.hasBaseline() && age > e.lateAfter+window || age > took+e.lateAfter+window {
			continue
		}
		e.delay += took - e.usual
		if e.judged++; r.isLate(call, now) {
			if e.late++; r.hasBaseline() && took > e.usual+grossSpreads*e.spread+c.Allowance {
				e.gross++
			}
		}
	}
}

func (e *routeEvidence) countRunning(age time.Duration, passed bool) {
	if e.running++; age < parkedAge {
		return
	}
	if e.old++; passed {
		e.passed++
	}
}

func (r *Route) expectations(c Config) routeEvidence {
	if !r.hasBaseline() {
		return routeEvidence{current: true, lateAfter: c.Allowance}
	}
	usual := seconds(latencyOf(r.logLatency))
	c = c.forWork(max(usual, r.streams.length()))
	spread := seconds(latencyOf(r.logLatency+lateDeviations*math.Sqrt(r.variance))) - usual
	return routeEvidence{current: true, usual: usual, spread: spread, lateAfter: usual + spread + seconds(lateShare*c.Allowance.Seconds())}
}

func (r *Route) isLate(call *entry, now time.Duration) bool {
	return call.duration(now) > r.evidence.lateAfter && (r.hasBaseline() || call.ended && !call.succeeded)
}

// hear sets each route's testimony on the delay of one that has slowed.
func (a *attribution) hear(slow *Route, history []entry, now time.Duration) {
	for _, r := range a.routes {
		r.evidence.testimony = testimony{}
	}
	var run, before int
	for i := range history {
		switch call, e := &history[i], &slow.evidence; {
		case call.Route != slow || now-call.At > e.lateAfter+testimonyWindow:
		case !slow.isLate(call, now):
			run = 0
		default:
			if run++; run >= leastRun {
				testify(history[before+1:i], min(call.duration(now), history[before].duration(now))-e.usual, e.usual, now)
			}
			before = i
		}
	}
}

func testify(calls []entry, slowDelay, slowUsual, now time.Duration) {
	for i := range calls {
		call := &calls[i]
		if !call.Route.hasBaseline() {
			continue
		}
		e, delay := &call.Route.evidence, slowDelay
		if e.usual < slowUsual {
			// In a service that thrashes, a shorter call is delayed less.
			delay = seconds(delay.Seconds() * e.usual.Seconds() / slowUsual.Seconds())
		}
		switch {
		case e.spread >= delay/2, now-call.At < e.usual+delay/2: // too varied or too young to tell
		case call.duration(now) > e.usual+delay/2:
			e.testimony.late++
		default:
			e.testimony.onTime++
		}
	}
}
