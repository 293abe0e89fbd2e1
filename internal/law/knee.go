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

// Services change, so these shares of the belief are spread over other knees.
const (
	doubtPerRound = 0.003
	// doubtInUnrest is added at full unrest, which keeps unrestKeeps each round.
	doubtInUnrest, unrestKeeps = 0.03, 0.8
	// After a change, some doubt goes around the old knee, and some around the
	// knee that would explain the new latency.
	doubtAfterChange, doubtOfMove = 0.4, 0.25
	// A surge that queues shows the knee to be near its guess, give or take guessWidth rungs.
	guessShare, guessWidth = 0.9, 14
)

// knee finds the level at which calls begin to queue, and holds the service there.
type knee struct {
	ledger ledger
	surge  surge
	views  views
	belief belief
	probe  probe
	plan   plan

	started bool
	// news is set when the curves have changed enough to be weighed again.
	news bool
	// queueing is set while there is evidence of overload.
	queueing bool
	// guess stands in for the knee until the first calls of a surge have settled.
	guess int
	// unrest is 1 when the service has just changed or been overloaded, and
	// fades by the round. A service that has just changed is likely to again.
	unrest float64
	// fullAt is when calls last reached the limit.
	fullAt time.Duration
	// halveAt is the earliest that timeouts may halve the limit.
	halveAt time.Duration
}

// learn feeds the sample's calls to the curve, looks for evidence of overload,
// and plans afresh when enough is new.
func (k *knee) learn(c Config, s Sample, stalled bool) {
	if stalled {
		// A stall holds the level down by itself, and lets go at the first success.
		k.halveAt = s.Now + stallTime
	}
	if !k.started {
		k.started = true
		k.belief.reset()
	}
	k.ledger.record(s)
	k.addToProfiles(c, s)
	k.ledger.release(c, s.Now, func(level int, latency time.Duration) { k.addToCurves(c, level, latency) })
	if k.views.curves[allCalls].takeNews(s.Now) {
		k.views.choose()
		k.news = true
	}
	if !k.queueing {
		k.lookForEvidence(c, s)
	}
	curve := k.views.curve()
	if !k.news || curve.recent.all.calls == 0 {
		return
	}
	k.news = false

	roundIsOver := curve.roundIsOver(s.Now, k.plan.noLoad)
	if k.queueing {
		for i := range k.views.curves {
			k.views.curves[i].dropAbove(k.highestLevel(c))
		}
		k.weigh()
		k.replan(c, s.Now)
	} else if roundIsOver {
		k.weigh()
	}
	if roundIsOver {
		k.nextRound(s.Now)
	}
}

func (k *knee) lookForEvidence(c Config, s Sample) {
	hasNews := k.news && k.views.curve().recent.all.calls > 0
	if hasNews {
		k.plan.noLoad = k.views.curve().lowerMean()
	}
	k.surge.record(s, k.ledger.typical)
	if view, shows := k.surge.showsQueueing(c, s, k.ledger.typical, k.views.twoKinds()); shows {
		k.guess, k.views.inUse, k.news = k.surge.knee(), view, true
		k.belief.spread(guessShare, rungOf(k.guess), guessWidth)
		k.hold(s.Now, k.guess)
	} else if hasNews && k.showsQueueing(c, s) {
		k.hold(s.Now, s.InFlight)
	}
}

func (k *knee) nextRound(now time.Duration) {
	k.belief.carryOn(doubtPerRound + doubtInUnrest*k.unrest)
	k.unrest *= unrestKeeps
	if !k.guessing() {
		k.guess = 0
	}
	for i := range k.views.curves {
		k.views.curves[i].nextRound(now)
	}
}

// guessing reports whether the curve has yet to reach the guess.
func (k *knee) guessing() bool { return k.views.curve().recent.topRung() < rungOf(k.guess) }

func (k *knee) hold(now time.Duration, limit int) {
	k.queueing, k.fullAt, k.plan.limit, k.surge = true, now, max(MinConcurrency, limit), surge{}
	k.unrest = 1
	k.probe.pause(now, max(k.plan.noLoad, k.ledger.typical.Seconds()))
	k.halveAt = max(k.halveAt, k.probe.until)
}

