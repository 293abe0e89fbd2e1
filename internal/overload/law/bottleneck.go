package law

import "time"

const (
	// A call may wait for a slot for this share of its allowance, less the
	// delay expected inside the service and a margin on that.
	waitShare   = 0.8
	delayMargin = 1.5
	// The delay in a shared queue swings with what other replicas do, which leaves less.
	sharedWaitShare = 0.2
)

// bottleneck limits the calls of one lane.
type bottleneck struct {
	excerpt excerpt
	knee    knee
	stall   stall
	reserve reserve
	// sample is the lane's part of this step's.
	sample Sample
	// reported is the last Transition.
	reported Transition
}

func (b *bottleneck) limited() bool { return b.knee.queueing() || b.stall.active }

func (b *bottleneck) config(c Config) Config { return c.forWork(seconds(b.knee.plan.noLoad)) }

func (b *bottleneck) learn(c Config, p *scope, whole Sample) {
	b.sample = b.excerpt.of(p, whole)
	b.knee.learn(b.config(c), b.sample, b.stall.active)
}

// relearn starts again from the history, since what the knee knew was of other routes.
func (b *bottleneck) relearn(c Config, p *scope, whole Sample) {
	b.knee, b.sample.Now, b.sample.Wall = knee{reason: RoutesChanged}, whole.Now, whole.Wall
	if len(p.members[b.excerpt.lane]) == 0 && (p.selective || b.excerpt.lane > 0) {
		// The routes that stalled have left.
		b.stall = stall{}
	}
	b.excerpt.replay(p, whole.Now, func(s Sample) { b.knee.learn(b.config(c), s, false) })
}

// limits returns the part of the Limits that is the lane's own.
func (b *bottleneck) limits(c Config, p *scope, elapsed time.Duration) Limits {
	c, k, s := b.config(c), &b.knee, b.sample
	if overtaken := b.stall.observe(c, s, k.plan.noLoad, k.views.curve().profile.longest(), k.isFull(s.InFlight)); overtaken {
		// Whatever holds those slots is not using the service.
		k.lift(s.Now, IdleCallsClog)
	}
	limits := Limits{
		NoLoad:    seconds(k.plan.noLoad),
		MaxWait:   seconds(waitShare * c.Allowance.Seconds()),
		TimeCalls: k.callsToTime(s.InFlight),
	}
	if limit, binds := k.limit(c, s, elapsed); b.stall.active {
		limits.bind(Stalled, b.stall.limit(s))
	} else if binds {
		limits.Ceiling = b.reserve.update(p.occupancy(c, b.excerpt.lane, s.Now), s.Now, limit)
		limits.Cause, limits.Concurrency, limits.Pacing = Queueing, max(1, limit), limit == 0
		if k.state == SharedQueue {
			limits.MaxWait = seconds(sharedWaitShare * c.Allowance.Seconds())
		} else {
			limits.MaxWait -= min(seconds(delayMargin*k.plan.delay), limits.MaxWait/2)
		}
	}
	if limits.Cause != Queueing {
		b.reserve = reserve{}
	}
	limits.Reason, limits.Capacity = k.reason, k.capacity()
	return limits
}

// underused reports whether the service is sent less than it can take, which says nothing of its capacity.
func (b *bottleneck) underused() bool {
	return b.stall.active || b.knee.queueing() && b.sample.Now-b.knee.fullAt > time.Second
}

// transition returns the lane's state, and whether that is news.
func (b *bottleneck) transition() (t Transition, news bool) {
	t = Transition{b.excerpt.lane, b.knee.state, b.knee.reason}
	if b.stall.active {
		t.State, t.Reason = NoAnswers, NothingSucceeds
	} else if b.reported.State == NoAnswers {
		t.Reason = CallSucceeded
	}
	news, b.reported = t.State != b.reported.State, t
	return t, news
}

// capacity is the calls a second that the knee amounts to, or 0 if none is known.
func (k *knee) capacity() float64 {
	if k.state != OwnQueue || k.plan.noLoad == 0 {
		return 0
	}
	return float64(max(k.plan.knee, k.guess)) / k.plan.noLoad
}
