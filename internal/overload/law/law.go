// Package law is the control law: samples in, limits out. It reads no clock,
// starts nothing and draws no random numbers, so the same samples always give
// the same limits.
//
// A call's concurrency is the number of calls in flight once it is admitted. Up to
// some concurrency, the knee, a service answers at its no-load latency; above it,
// calls only wait. The law finds the knee and holds the service there:
//
//  1. Measure latency by concurrency, comparing only calls that are close in time,
//     and start again when the service changes (feed, pending, curve, cusum, views).
//  2. Limit nothing until latency is seen to climb with the concurrency, and let go if
//     it does not fall with it, or if idle calls clog the limit (evidence, surge,
//     timeouts, review, idleslots).
//  3. Weigh every knee that could explain the curve, and choose the limit that
//     does best over all of them (estimator, shape, plan).
//  4. Try a lower or a higher limit once doubt has cost about as much as the
//     trial would (trial, probe, throughput).
//
// Where other replicas feed the same queue, the curve cannot show it. Delay over a
// remembered no-load latency does, and the limit is then this replica's share of
// the knee (state, shared, spread, baseline, cutback, share).
//
// knee.go ties all that together. Routes that share a delay form a lane (attribution,
// scope), and each lane has a knee of its own (bottleneck, history), which lets its
// cheapest routes pass (weight, reserve) and leaves out the calls that a pause held up (pause).
// A lane of streams needs no curve (stream, streamlimit), and long polls get a lane to themselves (parking).
// Beside it the law does three things that need no curve:
//
//  5. Stop feeding a service that has stopped answering (stall).
//  6. Follow maxSuccessQPS, which sets the threshold (peak).
//  7. Take back the growth that drives CPU, memory or goroutines over their
//     maximum (package brake).
package law

import (
	"cmp"
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/overload/brake"
)

const (
	// MinConcurrency is the floor of the concurrency limit, but for cutbacks and shared queues.
	MinConcurrency = 2

	// A queue that empties within maxDrainTime was a burst, and most callers would
	// rather wait that long than be refused. Those who set a short allowance would
	// not, so the time is also at most drainAllowances of it.
	maxDrainTime    = time.Second
	drainAllowances = 10
	// Work too slow to turn the slots over this often drains next to nothing in that
	// time, and each late call would keep a slot from one that is on time.
	drainLatencies = 5
)

// Law is the state of one control loop. Its zero value is ready for use.
type Law struct {
	scope scope
	// bottlenecks has one for each lane that has been used. Each is some 60 KB.
	bottlenecks []*bottleneck
	pause       pause
	peak        peak
	brakes      brake.Brakes

	lastStep time.Duration
	answer   Answer
}

// Answer is all that a step decided. The next step overwrites it.
type Answer struct {
	// Lanes has the limits without Config.Strict, for lane 0 and each other that has been used.
	Lanes []Limits
	// Strict has the limits with Config.Strict.
	Strict      Limits
	Transitions []Transition
}

// Step takes the next sample and returns the limits to apply until the one after.
func (l *Law) Step(c Config, s Sample) *Answer {
	a, elapsed := &l.answer, s.Now-l.lastStep
	l.lastStep = s.Now
	parked := l.scope.countParked(s)
	l.learn(c, l.pause.discount(c, s, &l.bottleneck(0).knee))

	a.Lanes, a.Transitions = a.Lanes[:0], a.Transitions[:0]
	underused := false
	for _, b := range l.bottlenecks {
		a.Lanes = append(a.Lanes, b.limits(c, &l.scope, elapsed))
		underused = underused || b.underused()
		if t, news := b.transition(); news {
			a.Transitions = append(a.Transitions, t)
		}
	}
	peak := l.peak.observe(s, elapsed, underused)
	l.brakes.Observe(c.Max, brake.Sample{
		Now: s.Now, InFlight: s.InFlight, Missing: s.Missing, Parked: parked, Admitted: s.Admitted, Unwatched: s.Unwatched, Load: s.Load,
	})
	for lane, limits := range a.Lanes {
		limits.MaxSuccessQPS, limits.Threshold, limits.Capacity = peak, c.Threshold(peak), max(peak, limits.Capacity)
		if a.Lanes[lane] = l.inMode(c, Lane(lane), limits, false); lane == 0 {
			a.Strict = l.inMode(c, 0, limits, true)
		}
	}
	return a
}

