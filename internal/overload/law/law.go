// Package law is the control law: samples in, limits out. It reads no clock,
// starts nothing and draws no random numbers, so the same samples always give
// the same limits.
//
// A call's level is the number of calls in flight once it is admitted. Up to
// some level, the knee, a service answers at its no-load latency; above it,
// calls only wait. The law finds the knee and holds the service there:
//
//  1. Measure latency by level, comparing only calls that are close in time,
//     and start again when the service changes (feed, ledger, curve, change, views).
//  2. Limit nothing until latency is seen to climb with the level, and let go if
//     it does not fall with it, or if idle calls clog the limit (evidence, surge,
//     timeouts, review, ebb).
//  3. Weigh every knee that could explain the curve, and choose the limit that
//     does best over all of them (belief, shape, plan).
//  4. Try a lower or a higher limit once doubt has cost about as much as the
//     trial would (trial, probe, former).
//
// Where other replicas feed the same queue, the curve cannot show it. Delay over a
// remembered no-load latency does, and the limit is then this replica's share of
// the knee (state, shared, baseline, cutback, share).
//
// knee.go ties all that together, for the routes that share the delay
// (attribution, scope), leaving out the calls that a pause held up (pause).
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

	// A call may wait for a place for this share of its allowance, less the
	// delay expected inside the service and a margin on that.
	waitShare   = 0.8
	delayMargin = 1.5
	// The delay in a shared queue swings with what other replicas do, which leaves less.
	sharedWaitShare = 0.2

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
	scope  scope
	knee   knee
	stall  stall
	pause  pause
	peak   peak
	brakes brake.Brakes

	lastStep time.Duration
	// adaptive and strict are the last step's limits in each mode.
	adaptive, strict Limits
}

// Step takes the next sample and returns the limits to apply until the one after.
func (l *Law) Step(c Config, whole Sample) Limits {
	k, elapsed := &l.knee, whole.Now-l.lastStep
	l.lastStep = whole.Now

	s := l.learn(c, l.pause.discount(c, whole, k))
	if overtaken := l.stall.observe(c, s, k.plan.noLoad, k.views.curve().profile.longest(), k.isFull(s.InFlight)); overtaken {
		// Whatever holds those places is not using the service.
		k.lift(s.Now, IdleCallsClog)
	}
	limits := Limits{
		NoLoad:    seconds(k.plan.noLoad),
		Brake:     1,
		Selective: l.scope.selective(),
		MaxWait:   seconds(waitShare * c.Allowance.Seconds()),
		TimeCalls: k.callsToTime(s.InFlight),
	}
	if limit, binds := k.limit(c, s, elapsed); l.stall.active {
		limits.bind(Stalled, l.stall.limit(s))
	} else if binds {
		limits.Cause, limits.Concurrency, limits.Pacing = Queueing, max(1, limit), limit == 0
		if k.state == sharedQueue {
			limits.MaxWait = seconds(sharedWaitShare * c.Allowance.Seconds())
		} else {
			limits.MaxWait -= min(seconds(delayMargin*k.plan.delay), limits.MaxWait/2)
		}
	}
	limits.Reason = k.reason

	// A service that is sent less than it can take says nothing of its capacity.
	underused := l.stall.active || k.queueing() && s.Now-k.fullAt > time.Second
	limits.MaxSuccessQPS = l.peak.observe(whole, elapsed, underused)
	limits.Capacity = max(limits.MaxSuccessQPS, k.capacity())
	limits.Threshold = c.Threshold(limits.MaxSuccessQPS)
	l.brakes.Observe(c.Max, brake.Sample{
		Now: whole.Now, InFlight: whole.InFlight, Missing: whole.Missing, Admitted: whole.Admitted, Unwatched: whole.Unwatched, Load: whole.Load,
	})

	l.adaptive, l.strict = l.inMode(c, limits, false), l.inMode(c, limits, true)
	if c.Strict {
		return l.strict
	}
	return l.adaptive
}

// learn gives the knee the part of a sample that is in scope, and returns that part.
func (l *Law) learn(c Config, whole Sample) Sample {
	k, scope := &l.knee, &l.scope
	limited, crowded := k.queueing() || l.stall.active, k.surge.climbing()
	scope.record(whole, !limited && !crowded)
	s := scope.filter(whole)
	k.learn(c, s, l.stall.active)
	// Every route uses what a brake guards, and the strict mode is for every call.
	forAll := c.Strict || l.brakes.Binding()
	if forAll && scope.widen() || !forAll && scope.review(c, s.Now, crowded, limited) {
		*k = knee{}
		scope.replay(s.Now, func(s Sample) { k.learn(c, s, false) })
	}
	return s
}

// InEachMode returns what the last Step gave, or would have given, without
// Config.Strict and with it.
func (l *Law) InEachMode() (adaptive, strict Limits) { return l.adaptive, l.strict }

func (l *Law) inMode(c Config, limits Limits, strict bool) Limits {
	braked := l.brakes.Limits(limits.Threshold, c.headroom(), strict)
	if limits.Brake, limits.BindsAll = braked.Factor, braked.BindsAll; braked.Binds {
		limits.bind(CPUPressure+Cause(braked.Signal), braked.Concurrency)
	}
	limits.Selective = limits.Selective && !strict
	if strict {
		cause := limits.Cause
		limits.bind(Strict, littlesLimit(limits))
		limits.Cause, limits.BindsAll = cmp.Or(cause, Strict), true
	} else if limits.Brake == 1 {
		// Free places may be filled at once, unless the rate itself is the point.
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

// capacity is the calls a second that the knee amounts to, or 0 if none is known.
func (k *knee) capacity() float64 {
	if k.state != ownQueue || k.plan.noLoad == 0 {
		return 0
	}
	return float64(max(k.plan.knee, k.guess)) / k.plan.noLoad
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
