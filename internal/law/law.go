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
	"math"
	"time"
)

const (
	// MinConcurrency is the floor of the concurrency limit.
	MinConcurrency = 2
	// A limit that nothing has reached for this long, and for this many
	// no-load latencies, is lifted. Until then it meets the next pulse.
	calmTime      = 20 * time.Second
	calmLatencies = 120
)

var waitShare, innerShare = 0.8, 1.5

var keepAbove, far = 1.6, 2.5

// Law is the state of one control loop. Its zero value is ready for use.
type Law struct {
	ledger ledger
	surge  surge
	curve  curve
	belief belief
	probe  probe
	stall  stall
	peak   peak
	brakes brakes

	// queueing is set while there is evidence of overload.
	queueing bool
	plan     plan
	guess    int
	lastStep time.Duration
	lastFull time.Duration
}

// Step takes the next sample and returns the limits to apply until the one after.
func (l *Law) Step(c Config, s Sample) Limits {
	elapsed := s.Now - l.lastStep
	l.lastStep = s.Now

	l.learn(c, s)
	if l.stall.observe(s, l.plan.noLoad, l.queueing && s.InFlight >= l.plan.limit) {
		// Whatever holds those places is not using the service.
		l.lift()
	}
	limits := Limits{NoLoad: seconds(l.plan.noLoad), Brake: 1, MaxWait: seconds(waitShare * c.Allowance.Seconds()), TimeCalls: l.ledger.room()}
	if l.queueing {
		l.holdAtKnee(c, s, elapsed, &limits)
	}
	if l.stall.active {
		limits.bind(Stalled, l.stall.limit(s))
	}
	// A service that is sent less than it can take says nothing of its capacity.
	limits.MaxSuccessQPS = l.peak.observe(s, elapsed, l.stall.active || l.queueing && s.Now-l.lastFull > time.Second)
	limits.Threshold = c.Threshold(limits.MaxSuccessQPS)
	l.brakes.observe(c, s)
	l.brakes.apply(c, &limits)
	// Free places may be filled at once, unless the rate itself is the point.
	if limits.Brake == 1 && !c.Strict {
		limits.Burst = limits.Concurrency
	}
	if c.Strict {
		limits.bind(Strict, littlesLimit(limits))
		limits.BindsAll = true
	}
	return limits
}

// learn feeds the sample's calls to the curve, looks for evidence of overload,
// and plans afresh when enough is new.
func (l *Law) learn(c Config, s Sample) {
	// A backlog is far from any level that matters, and hides how calls vary.
	unloaded := l.surge.usualTop()
	if l.queueing {
		unloaded = max(l.plan.knee, l.guess)
	} else if l.curve.calls == 0 {
		unloaded = math.MaxInt
	}
	l.ledger.record(c, s, unloaded)
	l.ledger.release(c, s.Now, func(level int, latency time.Duration) {
		if l.queueing && level > int(far*float64(max(l.plan.limit, l.guess))) {
			return
		}
		steady := l.queueing && level <= 2*l.plan.limit || !l.queueing && !l.surge.climbing()
		if changed := l.curve.add(c, level, latency, steady); changed && l.queueing {
			l.belief.unsettle(int(float64(level) * l.plan.noLoad / (l.curve.lowerLatency(l.curve.view) * l.stretch(c))))
		}
	})
	news := l.curve.takeNews(s.Now)
	if !l.queueing {
		l.surge.record(s, l.ledger.typical)
		if news {
			l.plan.noLoad = l.curve.lowerLatency(l.curve.view) * l.stretch(c)
		}
		if len(s.Ended) > 0 && l.surge.queueing(c, s) || news && l.curveShowsQueueing(c, s.InFlight) {
			l.queueing, l.lastFull = true, s.Now
			l.plan.limit = l.surge.knee()
			l.guess = l.plan.limit
			l.belief.start(l.guess)
			l.surge = surge{}
			news = l.curve.calls > 0
		}
	}
	if !news {
		return
	}
	if l.queueing {
		l.curve.dropAbove(int(far * float64(max(l.plan.limit, l.guess))))
		l.belief.weigh(&l.curve, l.stretch(c), l.ledger.profile.unevenness(l.curve.view))
		l.plan = l.belief.plan(l.stakes(c), c.headroom(), max(l.curve.topLevel(), l.guess), l.curve.variance(relative))
		if l.ledger.wasted.mean > 0.5 {
			// Clients that give up put a ceiling on latency, so the knee may be far below.
			l.plan.trials[below].limit = max(MinConcurrency, l.plan.limit/4)
			l.plan.trials[below].regret += l.ledger.wasted.mean / 10
			l.plan.trials[below].cost = 0.75
		}
	}
	if l.curve.age(s.Now, l.plan.noLoad) && l.queueing {
		l.belief.remember()
		l.guess = 0
		l.curve.dropAbove(int(keepAbove * float64(l.plan.limit)))
	}
}

func (l *Law) stakes(c Config) stakes {
	return stakes{allowance: c.Allowance.Seconds(), longest: l.ledger.profile.longest()}
}

func (l *Law) stretch(c Config) float64 { return l.ledger.profile.stretch(c, l.curve.view) }

// holdAtKnee sets the concurrency limit while there is evidence of overload.
func (l *Law) holdAtKnee(c Config, s Sample, elapsed time.Duration, limits *Limits) {
	full := s.InFlight >= l.plan.limit || s.Held > 0
	if full {
		l.lastFull = s.Now
	}
	if s.Now-l.lastFull > max(calmTime, seconds(calmLatencies*l.plan.noLoad)) {
		l.lift()
		return
	}
	limits.MaxWait -= min(seconds(innerShare*l.plan.delay), limits.MaxWait/2)
	limits.bind(Queueing, l.probe.limit(l.plan, s, elapsed, full))
}

func (l *Law) lift() {
	l.queueing, l.probe = false, probe{}
	l.belief.reset()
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

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
