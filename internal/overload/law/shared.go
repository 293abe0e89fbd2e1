package law

import (
	"math"
	"time"
)

// Behind many replicas, latency hardly follows the concurrency of one, so the curve looks
// flat and a standing queue passes for a slower service. This file tells the two apart, by
// the delay over the baseline and by what cutbacks do to it.

// Delays.
const (
	// A delay under this part of the allowance is not worth acting on.
	leastDelay = 0.25
	// Nor is one under this part of the mean no-load latency, which a limit's headroom can cause.
	headroomDelay = 0.4
	// A delay of this many no-load latencies is beyond any headroom.
	grossDelay = 3
	// Where calls take this many allowances, the baseline's error is as large as the
	// delay to be held, and a cutback takes seconds. The estimator is then left alone.
	slowestShared = 2.5
	// recentCalls is the least memory of the recent latency, and so few of them
	// carry on past a cutback that is evidence, to keep the next one independent.
	recentCalls, carriedCalls = 32, 4
	// No delay is acted on before so many calls show it.
	leastRecent = 2
	// Calls that time out this often under a limit cannot wait for a cutback's evidence.
	timeoutsToShare = 0.3
)

// Cutbacks.
const (
	// cutbackLatencies is the least period, in latencies, so that one cutback is judged before the next.
	cutbackLatencies = 4
	// longestCutback is a part of the period. The rest is for measuring the latency with no cut.
	longestCutback = 0.75
	// A cutback cuts down to the baseline, which costs nothing if the delay is a queue. Where
	// the baseline is in doubt it keeps deepKeeps of that.
	deepKeeps = 0.5
	// A cut by this many times the square root of the concurrency stands out from chance,
	// so a test for a shared queue need go no deeper.
	visibleCut = 3
	// Under a shared queue, one in every checkEvery keeps checkKeeps, to find a baseline that is too high.
	checkEvery, checkKeeps = 4, 0.8
	// A replica joins a cutback on this part of the delay, and of the variance, that it takes
	// to judge one. So when one replica judges, the others have joined.
	joinDelay, joinVariance = 0.8, 0.2
	// It takes these logarithmic odds to decide. One cutback gives less, since others may have missed it.
	decisiveOdds, mostOddsOfOne = 3, 2.5
	// A newcomer that sees this much of a fall, in allowances, in two cutbacks has joined a shared queue.
	// Each cutback with none takes back noFall of one.
	leastFall, noFall = 0.15, 0.5
)

// yardstick holds what delays are judged by.
type yardstick struct {
	// allowance and noLoad, the baseline's mean latency, are in seconds.
	allowance, noLoad float64
	// variance is that of one call.
	variance float64
}

func (y yardstick) gap() float64 { return leastDelay * y.allowance }

// ownGap is the least delay that counts while the estimator sets the limit.
func (y yardstick) ownGap() float64 { return max(y.gap(), headroomDelay*y.noLoad) }

// delays compares recent latency with the baseline.
type delays struct {
	baseline baseline
	cutback  cutback
	spread   spread
	// recent is the mean logarithm of latency, and timeouts the part that failed slowly, of
	// the calls admitted outside cutbacks from since on.
	recent, timeouts average
	since            time.Duration
	// odds is the logarithm of the odds that the delay is a shared queue, by the cutbacks so far.
	odds float64
}

// restart forgets all but the baseline, as a limit is set or lifted.
func (d *delays) restart(now time.Duration) {
	d.baseline.dropLatest()
	*d = delays{baseline: d.baseline, spread: d.spread, since: now}
}

// add takes calls in the order of their admission.
func (d *delays) add(call *entry, latency time.Duration, calm bool, y yardstick) {
	log := logOf(latency)
	// Just after a limit is lifted, too few calls are known to say that the queue has gone.
	settled := d.since == 0 || d.recent.count >= recentCalls
	d.spread.add(log, calm && settled && !d.recent.exceeds(d.baseline.average, y.gap(), 0))
	if calm {
		d.baseline.addCalm(call.At, log, y)
	}
	if call.At <= d.since || !d.cutback.add(call.At, log) {
		return
	}
	d.recent.add(log, max(recentCalls, 2*float64(call.Concurrency)))
	timedOut := 0.0
	if call.ended && !call.succeeded {
		timedOut = 1
	}
	d.timeouts.add(timedOut, recentCalls/2)
}

func (d *delays) isGross(calls average, y yardstick) bool {
	return calls.exceeds(d.baseline.average, max(y.allowance, grossDelay*y.noLoad), y.variance)
}