// lift ends the limit, and forgets what led to it.
func (k *knee) lift() {
	k.queueing, k.guess, k.probe = false, 0, probe{}
	k.views.inUse = allCalls
	for i := range k.views.curves {
		k.views.curves[i].restart(0)
	}
	k.belief.reset()
}

// addToProfiles takes the successes of calls that are unlikely to have queued.
func (k *knee) addToProfiles(c Config, s Sample) {
	unloaded, typical := k.unloadedLevel(), k.ledger.typical
	for _, end := range s.Ended {
		if !end.Succeeded || end.Level > unloaded {
			continue
		}
		curves := k.views.of(end.Latency, typical)
		for i := range curves {
			// A call far beyond all others, such as a long poll, is probably not using the service.
			curves[i].profile.add(min(end.Latency, 200*typical), k.ledger.cut(c), s.InFlight)
		}
	}
}

func (k *knee) addToCurves(c Config, level int, latency time.Duration) {
	steady := !k.surge.climbing()
	if k.queueing {
		if level > k.highestLevel(c) {
			return
		}
		steady = level <= 2*k.plan.limit
	}
	curves := k.views.of(latency, k.ledger.typical)
	k.views.longShare.add(float64(len(curves)-1), 256)
	for i := range curves {
		since := curves[i].add(level, latency, steady)
		switch {
		case since > 0 && view(i) == k.views.inUse:
			k.startAgain(level, since)
		case since > 0:
			curves[i].restart(since)
		}
	}
}

// startAgain follows a change that was noticed at level, so many calls after it began.
func (k *knee) startAgain(level, since int) {
	// Either calls now take more or less time and the knee is where it was, or
	// they take the same and the knee has moved.
	k.weigh()
	k.belief.carryOn(doubtAfterChange)
	curve := k.views.curve()
	curve.restart(since)
	k.belief.spread(doubtOfMove, rungOf(int(float64(level)*k.plan.noLoad/curve.lowerMean())), doubtWidth)
	k.unrest = 1
}

func (k *knee) weigh() {
	if curve := k.views.curve(); curve.round.all.calls+curve.lastRound.all.calls > 0 {
		k.belief.weigh(curve, k.guess)
	} else {
		k.belief.posterior = k.belief.prior
	}
}

func (k *knee) replan(c Config, now time.Duration) {
	if len(k.belief.likely) == 0 {
		return
	}
	before := k.plan.limit
	k.plan = newPlan(k.belief.likely, levelOf(k.belief.median), k.stakes(c), c.headroom(), k.views.curve().noise.variance(), k.unrest)
	// Timeouts put a ceiling on latency. The curve is flat under it however
	// high the level, and the knee may be far below.
	if k.ledger.wastes(0.5) {
		k.plan.trials[below] = trial{limit: max(MinConcurrency, k.plan.limit/4), calls: k.plan.trials[below].calls, cost: 0.75, regret: 0.1}
	}
	if k.ledger.wastes(0.8) {
		// With next to nothing left to lose, halve as often as the effect can be seen.
		if now > k.halveAt {
			before, k.guess = max(MinConcurrency, before/2), 0
			k.halveAt = now + seconds(2*latencyOf(k.views.curve().recent.all.mean()))
			k.belief.spread(doubtAfterChange, rungOf(before), guessWidth)
		}
		k.plan.limit, k.plan.trials = min(k.plan.limit, before), [sides]trial{}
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
	// No trial is worth running on a guess.
	return k.probe.limit(k.plan, s, elapsed, k.views.share(), full && !k.guessing())
}

// highestLevel is the highest worth learning from. Above it is a backlog from
// before the limit was set, where clients that give up distort the curve.
func (k *knee) highestLevel(c Config) int {
	times := min(max(1+2*c.Allowance.Seconds()/k.plan.noLoad, 2.5), 6)
	return int(times * float64(max(k.plan.limit, k.guess)))
}

// unloadedLevel is the highest level at which calls are taken not to queue.
func (k *knee) unloadedLevel() int {
	switch {
	case k.queueing:
		return max(k.plan.knee, k.guess)
	case k.views.curves[allCalls].recent.all.calls == 0:
		return math.MaxInt
	}
	return k.surge.usualTop()
}

func (k *knee) stakes(c Config) stakes {
	return stakes{allowance: c.Allowance.Seconds(), longest: k.views.curve().profile.longest()}
}
