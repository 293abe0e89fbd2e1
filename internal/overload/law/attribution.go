package law

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// A route's no-load latency is known after leastBaselineCalls, and follows a change over baselineMemory.
	leastBaselineCalls = 8
	baselineMemory     = 30 * time.Second
	// A call is late if it takes lateDeviations more than its route's usual, which one in ten does by
	// chance, and lateShare of the allowance on top.
	lateDeviations, lateShare = 1.3, 0.25

	// A route is judged by its latest judgedCalls within attributionWindow. It has
	// slowed if half were late, and at least leastLate.
	judgedCalls, leastLate = 16, 6
	attributionWindow      = time.Second

	// Telling routes apart by mistake costs the knee its memory, so it takes more: sureLate
	// calls of a route with a baseline from sureBaselineCalls, while of the other routes'
	// calls leastOnTime were on time, and onTimeRatio for each that was not.
	sureLate, sureBaselineCalls = 12, 30
	leastOnTime, onTimeRatio    = 16, 8
	// leastRun late calls in a row show a queue, where fewer may be chance.
	leastRun = 3
)

// Route is what one Law knows of one route. Only Spared may be called outside Step.
type Route struct {
	// spared is set from when the route has a baseline, except while it is a suspect.
	spared atomic.Bool

	// logLatency and variance are those of the route's calls in calm times.
	logLatency, variance float64
	calls                float64
	learnedAt            time.Duration

	evidence routeEvidence
}

// Spared reports whether the route's calls pass a limit that is [Limits.Selective].
func (r *Route) Spared() bool { return r != nil && r.spared.Load() }

func (r *Route) hasBaseline() bool { return r != nil && r.calls >= leastBaselineCalls }

func (r *Route) learn(latency, now time.Duration) {
	r.calls++
	weight := max(1/r.calls, min(float64(now-r.learnedAt)/float64(baselineMemory), 1.0/leastBaselineCalls))
	deviation := logOf(latency) - r.logLatency
	r.logLatency += weight * deviation
	r.variance = (1 - weight) * (r.variance + weight*deviation*deviation)
	r.learnedAt = now
	if r.calls == leastBaselineCalls {
		r.spared.Store(true)
	}
}

func (r *Route) slowed() bool {
	return r.evidence.late >= leastLate && 2*r.evidence.late >= r.evidence.judged
}

// routeEvidence is what a route's recent calls show.
type routeEvidence struct {
	// current is false until the route is met in a look at the history.
	current                  bool
	usual, spread, lateAfter time.Duration
	// work is what the route's calls within attributionWindow would have taken with no queue.
	work         time.Duration
	judged, late int
}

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
	for i := range slices.Backward(history) {
		call := &history[i]
		r := call.Route
		if !r.hasBaseline() {
			continue
		}
		e := &r.evidence
		if !e.current {
			e.current, e.usual = true, seconds(latencyOf(r.logLatency))
			e.spread = seconds(latencyOf(r.logLatency+lateDeviations*math.Sqrt(r.variance))) - e.usual
			e.lateAfter = e.usual + e.spread + seconds(lateShare*c.Allowance.Seconds())
			a.routes = append(a.routes, r)
		}
		age := now - call.At
		if age < attributionWindow {
			e.work += e.usual
		}
		// Of younger calls only the quick ones have ended, which would flatter the route.
		if age < e.lateAfter || age > e.lateAfter+attributionWindow || e.judged == judgedCalls {
			continue
		}
		if e.judged++; call.duration(now) > e.lateAfter {
			e.late++
		}
	}
}

// isPartial reports whether one route surely has a delay that the others, which would
// have shown it, did not have at the same time.
func (a *attribution) isPartial(history []entry, now time.Duration) bool {
	var worst *Route
	for _, r := range a.routes {
		if e := &r.evidence; e.late >= sureLate && r.calls >= sureBaselineCalls && (worst == nil || e.work > worst.evidence.work) {
			worst = r
		}
	}
	// A lone route has no witnesses, which saves a second pass over the history.
	if worst == nil || len(a.routes) == 1 {
		return false
	}
	var (
		e           = &worst.evidence
		others      witnesses
		run, before int
	)
	for i := range history {
		switch call := &history[i]; {
		case call.Route != worst || now-call.At > e.lateAfter+attributionWindow:
		case call.duration(now) <= e.lateAfter:
			run = 0
		default:
			if run++; run >= leastRun {
				delay := min(call.duration(now), history[before].duration(now)) - e.usual
				others.hear(history[before+1:i], delay, now)
			}
			before = i
		}
	}
	return others.onTime >= max(leastOnTime, onTimeRatio*others.late)
}

// witnesses counts the calls of routes that have not slowed, made between two late calls of one that has.
type witnesses struct{ onTime, late int }

// hear takes a call for late if it met half of delay.
func (w *witnesses) hear(calls []entry, delay, now time.Duration) {
	for i := range calls {
		call := &calls[i]
		if !call.Route.hasBaseline() || call.Route.slowed() {
			continue
		}
		switch e := &call.Route.evidence; {
		case e.spread >= delay/2, now-call.At < e.usual+delay/2: // too varied or too young to tell
		case call.duration(now) > e.usual+delay/2:
			w.late++
		default:
			w.onTime++
		}
	}
}
