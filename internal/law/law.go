// Package law is the control law: samples in, limits out. It reads no clock,
// starts nothing and draws no random numbers, so the same samples always give
// the same limits.
//
// A call's level is the number of calls in flight once it is admitted. Up to
// some level, the knee, a service answers at its no-load latency; above it,
// calls only wait. The law is seven ideas, one to a file:
//
//   - curve.go: record latency by level, and forget it when the service changes.
//   - evidence.go: limit nothing until latency is seen to rise with the level.
//   - belief.go: weigh every knee that could explain the curve, and choose the
//     limit that does best over all of them.
//   - probe.go: try a lower or a higher limit once doubt has cost as much as
//     the trial would.
//   - stall.go: stop feeding a service that has stopped answering.
//   - peak.go: follow maxSuccessQPS, which sets the threshold.
//   - brake.go: take back the growth that drives CPU, memory or goroutines
//     over their maximum.
package law

import (
	"cmp"
	"math"
	"time"
)

// MinConcurrency is the floor of the concurrency limit.
const MinConcurrency = 2

var waitShare, innerShare = 0.8, 1.5

// Law is the state of one control loop. Its zero value is ready for use.
type Law struct {
	knee   knee
	stall  stall
	peak   peak
	brakes brakes

	lastStep time.Duration
}

// Step takes the next sample and returns the limits to apply until the one after.
func (l *Law) Step(c Config, s Sample) Limits {
	k, elapsed := &l.knee, s.Now-l.lastStep
	l.lastStep = s.Now

	k.learn(c, s)
	if overtaken := l.stall.observe(s, k.plan.noLoad, k.ledger.profile.longest(), k.queueing && s.InFlight >= k.plan.limit); overtaken {
		// Whatever holds those places is not using the service.
		k.lift()
	}
	limits := Limits{
		NoLoad:    seconds(k.plan.noLoad),
		Brake:     1,
		MaxWait:   seconds(waitShare * c.Allowance.Seconds()),
		TimeCalls: k.ledger.room(),
	}
	if limit := k.limit(s, elapsed); limit > 0 {
		limits.bind(Queueing, limit)
		// A call's allowance covers its wait inside the service too.
		limits.MaxWait -= min(seconds(innerShare*k.plan.delay), limits.MaxWait/2)
	}
	if l.stall.active {
		limits.bind(Stalled, l.stall.limit(s))
	}

	// A service that is sent less than it can take says nothing of its capacity.
	underused := l.stall.active || k.queueing && s.Now-k.fullAt > time.Second
	limits.MaxSuccessQPS = l.peak.observe(s, elapsed, underused)
	limits.Threshold = c.Threshold(limits.MaxSuccessQPS)
	l.brakes.observe(c, s)
	l.brakes.apply(c, &limits)

	if c.Strict {
		cause := limits.Cause
		limits.bind(Strict, littlesLimit(limits))
		limits.Cause, limits.BindsAll = cmp.Or(cause, Strict), true
	} else if limits.Brake == 1 {
		// Free places may be filled at once, unless the rate itself is the point.
		limits.Burst = limits.Concurrency
	}
	return limits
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
