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

// Services change, so these shares of the posterior are spread over other knees.
const (
	doubtPerWindow = 0.003
	// doubtWhenVolatile is added at full volatility, which keeps volatilityKeeps each window.
	doubtWhenVolatile, volatilityKeeps = 0.03, 0.8
	// After a change, some doubt goes around the old knee, and some around the
	// knee that would explain the new latency.
	doubtAfterChange, doubtOfMove = 0.4, 0.25
	// A surge that queues shows the knee to be near its guess, give or take guessWidth buckets.
	guessShare, guessWidth = 0.9, 14
)

// knee finds the concurrency at which calls begin to queue, and holds the service there.
type knee struct {
	pending    pendingCalls
	surge      surge
	views      views
	estimator  estimator
	probe      probe
	review     review
	throughput throughput
	idleSlots  idleSlots
	plan       plan
	delays     delays
	share      share

	state   State
	reason  Reason
	started bool
	// news is set when the curves have changed enough to be weighed again.
	news bool
	// guess stands in for the knee until the first calls of a surge have settled.
	guess int
	// volatility is 1 when the service has just changed or been overloaded, and
	// fades by the window. A service that has just changed is likely to again.
	volatility float64
	// fullAt is when calls last reached the limit.
	fullAt time.Duration
	// halveAt is the earliest that timeouts may halve the limit.
	halveAt time.Duration
}

// learn feeds the sample's calls to the curve, looks for evidence of overload,
// and plans afresh when enough is new.
func (k *knee) learn(c Config, s Sample, stalled bool) {
	if stalled {
		// A stall holds the concurrency down by itself, and lets go at the first success.
		k.halveAt = s.Now + stallTime
		k.surge.endClimb()
	}
	if !k.started {
		k.started = true
		k.estimator.reset()
	}
	k.feed(c, s)
	k.throughput.observe(s, k.plan.noLoad)
	// A queue that other replicas feed does not fall with this one's limit either, but it makes calls alike.
	if k.state == OwnQueue && !k.delays.spread.shrunk() && k.review.acquits(k.views.curves[allCalls].noise.variance()) {
		k.lift(s.Now, LatencyIsFlat)
	} else if k.state == OwnQueue && k.idleSlots.findsClog(s, k.pending.typical, k.throughput.bestHeld) {
		k.lift(s.Now, IdleCallsClog)
	}
	if !k.queueing() {
		k.lookForEvidence(c, s)
	}
	curve := k.views.curve()
	if !k.news || curve.recent.all.calls == 0 {
		return
	}
	k.news = false

	windowIsOver := curve.windowIsOver(s.Now, k.plan.noLoad)
	if k.queueing() {
		for i := range k.views.curves {
			k.views.curves[i].dropAbove(k.highestConcurrency(c))
		}
		k.weigh()
		k.replan(c, s.Now)
	} else if windowIsOver {
		k.weigh()
	}
	if windowIsOver {
		k.nextWindow(s.Now)
	}
}

func (k *knee) nextWindow(now time.Duration) {
	k.estimator.carryOn(doubtPerWindow + doubtWhenVolatile*k.volatility)
	k.volatility *= volatilityKeeps
	if !k.guessing() {
		k.guess = 0
	}
	for i := range k.views.curves {
		k.views.curves[i].nextWindow(now)
	}
}

// guessing reports whether the curve has yet to reach the guess, and still may.
func (k *knee) guessing() bool {
	return k.views.curve().recent.topBucket() < bucketOf(k.guess) && !k.review.hasBacklog
}

// latency is that of a call now, on the safe side.
func (k *knee) latency() float64 { return max(k.plan.noLoad, k.pending.typical.Seconds()) }

