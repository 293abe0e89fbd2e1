package law

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"
)

const (
	// A call may wait at the gate for this part of the allowance.
	streamWaitShare = 0.4
	// The limit may keep a queue of harmlessShare of the allowance. Over fewSlots, the wait at the gate shrinks.
	harmlessShare, fewSlots = 0.1, 10
	// A queue stands once so many first events in a row were late, and the last of
	// those calls came after the first had begun. One long prompt does not do that.
	standingCalls = 3
	// A queue is longer than chance makes it at this many times the square root of the calls being served.
	chanceQueue = 2
	// Calls that have had no first event yet are a pile from twice that, and at least so many.
	leastPile = 8
	// A shorter one must last this long, and for this part of a stream's length.
	leastStanding, standingShare = time.Second, 0.5
	// Once cuts have halved the limit and left this part of the delay, it is no queue.
	unmovedDelay = 0.75
	// A limit that nothing has reached for calmTime, and for this many lengths of a stream, is lifted.
	calmLengths = 4
	// A call surely found a free slot if as many were lately served at once, within peakCalls,
	// and if it came under this part of the limit.
	peakCalls, freeShare = 16, 0.75
	// Calls that are admitted within this time may reach the service in any order.
	reordering = 20 * time.Millisecond
	// maxAwaiting bounds the calls that are kept while no first event comes.
	maxAwaiting = 1 << 14
)

// streamLimit takes the place of knee in a lane whose work is mostly streams. Their first
// events show what a curve could only infer: the calls that have had one are being served,
// and those behind them wait. So the limit is the number served while a queue stands.
type streamLimit struct {
	// awaiting has the calls that no first event has clearly overtaken, in order of
	// admission, and waiting counts those that have neither had theirs nor ended.
	awaiting []entry
	waiting  int
	// length is that of the route of the last first event, in seconds.
	length float64
	// mostServed is a recent peak of the calls being served at once.
	mostServed float64

	// limit is 0 while there is none. Calls from before cutAt say nothing of it.
	limit         int
	cutAt, fullAt time.Duration
	reason        Reason
	// disproof is set while the limit rests only on a pile. If so many calls are served at once, that was no queue for slots.
	disproof float64
	late     lateRun
	descent  descent
	probe    streamProbe
}

// lateRun is the latest first events, if they were all late.
type lateRun struct {
	// since is when the first came, with firstDelay and firstServed.
	since                   time.Duration
	firstDelay, firstServed float64
	// served is the mean number of calls being served.
	delay, served average
}

// descent is the cuts since a first event was last on time.
type descent struct {
	// from is the limit before them, or 0 if there have been none, and delay the delay then.
	from  int
	delay float64
}

func (l *streamLimit) learn(c Config, s Sample) {
	l.follow(s, func(end End) { l.judge(c, s, end) })
	l.probe.left -= len(s.Streams)
	if l.limit == 0 && l.pilesUp(c, s) {
		l.limit, l.reason, l.cutAt, l.fullAt = max(1, int(l.mostServed)), FirstEventsLate, s.Now, s.Now
		l.disproof = float64(l.limit+s.InFlight) / 2
	}
}

// pilesUp reports whether a long queue waits behind a call that is late already, and came when all
// the slots seen were taken. Its first event may be a whole stream away, and the queue many streams long by then.
func (l *streamLimit) pilesUp(c Config, s Sample) bool {
	if float64(l.waiting) < max(leastPile, 2*chanceQueue*math.Sqrt(l.mostServed)) {
		return false
	}
	oldest := l.awaiting[slices.IndexFunc(l.awaiting, func(call entry) bool { return !call.ended })]
	if !oldest.Route.HoldsStreams() {
		return false
	}
	route := &oldest.Route.streams
	return float64(oldest.Concurrency) > l.mostServed && (s.Now-oldest.At).Seconds()-route.wait > route.tolerated(c)
}