func (l *Law) bottleneck(lane Lane) *bottleneck {
	for next := Lane(len(l.bottlenecks)); next <= lane; next++ {
		l.bottlenecks = append(l.bottlenecks, &bottleneck{excerpt: excerpt{lane: next}})
	}
	return l.bottlenecks[lane]
}

// learn gives each lane its part of a sample, and then moves routes between lanes.
func (l *Law) learn(c Config, s Sample) {
	var limited, changed laneSet
	crowded := false
	for lane, b := range l.bottlenecks {
		if crowded = crowded || b.knee.surge.climbing(); b.limited() {
			limited |= 1 << lane
		}
	}
	l.scope.history.record(s, limited == 0 && !crowded)
	for _, b := range l.bottlenecks {
		b.learn(c, &l.scope, s)
	}
	// Every route uses what a brake guards, and the strict mode is for every call.
	switch {
	case c.Strict || l.brakes.BindingOn(brake.Memory):
		changed = l.scope.widen()
	case l.brakes.Binding() && l.scope.parked == 0:
		// The goroutines may yet turn out to be those of parked calls.
		if l.scope.judge(c, s.Now) {
			changed = l.scope.park(s.Now, limited)
		}
		if l.scope.parked == 0 {
			changed |= l.scope.widen()
		}
	default:
		changed = l.scope.review(c, s.Now, crowded, limited)
	}
	changed |= l.scope.learnStreams(s.Streams)
	for lane := range Lane(Lanes) {
		if changed.has(lane) {
			l.bottleneck(lane).relearn(c, &l.scope, s)
		}
	}
}

func (l *Law) inMode(c Config, lane Lane, limits Limits, strict bool) Limits {
	braked := l.brakes.Limits(limits.Threshold, c.headroom(), strict)
	if l.scope.parked.has(lane) {
		// A brake on memory would have ended the lane, and the others do not count its calls.
		braked = brake.Limits{Factor: 1}
	}
	if limits.Brake, limits.BindsAll = braked.Factor, braked.BindsAll; braked.Binds {
		limits.bind(CPUPressure+Cause(braked.Signal), braked.Concurrency)
	}
	limits.Selective = l.scope.selective && !strict
	if strict {
		cause := limits.Cause
		limits.bind(Strict, littlesLimit(limits))
		limits.Cause, limits.BindsAll = cmp.Or(cause, Strict), true
	} else if limits.Brake == 1 {
		// Free slots may be filled at once, unless the rate itself is the point.
		limits.Burst = limits.Concurrency
		// Calls that wait hold memory and goroutines, so a brake lets no queue grow.
		if !l.brakes.Binding() {
			limits.DrainTime = drainTime(c, limits.NoLoad)
		}
	}
	return limits
}

func drainTime(c Config, noLoad time.Duration) time.Duration {
	if allowed := min(maxDrainTime, drainAllowances*c.Allowance); allowed > drainLatencies*noLoad {
		return allowed
	}
	return 0
}

// littlesLimit is rate × no-load latency, with room for the chance crowding of
// random arrivals. It is 0, no limit, until a latency has been measured.
func littlesLimit(limits Limits) int {
	if limits.NoLoad == 0 {
		return 0
	}
	mean := limits.Rate() * limits.NoLoad.Seconds()
	return max(MinConcurrency, int(math.Ceil(mean+3*math.Sqrt(mean))))
}