func (k *knee) hold(s Sample, limit int, why Reason) {
	k.enter(OwnQueue, why)
	k.delays.restart(s.Now)
	k.share = share{}
	k.fullAt, k.plan.limit, k.surge = s.Now, max(MinConcurrency, limit), surge{}
	k.review, k.volatility = review{open: true, heldAt: s.Now, top: s.InFlight}, 1
	k.idleSlots, k.throughput.bestHeld = idleSlots{since: s.Now}, 0
	k.probe.pause(s.Now, k.latency())
	k.halveAt = max(k.halveAt, k.probe.until)
}

// lift ends the limit, and forgets what led to it.
func (k *knee) lift(now time.Duration, why Reason) {
	k.enter(Unlimited, why)
	k.delays.restart(now)
	k.guess, k.probe, k.review = 0, probe{}, review{}
	k.views.inUse = allCalls
	for i := range k.views.curves {
		k.views.curves[i].restart(0)
	}
	k.estimator.reset()
}

// startAgain follows a change that was noticed at a concurrency, so many calls after it began.
func (k *knee) startAgain(concurrency, since int) {
	// Either calls now take more or less time and the knee is where it was, or
	// they take the same and the knee has moved.
	k.weigh()
	k.estimator.carryOn(doubtAfterChange)
	curve := k.views.curve()
	curve.restart(since)
	k.estimator.spread(doubtOfMove, bucketOf(int(float64(concurrency)*k.plan.noLoad/curve.lowerMean())), doubtWidth)
	k.volatility = 1
}

func (k *knee) weigh() {
	if curve := k.views.curve(); curve.window.all.calls+curve.lastWindow.all.calls > 0 {
		k.estimator.weigh(curve, k.guess)
	} else {
		k.estimator.posterior = k.estimator.prior
	}
}

func (k *knee) replan(c Config, now time.Duration) {
	if len(k.estimator.likely) == 0 {
		return
	}
	before := k.plan.limit
	unseenAbove := leastUnseenAbove*(1+volatilityGain*k.volatility) + k.throughput.probeUrgency(now, k.plan.knee)
	k.plan = newPlan(k.estimator.likely, concurrencyOf(k.estimator.median), k.utility(c), c.headroom(), k.views.curve().noise.variance(), unseenAbove)
	k.allowForTimeouts(now, before)
}

// isFull reports whether a limit keeps the calls in flight from growing.
func (k *knee) isFull(inFlight int) bool {
	if k.state == SharedQueue {
		return float64(inFlight) >= math.Ceil(k.share.limit)
	}
	return k.state == OwnQueue && inFlight >= k.plan.limit
}

// limit returns the concurrency limit for the next step, if there is one. It may be 0.
func (k *knee) limit(c Config, s Sample, elapsed time.Duration) (limit int, binds bool) {
	k.share.countDemand(s, elapsed)
	k.watchDelay(c, s, elapsed)
	if !k.queueing() {
		return 0, false
	}
	// A share under one call is filled by any call, so only calls that are held back count.
	full := k.state == OwnQueue && k.isFull(s.InFlight) || s.Held > 0
	if full {
		k.fullAt = s.Now
	}
	if s.Now-k.fullAt > max(calmTime, seconds(calmLatencies*k.plan.noLoad)) {
		k.lift(s.Now, LimitIsUnreached)
		return 0, false
	}
	if k.state == SharedQueue {
		k.steerShare(c, s)
	}
	if cutback := &k.delays.cutback; cutback.cuts(s) {
		return k.share.dither(cutback.limit, s.InFlight, elapsed, k.pending.typical), true
	} else if k.state == SharedQueue {
		return k.share.dither(k.share.limit, s.InFlight, elapsed, k.pending.typical), true
	}
	k.probe.shortenPause(s.Now, k.latency())
	// No trial is worth running on a guess.
	return k.probe.limit(k.plan, s, elapsed, k.views.share(), full && !k.guessing()), true
}

func (k *knee) utility(c Config) utility {
	return utility{allowance: c.Allowance.Seconds(), longest: k.views.curve().profile.longest()}
}