func (k *knee) yardstick(c Config) yardstick {
	all, known := &k.views.curves[allCalls], k.delays.baseline.average
	if known.count == 0 {
		known = k.delays.recent
	}
	return yardstick{c.Allowance.Seconds(), latencyOf(known.mean) * all.profile.stretch(), all.noise.variance()}
}

// watchDelay judges a cutback that has ended and begins one that is due.
func (k *knee) watchDelay(c Config, s Sample, elapsed time.Duration) {
	d, y := &k.delays, k.yardstick(c)
	if k.state == Unlimited && !d.recent.exceeds(d.baseline.average, y.gap(), 0) {
		d.baseline.calmRate = k.throughput.rate
	}
	if cutback := &d.cutback; cutback.measured {
		cutback.pending, cutback.measured = false, false
		if k.state == Unlimited {
			k.judgeOthersCutBack(s, y)
		} else if cutback.during.count > 0 {
			k.judgeCutback(y)
		}
	}
	if d.recent.count < leastRecent || k.state != SharedQueue && y.noLoad > slowestShared*y.allowance {
		return
	}
	if k.state == OwnQueue && d.timeouts.mean > timeoutsToShare && d.isGross(d.recent, y) {
		limit := float64(k.plan.limit) * math.Exp(k.wantedLatency(y)-d.recent.mean)
		k.holdShare(StillTimingOut, limit, 2*limit)
	}
	every := max(cutbackPeriod, seconds(cutbackLatencies*latencyOf(d.recent.mean)))
	switch {
	case d.cutback.pending || !cutbackIsDue(s, elapsed, every):
	case k.state == Unlimited && s.Now < calmTime:
		// A newcomer may never have seen the service calm, so it watches the cutbacks of others.
		d.cutback = newCutback(s.Now, d.recent, deepKeeps, 0)
	case k.queueing() && (s.Now-k.fullAt < cutbackPeriod || d.isGross(d.recent, y)):
		k.startCutback(s, y, cutbackIsDue(s, elapsed, checkEvery*every))
		if k.unexplained(d.recent, y) {
			d.cutback.latest = s.Now + seconds(longestCutback*every.Seconds())
		}
	}
}

func (k *knee) startCutback(s Sample, y yardstick, checks bool) {
	d, b, shared := &k.delays, &k.delays.baseline, k.state == SharedQueue
	if d.recent.count >= recentCalls/2 && b.exceeds(d.recent, y.gap(), y.variance) {
		b.average, b.doubted = d.recent, true
	}
	if !shared && k.looksSlower() && d.recent.exceeds(b.average, y.gap(), y.variance) {
		// That spares the cutbacks.
		latency := latencyOf(d.recent.mean)
		b.raise(max(b.mean, math.Log(max(latency-k.plan.delay, deepKeeps*latency))), true)
	}
	keeps := 1.0
	if shared || d.recent.exceeds(b.average, joinDelay*y.ownGap(), joinVariance*y.variance) {
		keeps = min(1, math.Exp(b.mean-d.recent.mean))
	}
	if (b.count == 0 || b.doubted) && latencyOf(d.recent.mean) > 2*y.gap() {
		keeps *= deepKeeps
	} else if shared && checks {
		keeps *= checkKeeps
	}
	limit, least := float64(k.plan.limit), max(deepKeeps, 1-visibleCut/math.Sqrt(float64(s.InFlight+1)))
	if shared {
		limit, least = k.share.limit, deepKeeps*deepKeeps
	}
	keeps, limit = max(keeps, least), min(limit, float64(s.InFlight+1))
	// Long polls hold slots and do not queue, so the cut is a part of the typical
	// calls only. Little's law counts those, with a margin for chance.
	const margin = 1.3
	typical := min(limit, margin*k.share.rate()*latencyOf(d.recent.mean))
	d.cutback = newCutback(s.Now, d.recent, keeps, limit-(1-keeps)*typical)
}

// looksSlower reports the signs of a slower service. A queue would make calls
// alike, and would not lower the rate of successes.
func (k *knee) looksSlower() bool {
	return !k.delays.spread.shrunk() && k.throughput.rate < lostShare*k.delays.baseline.calmRate
}

// unexplained reports whether calls are clearly slower than the limit in force should make them.
func (k *knee) unexplained(calls average, y yardstick) bool {
	gap := max(y.ownGap(), y.gap()+min(k.plan.delay, y.ownGap()))
	if k.state == SharedQueue {
		gap = y.gap() + k.share.target(y.allowance)
	}
	return calls.exceeds(k.delays.baseline.average, gap, y.variance)
}

