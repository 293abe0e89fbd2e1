package law

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// A first event is late if it takes this part of the allowance beyond the route's usual. A
	// call may wait at the gate for another part, and the rest is for the swings of both.
	lateEventShare, streamWaitShare = 0.5, 0.4
	// A queue stands once so many first events in a row were late, and the last of
	// those calls came after the first had begun. One long prompt does not do that.
	standingCalls = 3
	// A queue is longer than chance makes it at this many times the square root of the calls being served.
	chanceQueue = 2
	// A shorter one must last this long, and for this part of a stream's length.
	leastStanding, standingShare = time.Second, 0.5
	// Once cuts have halved the limit and left this part of the delay, it is no queue.
	unmovedDelay = 0.75
	// A probe that fails costs one late call, so the next comes after twice as many streams, up to this many.
	mostProbeGap = 48
	// A limit that nothing has reached for calmTime, and for this many lengths of a stream, is lifted.
	calmLengths = 4
	// maxAwaiting bounds the calls that are kept while no first event comes.
	maxAwaiting = 1 << 14
)

// streamLimit takes the place of knee in a lane whose work is mostly streams. Their first
// events show what a curve could only infer: the calls that have had one are being served,
// and those behind them wait. So the limit is the number served while a queue stands.
type streamLimit struct {
	// awaiting has the calls admitted after the newest that has had its first event,
	// and waiting counts those that have not ended.
	awaiting []entry
	waiting  int
	// wait and length are those of the route of the last first event, in seconds.
	wait, length float64

	// limit is 0 while there is none. Calls from before cutAt say nothing of it.
	limit         int
	cutAt, fullAt time.Duration
	reason        Reason
	late          lateRun
	descent       descent
	probe         streamProbe
}

// lateRun is the latest first events, if they were all late.
type lateRun struct {
	// since is when the first came, with firstDelay.
	since      time.Duration
	firstDelay float64
	// served is the mean number of calls being served.
	delay, served average
}

// descent is the cuts since a first event was last on time.
type descent struct {
	// from is the limit before them, or 0 if there have been none, and delay the delay then.
	from  int
	delay float64
}

// streamProbe admits a few calls over the limit, once, to see whether they are served too.
type streamProbe struct {
	// level is 0 unless a probe runs. number is that of the call which reached it.
	level  int
	number uint64
	// step doubles with each success. After a failure, gap streams must end, and left are yet to.
	step, gap, left int
}

func (l *streamLimit) learn(c Config, s Sample) {
	l.follow(s, func(end End) { l.judge(c, s, end) })
	l.probe.left -= len(s.Streams)
}

// follow keeps count of the calls that wait, and passes on the ends of waits for a first event.
func (l *streamLimit) follow(s Sample, waited func(End)) {
	for _, start := range s.Started {
		l.awaiting, l.waiting = append(l.awaiting, entry{Start: start}), l.waiting+1
		if p := &l.probe; p.number == 0 && p.level > 0 && start.Level >= p.level && start.Route.HoldsStreams() {
			p.number = start.Number
		}
	}
	l.dropAwaiting(len(l.awaiting) - maxAwaiting)
	for _, end := range s.Ended {
		i, found := slices.BinarySearchFunc(l.awaiting, end.Number, func(e entry, n uint64) int { return cmp.Compare(e.Number, n) })
		if found && end.FirstEvent {
			l.dropAwaiting(i + 1)
		} else if found {
			l.awaiting[i].ended, l.waiting = true, l.waiting-1
		}
		if end.Route.HoldsStreams() {
			waited(end)
		}
	}
}

func (l *streamLimit) dropAwaiting(count int) {
	for ; count > 0; count, l.awaiting = count-1, l.awaiting[1:] {
		if !l.awaiting[0].ended {
			l.waiting--
		}
	}
}

