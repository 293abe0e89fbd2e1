package law

import (
	"math"
	"time"
)

// feed takes a sample's timed calls to the curves, once their latency is settled.
func (k *knee) feed(c Config, s Sample) {
	k.pending.record(s)
	k.addToProfiles(c, s)
	yardstick := k.yardstick(c)
	k.pending.release(c, s.Now, k.views.inUse == longCalls || k.views.twoKinds(), func(call *entry, latency time.Duration) {
		k.review.add(call, latency)
		// This replica's own backlog says nothing of a shared queue.
		if k.state != OwnQueue || call.Concurrency <= k.highestConcurrency(c) {
			k.delays.add(call, latency, k.state == Unlimited, yardstick)
		}
		k.addToCurves(c, call.Concurrency, latency)
	})
	if k.views.curves[allCalls].takeNews(s.Now) {
		k.views.choose(k.queueing())
		k.news = true
	}
}

// addToProfiles takes the successes of calls that are unlikely to have queued.
func (k *knee) addToProfiles(c Config, s Sample) {
	unloaded, typical := k.unloadedConcurrency(), k.pending.typical
	for _, end := range s.Ended {
		if !end.Succeeded || end.Concurrency > unloaded {
			continue
		}
		curves := k.views.of(end.Latency, typical)
		for i := range curves {
			// A call far beyond all others, such as a long poll, is probably not using the service.
			curves[i].profile.add(min(end.Latency, 200*typical), k.pending.cut(c), s.InFlight)
		}
	}
}

func (k *knee) addToCurves(c Config, concurrency int, latency time.Duration) {
	steady := !k.surge.climbing()
	if k.queueing() {
		if concurrency > k.highestConcurrency(c) {
			return
		}
		steady = concurrency <= 2*k.plan.limit
	}
	curves := k.views.of(latency, k.pending.typical)
	k.views.longShare.add(float64(len(curves)-1), 256)
	for i := range curves {
		since := curves[i].add(concurrency, latency, steady)
		switch {
		case since > 0 && view(i) == k.views.inUse:
			k.startAgain(concurrency, since)
		case since > 0:
			curves[i].restart(since)
		}
	}
}

// highestConcurrency is the highest worth learning from. Above it is a backlog from
// before the limit was set, where clients that give up distort the curve.
func (k *knee) highestConcurrency(c Config) int {
	times := min(max(1+2*c.Allowance.Seconds()/k.plan.noLoad, 2.5), 6)
	return int(times * float64(max(k.plan.limit, k.guess)))
}

// unloadedConcurrency is the highest concurrency at which calls are taken not to queue.
func (k *knee) unloadedConcurrency() int {
	switch {
	case k.queueing():
		return max(k.plan.knee, k.guess)
	case k.views.curves[allCalls].recent.all.calls == 0:
		return math.MaxInt
	}
	return k.surge.usualTop()
}

// callsToTime is how many calls to time before the next step. Timing a call costs
// more than admitting it, so a service at its usual concurrency has only a few timed.
func (k *knee) callsToTime(inFlight int) int {
	const whileCalm = 64
	if k.queueing() || inFlight > k.surge.usualTop() {
		return k.pending.room()
	}
	return min(whileCalm, k.pending.room())
}
