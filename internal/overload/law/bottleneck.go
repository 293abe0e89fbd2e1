package law

import "time"

const (
	// A call may wait for a slot for this share of its allowance, less the
	// delay expected inside the service and a margin on that.
	waitShare   = 0.8
	delayMargin = 1.5
	// The delay in a shared queue swings with what other replicas do, which leaves less.
	sharedWaitShare = 0.2

	// A lane is one of streams once they make up mostlyStreams of its busy time, and until that is under fewStreams.
	mostlyStreams, fewStreams = 0.25, 0.1
	// workMemory is the number of calls that this is judged over.
	workMemory = 256
)

// bottleneck limits the calls of one lane.
type bottleneck struct {
	excerpt excerpt
	// streaming says that streams finds the limit, and knee stands idle.
	knee      knee
	streams   streamLimit
	streaming bool
	// work is the mean busy time of recent calls, and streamWork the part that streams have in it.
	work, streamWork average

	stall   stall
	reserve reserve
	// sample is the lane's part of this step's.
	sample Sample
	// reported is the last Transition.
	reported Transition
}

func (b *bottleneck) limited() bool {
	return b.knee.queueing() || b.streams.limit > 0 || b.stall.active
}

func (b *bottleneck) learn(c Config, p *scope, whole Sample) {
	b.sample = b.excerpt.of(p, whole)
	switch streaming := b.weighStreams(); {
	case streaming != b.streaming:
		b.streaming, b.streams = streaming, streamLimit{reason: RoutesChanged}
		b.restart(c, p, whole)
	case streaming:
		b.streams.learn(c, b.sample)
	default:
		b.knee.learn(b.config(c), b.sample, b.stall.active)
	}
}

// weighStreams follows the sample, and reports whether the lane is one of streams.
func (b *bottleneck) weighStreams() bool {
	for _, end := range b.sample.Ended {
		// A call that failed may have been either.
		if end.FirstEvent {
			b.work.add(end.Route.streams.length().Seconds(), workMemory)
			b.streamWork.add(end.Route.streams.length().Seconds(), workMemory)
		} else if end.Succeeded {
			b.work.add(end.Latency.Seconds(), workMemory)
			b.streamWork.add(0, workMemory)
		}
	}
	if b.streaming {
		return b.streamWork.mean >= fewStreams*b.work.mean
	}
	return b.streamWork.mean > mostlyStreams*b.work.mean
}

func (b *bottleneck) config(c Config) Config { return c.forWork(seconds(b.noLoad())) }

// noLoad is how long a call holds its slot with no queue, in seconds.
func (b *bottleneck) noLoad() float64 {
	if b.streaming {
		return b.streams.length
	}
	return b.knee.plan.noLoad
}

// relearn starts again from the history, since what the knee knew was of other routes.
func (b *bottleneck) relearn(c Config, p *scope, whole Sample) {
	if len(p.members[b.excerpt.lane]) == 0 && (p.selective || b.excerpt.lane > 0) {
		// The routes that stalled have left.
		b.stall = stall{}
	}
	b.work, b.streamWork = average{}, average{}
	if b.streaming = p.history.hasStreams(p, b.excerpt.lane); !b.streaming {
		b.streams = streamLimit{}
	}
	b.restart(c, p, whole)
}

// restart keeps a limit on streams, which rests on no curve.
func (b *bottleneck) restart(c Config, p *scope, whole Sample) {
	b.knee, b.sample.Now, b.sample.Wall = knee{reason: RoutesChanged}, whole.Now, whole.Wall
	b.streams.awaiting, b.streams.waiting, b.streams.probe = nil, 0, streamProbe{}
	var replayed stall
	b.excerpt.replay(p, whole.Now, func(s Sample) {
		if b.streaming {
			b.streams.follow(s, func(End) {})
		} else {
			b.knee.learn(b.config(c), s, false)
			replayed.observe(c, s, b.knee.plan.noLoad, 1, false)
		}
	})
	// A new lane has had no success of its own to judge a silence by.
	if b.stall.noLoad == 0 {
		b.stall = replayed
	}
}

// limits returns the part of the Limits that is the lane's own.
func (b *bottleneck) limits(c Config, p *scope, elapsed time.Duration) Limits {
	c, k, s := b.config(c), &b.knee, b.sample
	if b.streaming {
		return b.streamLimits(c, s)
	}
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

func (b *bottleneck) streamLimits(c Config, s Sample) Limits {
	l := &b.streams
	b.stall.observe(c, s, l.length, 1, l.isFull(s.InFlight))
	limits := Limits{NoLoad: seconds(l.length), MaxWait: l.maxWait(c), TimeCalls: maxAwaiting}
	if limit := l.next(s); b.stall.active {
		limits.bind(Stalled, b.stall.limit(s))
	} else if limit > 0 {
		limits.Cause, limits.Concurrency, limits.Capacity = Queueing, limit, float64(limit)/l.length
	}
	limits.Reason = l.reason
	return limits
}

// underused reports whether the service is sent less than it can take, which says nothing of its capacity.
func (b *bottleneck) underused() bool {
	return b.stall.active || b.knee.queueing() && b.sample.Now-b.knee.fullAt > time.Second ||
		b.streams.limit > 0 && b.sample.Now-b.streams.fullAt > time.Second
}

// transition returns the lane's state, and whether that is news.
func (b *bottleneck) transition() (t Transition, news bool) {
	t = Transition{b.excerpt.lane, b.knee.state, b.knee.reason}
	if b.streaming {
		t.Reason = b.streams.reason
	}
	if b.streams.limit > 0 {
		t.State = OwnQueue
	}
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
