package pace

import "time"

// A lull is a gap between calls of at least leastLull, in which lullCalls could have gone.
const leastLull, lullCalls = time.Second, 4

// The mean latency follows about the last latencyMemory calls.
const latencyMemory = 8

// estimator finds a server's hidden limit from which calls it refuses. It has no
// clock or lock. The zero estimator lets every call go.
//
// An epoch is the calls sent between two reactions. As in TCP, only the first refusal
// of an epoch gets one: the others were sent before it could help.
type estimator struct {
	mode        mode
	rate        rateLimit
	concurrency concurrencyLimit
	noise       noise

	inFlight int
	epoch    int
	current  epochCounts
	// latency is the mean time to an answer that accepts a call.
	latency time.Duration
}

type mode uint8

const (
	unpaced mode = iota
	byRate
	byConcurrency
)

type epochCounts struct {
	start, latest           time.Duration
	sent, accepted, refused int
	// peak is the most calls in flight that was accepted.
	peak int
}

// attempt is a call that was sent.
type attempt struct {
	at time.Duration
	// paced is false for a call that was sent with no turn. It has no other fields.
	paced bool
	epoch int
	// index counts the calls of its epoch before it.
	index int
	// concurrency counts the calls in flight with it, and itself.
	concurrency int
	// pressed says that more calls wanted to go than could.
	pressed bool
}

// refusal is an attempt that was refused.
type refusal struct {
	attempt
	now time.Duration
	// others counts the destination's calls that are still in flight.
	others int
	// wait is what the server asked for. A pause or the allowance sees to it.
	wait time.Duration
	// metered is the destination's latest run.
	metered run
}

// opensAt returns when a call may go, beside the given number that have a turn.
func (e *estimator) opensAt(turns int) time.Duration {
	switch e.mode {
	case byRate:
		return e.rate.next
	case byConcurrency:
		return e.concurrency.opensAt(turns)
	}
	return 0
}

// wait estimates how long a call would wait behind others.
func (e *estimator) wait(ahead int, now time.Duration) time.Duration {
	switch e.mode {
	case byRate:
		return e.rate.next - now + time.Duration(ahead)*e.rate.interval()
	case byConcurrency:
		return time.Duration(ahead) * e.latency / time.Duration(e.concurrency.limit)
	}
	return 0
}

// take gives a call its turn.
func (e *estimator) take(at time.Duration, turns int) {
	switch e.mode {
	case byRate:
		e.rate.take(at)
	case byConcurrency:
		e.concurrency.take(at, turns)
	}
}

func (e *estimator) send(now time.Duration, pressed bool) attempt {
	c := &e.current
	// A lull would make the run look slower than the server is.
	if e.mode == byRate && c.sent > 0 && now-c.latest > max(leastLull, lullCalls*e.rate.interval()) {
		e.nextEpoch()
	}
	if c.sent == 0 {
		c.start = now
	}
	e.inFlight++
	a := attempt{at: now, paced: true, epoch: e.epoch, index: c.sent, concurrency: e.inFlight, pressed: pressed}
	c.latest, c.sent = now, c.sent+1
	return a
}

func (e *estimator) isCurrent(a attempt) bool { return a.paced && a.epoch == e.epoch }

func (e *estimator) accept(a attempt, now time.Duration) {
	if e.latency == 0 {
		e.latency = now - a.at
	}
	e.latency += (now - a.at - e.latency) / latencyMemory
	e.noise.accept()
	if !e.isCurrent(a) {
		return
	}
	e.current.accepted++
	e.current.peak = max(e.current.peak, a.concurrency)
	switch e.mode {
	case byRate:
		e.rate.accept(a)
	case byConcurrency:
		e.concurrency.accept(a)
	}
}

// finding is what the estimator makes of a refusal.
type finding uint8

const (
	// unclear is a refusal that changes nothing.
	unclear finding = iota
	// news is one that shows where the limit is.
	news
	// chance is one that no pace would have prevented.
	chance
)

func (e *estimator) refused(r refusal) finding {
	if e.mode != unpaced && !e.isCurrent(r.attempt) {
		e.refusedLate(r)
		return unclear
	}
	expected := e.mode != unpaced && !e.noise.known() || e.mode == byRate && e.rate.probing
	if e.noise.excuses(r, expected) {
		if e.current.refused++; e.noise.known() {
			return chance
		}
		return unclear
	}
	ended := e.runEndedBy(r)
	e.react(r, ended)
	if e.nextEpoch(); ended.accepted == 0 {
		return unclear
	}
	return news
}

// refusedLate counts the refusal of a call that was in flight at the last reaction.
func (e *estimator) refusedLate(r refusal) {
	last := &e.rate.last
	if last.refusals++; last.unpaced {
		last.accepted = min(last.accepted, r.metered.accepted)
		e.concurrency.suspected = r.others
	}
}

// runEndedBy takes the calls sent before r to be accepted. Refusals are quick, so it would
// have heard otherwise, except of calls that left with r, whose answers come in any order.
func (e *estimator) runEndedBy(r refusal) run {
	c := &e.current
	if c.accepted == 0 && r.at-c.start <= max(r.now-r.at, maxLateness) {
		return run{start: c.start}
	}
	return run{start: c.start, accepted: max(0, r.index-c.refused)}
}

func (e *estimator) react(r refusal, ended run) {
	switch e.mode {
	case unpaced:
		e.mode, e.concurrency = byRate, concurrencyLimit{suspected: r.others}
		e.rate.begin(r)
	case byRate:
		before := e.rate.last
		switch e.rate.refused(r, ended); {
		case ended.accepted == 0:
		case e.noise.callsForTrial(before, e.rate.last, e.rate.latest.rate):
			e.rate.curve, e.rate.planned = searchFrom(e.noise.peak), true
		case e.concurrency.explains(r, e.current.peak):
			e.mode = byConcurrency
		}
	case byConcurrency:
		if !e.concurrency.refused(r, ended) {
			e.mode, e.rate.next = byRate, r.now+e.rate.interval()
		}
	}
}

func (e *estimator) nextEpoch() { e.epoch, e.current = e.epoch+1, epochCounts{} }

func (e *estimator) stop() { e.mode = unpaced }