func (l *streamLimit) judge(c Config, s Sample, end End) {
	route := &end.Route.streams
	l.wait, l.length = route.wait.mean, route.length().Seconds()
	delay := end.Latency.Seconds() - route.wait.mean
	late := delay > route.deviation.mean+lateEventShare*c.forWork(route.length()).Allowance.Seconds()
	if !end.FirstEvent && (end.Succeeded || !late) {
		// A plain answer, or a failure that came in time, does not tell how long the call queued.
		if end.Number == l.probe.number {
			l.probe.number = 0
		}
		return
	}
	// Some of the calls that wait have a slot already, by Little's law.
	served := float64(max(1, s.InFlight-l.waiting)) * l.length / route.tail.mean
	if end.Number == l.probe.number {
		l.endProbe(c, !late && served >= float64(l.limit+1), served)
	}
	switch admittedAt := s.Now - end.Latency; {
	case !late:
		if l.late, l.descent = (lateRun{}), (descent{}); l.limit == 0 || delay < 0 || end.Level < l.limit/2 {
			route.learnWait(end.Latency, s.Now)
		}
	case admittedAt >= l.cutAt && (l.limit == 0 || end.Level <= l.limit):
		l.late.add(s.Now, delay, served)
		if l.limit == 0 && l.overloaded(s, admittedAt, delay, served) {
			l.limit, l.reason, l.fullAt = s.InFlight+1, FirstEventsLate, s.Now
			l.cut(s, route)
		} else if l.limit > 0 && l.late.stands(admittedAt) {
			l.cut(s, route)
		}
	}
}

func (r *lateRun) add(now time.Duration, delay, served float64) {
	if r.delay.count == 0 {
		r.since, r.firstDelay = now, delay
	}
	r.delay.add(delay, standingCalls)
	r.served.add(served, standingCalls)
}

func (r *lateRun) stands(admittedAt time.Duration) bool {
	return r.delay.count >= standingCalls && admittedAt >= r.since
}

// overloaded reports whether a queue is more than a burst: it is long and its delay has doubled, or it lasts.
func (l *streamLimit) overloaded(s Sample, admittedAt time.Duration, delay, served float64) bool {
	long := float64(s.InFlight) > served+chanceQueue*math.Sqrt(served)
	lasts := s.Now-l.late.since > max(leastStanding, seconds(standingShare*l.length))
	return long && delay > 2*l.late.firstDelay || lasts && l.late.stands(admittedAt)
}

// cut lowers the limit to the calls being served. Where that does not end the delay, as in a
// server that takes any number of calls and slows them all, each further cut is as deep as all before.
func (l *streamLimit) cut(s Sample, route *streams) {
	d, delay := &l.descent, l.late.delay.mean
	switch {
	case d.from == 0:
		l.limit = max(1, min(l.limit-1, int(l.late.served.mean+0.5)))
		*d = descent{from: l.limit + 1, delay: delay}
	case 2*l.limit <= d.from && delay > unmovedDelay*d.delay:
		// First events take longer at any concurrency, as when prompts have grown.
		route.wait.mean += delay
		l.limit, *d = d.from, descent{}
	default:
		if 2*l.limit <= d.from {
			*d = descent{from: l.limit + 1, delay: delay}
		}
		l.limit = max(1, d.from/2, min(2*l.limit-d.from, int(l.late.served.mean+0.5)))
	}
	l.cutAt, l.late, l.probe = s.Now, lateRun{}, streamProbe{gap: l.probe.gap, left: l.probe.gap}
}

func (l *streamLimit) endProbe(c Config, succeeded bool, served float64) {
	p := &l.probe
	switch {
	case succeeded:
		l.limit = min(p.level, int(served))
		*p = streamProbe{step: min(2*p.step, int((c.headroom()-1)*float64(l.limit)))}
	case p.step > 1:
		*p = streamProbe{}
	default:
		gap := min(max(1, 2*p.gap), mostProbeGap)
		*p = streamProbe{gap: gap, left: gap}
	}
}

// limits returns the concurrency limit for the next step, or 0 for none.
func (l *streamLimit) next(s Sample) int {
	if l.limit == 0 {
		return 0
	}
	p := &l.probe
	if l.isFull(s.InFlight) || s.Held > 0 {
		if l.fullAt = s.Now; p.level == 0 && p.left <= 0 && s.InFlight <= l.limit && l.descent.from == 0 {
			p.step = max(1, p.step)
			p.level = l.limit + p.step
		}
	} else if s.Now-l.fullAt > max(calmTime, seconds(calmLengths*l.length)) {
		l.limit, l.reason, l.probe = 0, LimitIsUnreached, streamProbe{}
	}
	if p.level > 0 && p.number == 0 {
		return p.level
	}
	return l.limit
}

func (l *streamLimit) isFull(inFlight int) bool { return l.limit > 0 && inFlight >= l.limit }