func (k *knee) judgeCutback(y yardstick) {
	d, cutback, b := &k.delays, &k.delays.cutback, &k.delays.baseline
	if cutback.during.exceeds(cutback.before, 0, y.variance) {
		// Latency is still climbing, so the two cannot be compared.
		d.recent = cutback.during
		return
	}
	odds, unexplained := cutback.queueOdds(y.variance), k.unexplained(cutback.before, y)
	shared, gross := k.state == SharedQueue, d.isGross(cutback.before, y)
	if odds < 0 && d.spread.shrunk() {
		odds = max(odds, -mostOddsOfOne) / alikeDoubt
	}
	holds := b.check(cutback.during, odds > 0, shared, y)
	if !unexplained {
		// Other replicas may not have joined for so small a delay, so it takes more cutbacks.
		d.odds = min(0, d.odds+max(odds, -mostOddsOfOne/2))
		switch {
		case !shared && d.odds < -decisiveOdds:
			b.raise(cutback.flatLatency(), false)
			d.odds = 0
		case holds:
			k.share.trusted = k.share.limit
		case shared && !d.spread.shrunk() && b.pooled.exceeds(b.average, 0, y.variance) && 2*b.pooled.mean > b.mean+cutback.before.mean:
			// A share shrinks to hide a service that slows down by degrees, but its cutbacks stay flat.
			b.raise(min(b.pooled.mean, cutback.before.mean), true)
		}
		return
	}
	// A gross delay has brought every replica to the cutback.
	if gross && !shared && odds < -decisiveOdds {
		d.odds = odds
	} else {
		d.odds += min(max(odds, -mostOddsOfOne), mostOddsOfOne)
	}
	d.recent.count = min(d.recent.count, carriedCalls)
	// A replica with this few calls would take many cutbacks to be sure.
	presumed := d.odds > 0 && cutback.during.count < enoughMeasured && gross
	switch {
	case d.odds < -decisiveOdds:
		// All replicas cut and latency stayed flat: the service is slower.
		b.raise(cutback.flatLatency(), shared || !gross)
		k.share.limit = max(k.share.limit, k.share.trusted)
	case d.odds <= decisiveOdds && !presumed:
		return
	case k.state == OwnQueue && k.looksSlower():
		// What fell was this replica's own backlog. A share would starve it, in search of the old latency.
	case k.state == OwnQueue:
		k.holdShare(QueueStands, min(float64(k.plan.limit), cutback.limit*math.Exp(k.wantedLatency(y)-cutback.during.mean)), cutback.limit)
	default:
		k.share.trusted = min(k.share.trusted, k.share.limit)
	}
	d.odds = 0
}

// judgeOthersCutBack counts each clear fall as 1.
func (k *knee) judgeOthersCutBack(s Sample, y yardstick) {
	d, cutback := &k.delays, k.delays.cutback
	if !cutback.before.exceeds(cutback.during, leastFall*y.allowance, y.variance) {
		d.odds = max(0, d.odds-noFall)
	} else if d.odds++; d.odds > 1 {
		k.hold(s, s.InFlight, OthersCutBack)
		d.baseline.average, d.baseline.doubted = cutback.during, true
		k.holdShare(OthersCutBack, float64(k.plan.limit), deepKeeps*float64(k.plan.limit))
	}
}

func (k *knee) holdShare(why Reason, limit, trusted float64) {
	k.enter(SharedQueue, why)
	k.share.limit, k.share.trusted = max(leastShare, limit), trusted
}

// wantedLatency is the logarithm of the latency to hold. It errs high by half the
// baseline's error, since a baseline that is too low would starve this replica.
func (k *knee) wantedLatency(y yardstick) float64 {
	b := &k.delays.baseline
	return math.Log(math.Exp(b.mean)+k.share.target(y.allowance)) + b.standardError(y.variance)/2
}

// steerShare takes calls as they end, which is sooner than pendingCalls settles them.
func (k *knee) steerShare(c Config, s Sample) {
	wanted, cutback := k.wantedLatency(k.yardstick(c)), &k.delays.cutback
	for _, end := range s.Ended {
		at := s.Now - end.Latency
		inCutback := at > cutback.measureFrom-clockSkew && at < cutback.end
		// Only a failure that is far too slow is a timeout.
		if excess := logOf(end.Latency) - wanted; !inCutback && (end.Succeeded || excess > 1) {
			k.share.steer(excess, end.Concurrency)
		}
	}
}