// follow keeps count of the calls that wait, and passes on the ends of waits for a first event.
func (l *streamLimit) follow(s Sample, waited func(End)) {
	for _, start := range s.Started {
		l.awaiting, l.waiting = append(l.awaiting, entry{Start: start}), l.waiting+1
		l.probe.observe(start)
	}
	l.dropAwaiting(len(l.awaiting) - maxAwaiting)
	for _, end := range s.Ended {
		i, found := slices.BinarySearchFunc(l.awaiting, end.Number, func(e entry, n uint64) int { return cmp.Compare(e.Number, n) })
		if found {
			l.awaiting[i].ended, l.waiting = true, l.waiting-1
		}
		if found && end.FirstEvent {
			before := l.awaiting[i].At - reordering
			l.dropAwaiting(sort.Search(i, func(j int) bool { return l.awaiting[j].At > before }))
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
	l.length = route.length().Seconds()
	delay, tolerated := end.Latency.Seconds()-route.wait, route.tolerated(c)
	late := delay > tolerated
	if !end.FirstEvent && (end.Succeeded || !late) {
		// A plain answer, or a failure that came in time, does not tell how long the call queued.
		l.probe.discard(end)
		return
	}
	// By Little's law, some of the calls that wait have a slot already, and a few more do no harm.
	harmless := max(0, route.wait-route.margin()) + harmlessShare*route.allowance(c)
	served := float64(max(1, s.InFlight-l.waiting)) * (1 + harmless/route.tail.mean)
	if end.Number == l.probe.number && !late && served >= float64(l.limit+1) {
		l.limit = l.probe.succeed(c, served)
	} else if end.Number == l.probe.number {
		l.probe.fail(c, l.limit, delay > route.margin())
	}
	if end.FirstEvent {
		if delay < -tolerated-route.deviation {
			// What was taken for the usual wait had a queue in it.
			route.resetWait(route.wait + delay/2)
		} else if l.foundFreeSlot(float64(end.Concurrency)) {
			// One call that queued after all must not make its delay the usual.
			route.learnWait(min(end.Latency, seconds(route.wait+2*tolerated)), s.Now)
		}
		l.mostServed = max(served, l.mostServed+(served-l.mostServed)/peakCalls)
	}
	admittedAt := s.Now - end.Latency
	if admittedAt >= l.cutAt {
		l.disproof = 0
	} else if l.disproof > 0 && end.FirstEvent {
		if l.limit = max(l.limit, int(served)); served >= l.disproof {
			l.limit, l.reason, l.disproof = 0, PileWasServed, 0
		}
	}
	switch {
	case !late:
		l.late, l.descent = lateRun{}, descent{}
	case l.limit == 0:
		if l.late.add(s.Now, delay, served); l.overloaded(s, admittedAt, delay, served) {
			l.limit, l.reason, l.fullAt = s.InFlight+1, FirstEventsLate, s.Now
			l.cut(s, route)
		}
	case admittedAt >= l.cutAt && end.Concurrency <= l.limit:
		if l.late.add(s.Now, delay, served); l.late.stands(admittedAt) {
			l.cut(s, route)
		}
	}
}

func (l *streamLimit) foundFreeSlot(concurrency float64) bool {
	return concurrency <= l.mostServed && (l.limit == 0 || concurrency <= freeShare*float64(l.limit))
}

func (r *lateRun) add(now time.Duration, delay, served float64) {
	if r.delay.count == 0 {
		r.since, r.firstDelay, r.firstServed = now, delay, served
	}
	r.delay.add(delay, standingCalls)
	r.served.add(served, standingCalls)
}

func (r *lateRun) stands(admittedAt time.Duration) bool {
	return r.delay.count >= standingCalls && admittedAt >= r.since
}

// overloaded reports whether a queue is more than a burst: it is long and its delay has doubled, or it lasts.
func (l *streamLimit) overloaded(s Sample, admittedAt time.Duration, delay, served float64) bool {
	chance := chanceQueue * math.Sqrt(served)
	if served > l.late.firstServed+0.5 {
		// The service still takes calls in, so it may only be reading a burst of prompts.
		chance *= 2
	}
	long := float64(s.InFlight) > served+chance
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
		route.resetWait(route.wait + delay)
		l.limit, *d = d.from, descent{}
	default:
		if 2*l.limit <= d.from {
			*d = descent{from: l.limit + 1, delay: delay}
		}
		l.limit = max(1, d.from/2, min(2*l.limit-d.from, int(l.late.served.mean+0.5)))
	}
	l.cutAt, l.late, l.probe = s.Now, lateRun{}, streamProbe{gap: l.probe.gap, left: l.probe.gap}
}

// next returns the concurrency limit for the next step, or 0 for none.
func (l *streamLimit) next(s Sample) int {
	switch {
	case l.limit == 0:
	case l.isFull(s.InFlight) || s.Held > 0:
		if l.fullAt = s.Now; s.InFlight <= l.limit && l.descent.from == 0 {
			l.probe.startIfDue(l.limit)
		}
	case s.Now-l.fullAt > max(calmTime, seconds(calmLengths*l.length)):
		l.limit, l.reason, l.probe = 0, LimitIsUnreached, streamProbe{}
	}
	return max(l.limit, l.probe.wanted())
}

func (l *streamLimit) isFull(inFlight int) bool { return l.limit > 0 && inFlight >= l.limit }

// maxWait is how long a call may wait at the gate. That keeps a slot from standing
// idle until the next call comes, which matters less the more slots there are.
func (l *streamLimit) maxWait(c Config) time.Duration {
	return seconds(streamWaitShare * c.Allowance.Seconds() * min(1, fewSlots/float64(1+l.limit)))
}
