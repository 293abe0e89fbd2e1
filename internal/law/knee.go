package law

import (
	"math"
	"time"
)

const (
	// A limit that nothing has reached for this long, and for this many
	// no-load latencies, is lifted. Until then it meets the next pulse.
	calmTime      = 20 * time.Second
	calmLatencies = 120
)

// Levels above this many times the limit are a backlog from before it was set.
// Clients that give up distort them, and they are far from any level that matters.
var backlogLevel = 2.5
var unrestDoubt, unrestKeeps = 0.03, 0.8

// knee finds the level at which calls begin to queue, and holds the service there.
type knee struct {
	ledger ledger
	surge  surge
	curve  curve
	belief belief
	probe  probe
	plan   plan

	// queueing is set while there is evidence of overload.
	queueing bool
	// guess stands in for the knee until the first calls of a surge have settled.
	guess int
	// unrest is 1 when the service has just changed or been overloaded, and
	// fades by the round. A service that has just changed is likely to again.
	unrest float64
	// fullAt is when calls last reached the limit.
	fullAt time.Duration
}

// learn feeds the sample's calls to the curve, looks for evidence of overload,
// and plans afresh when enough is new.
func (k *knee) learn(c Config, s Sample) {
	k.ledger.record(c, s, k.unloadedLevel())
	k.ledger.release(c, s.Now, func(level int, latency time.Duration) { k.add(c, level, latency) })
	news := k.curve.takeNews(c, s.Now)
	if !k.queueing {
		if news {
			k.plan.noLoad = k.lowerMean(c)
		}
		if k.surge.record(s, k.ledger.typical); k.surge.showsQueueing(c, s, k.ledger.typical) {
			k.guess = k.surge.knee()
			k.belief.spread(guessShare, rungOf(k.guess), guessWidth)
			k.hold(s.Now, k.guess)
		} else if news && k.showsQueueing(c, s) {
			k.hold(s.Now, s.InFlight)
		}
		news = news || k.queueing && k.curve.recent.all.calls > 0
	}
	if !news {
		return
	}
	roundIsOver := k.curve.roundIsOver(s.Now, k.plan.noLoad)
	if k.queueing {
		k.curve.dropAbove(k.highestLevel())
	}
	if k.queueing || roundIsOver {
		k.weigh(c)
	}
	if k.queueing {
		k.replan(c)
	}
	if roundIsOver {
		k.belief.carryOn(doubtPerRound + unrestDoubt*k.unrest)
		k.unrest *= unrestKeeps
		k.curve.nextRound(s.Now)
		if k.curve.recent.topRung() >= rungOf(k.guess) {
			k.guess = 0
		}
	}
}

func (k *knee) hold(now time.Duration, limit int) {
	k.queueing, k.fullAt, k.plan.limit, k.surge = true, now, max(MinConcurrency, limit), surge{}
	k.unrest = 1
	k.probe.pause(now, max(k.plan.noLoad, k.ledger.typical.Seconds()))
}

func (k *knee) lift() {
	k.queueing, k.guess, k.probe = false, 0, probe{}
	k.belief.reset()
}

func (k *knee) add(c Config, level int, latency time.Duration) {
	steady := !k.surge.climbing()
	if k.queueing {
		if level > k.highestLevel() {
			return
		}
		steady = level <= 2*k.plan.limit
	}
	since := k.curve.add(c, level, latency, steady)
	if since == 0 {
		return
	}
	// Either calls now take more or less time and the knee is where it was, or
	// they take the same and the knee has moved.
	k.weigh(c)
	k.belief.carryOn(doubtAfterChange)
	k.curve.restart(since)
	k.unrest = 1
	k.belief.spread(movedShare, rungOf(int(float64(level)*k.plan.noLoad/k.lowerMean(c))), doubtWidth)
}

func (k *knee) weigh(c Config) {
	if k.curve.round.all.calls+k.curve.lastRound.all.calls == 0 {
		k.belief.posterior = k.belief.prior
		return
	}
	v, profile := k.curve.view, &k.ledger.profile
	lower, stretch := k.curve.lowerLatency(c, v), profile.stretch(c, v)
	gain := v.gain(c, lower)
	k.belief.weigh(c, &k.curve, lens{delay: gain * stretch, slowdown: gain, unevenness: profile.unevenness(v)}, stretch, k.guess)
}

func (k *knee) replan(c Config) {
	if len(k.belief.likely) == 0 {
		return
	}
	k.plan = newPlan(k.belief.likely, levelOf(k.belief.median), k.stakes(c), c.headroom(), k.curve.noise.variance(relative), k.unrest)
	if k.ledger.mostlyWasted() {
		// Under the ceiling that clients put on latency, the knee may be far below.
		k.plan.trials[below] = trial{limit: max(MinConcurrency, k.plan.limit/4), calls: k.plan.trials[below].calls, cost: 0.75, regret: 0.1}
	}
}

// limit returns the concurrency limit for the next step, or 0 for none.
func (k *knee) limit(s Sample, elapsed time.Duration) int {
	if !k.queueing {
		return 0
	}
	full := s.InFlight >= k.plan.limit || s.Held > 0
	if full {
		k.fullAt = s.Now
	}
	if s.Now-k.fullAt > max(calmTime, seconds(calmLatencies*k.plan.noLoad)) {
		k.lift()
		return 0
	}
	return k.probe.limit(k.plan, s, elapsed, full && k.curve.recent.topRung() >= rungOf(k.guess))
}

func (k *knee) highestLevel() int { return int(backlogLevel * float64(max(k.plan.limit, k.guess))) }

// unloadedLevel is the highest level at which calls are taken not to queue.
func (k *knee) unloadedLevel() int {
	switch {
	case k.queueing:
		return max(k.plan.knee, k.guess)
	case k.curve.recent.all.calls == 0:
		return math.MaxInt
	}
	return k.surge.usualTop()
}

// lowerMean is the mean latency, in seconds, at the lower half of recent levels.
func (k *knee) lowerMean(c Config) float64 {
	return k.curve.lowerLatency(c, k.curve.view) * k.ledger.profile.stretch(c, k.curve.view)
}

func (k *knee) stakes(c Config) stakes {
	return stakes{allowance: c.Allowance.Seconds(), longest: k.ledger.profile.longest()}
}
