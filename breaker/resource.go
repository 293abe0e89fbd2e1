package breaker

import (
	"slices"
	"sync/atomic"
	"time"
)

const (
	// maxKeyCircuits keys can be cut off one by one. One more opens the resource for all.
	maxKeyCircuits = 4
	// maxNameBytes bounds the name kept for display. Resources are told apart by hash.
	maxNameBytes = 256
	// A sampled success stands for at most 1/sampleFineness of the successes
	// since the last tick, and for at most maxSampleWeight.
	sampleFineness  = 256
	maxSampleWeight = 256

	cacheLine = 64
)

// entry is what is known of one resource. Its row's lock guards every write.
type entry struct {
	// Every call reads these without the lock, so they change rarely and keep
	// clear of the counters.
	gate       atomic.Pointer[gate] // nil while there are no circuits
	generation atomic.Uint32        // rises whenever a circuit closes
	sampleMask atomic.Uint32        // one success in sampleMask+1 is counted
	calm       atomic.Bool          // busy, with no failure since the last tick: keys go unhashed
	_          [cacheLine]byte

	name     []byte
	blame    *blame // made at the first failure
	circuits []*circuit
	history
}

// history is the part of an entry that starts from zero for each resource.
type history struct {
	resource   uint64
	rank       int64 // the lowest in a full row gives way
	lastSeen   time.Duration
	successes  window
	sinceTick  int64
	failedTick bool
	announced  State

	// Calls admitted before a circuit closed belong to the outage that it
	// ended. These are the first generations that count, for all and for one key.
	validFrom, keyValidFrom uint32
	closedKey               keyID
}

// gate is an immutable copy of the circuits' deadlines, so that neither a
// refusal nor a call that no circuit concerns needs the lock.
type gate struct {
	resource uint64
	bars     []bar
}

type bar struct {
	key       keyID
	openUntil time.Duration
}

// check reports whether a circuit concerns key, and until when it is open.
func (g *gate) check(key keyID) (openUntil time.Duration, concerned bool) {
	for _, b := range g.bars {
		if b.key == noKey || b.key == key {
			openUntil, concerned = max(openUntil, b.openUntil), true
		}
	}
	return openUntil, concerned
}

func (e *entry) publish() {
	if len(e.circuits) == 0 {
		e.gate.Store(nil)
		return
	}
	g := &gate{resource: e.resource}
	for _, c := range e.circuits {
		g.bars = append(g.bars, bar{c.key, c.openUntil})
	}
	e.gate.Store(g)
}

// reset hands the entry to another resource, keeping its memory.
func (e *entry) reset(name string, h history) {
	e.history = h
	e.name = append(e.name[:0], name[:min(len(name), maxNameBytes)]...)
	e.circuits = nil
	e.publish()
	e.generation.Store(0)
	e.clearFailures()
	e.countExactly()
}

func (e *entry) clearFailures() {
	if e.blame != nil {
		*e.blame = blame{}
	}
}

// countExactly ends sampling until the resource proves busy again.
func (e *entry) countExactly() {
	e.sinceTick, e.failedTick = 0, false
	e.sampleMask.Store(0)
	e.calm.Store(false)
}

func (e *entry) circuitOf(key keyID) *circuit {
	for _, c := range e.circuits {
		if c.key == key {
			return c
		}
	}
	return nil
}

// governing returns the circuit that decides on key's calls, if any. A key's
// own comes first, which keeps that key away from everyone else's probe.
func (e *entry) governing(key keyID) *circuit {
	if c := e.circuitOf(key); c != nil {
		return c
	}
	return e.circuitOf(noKey)
}

// record counts a success or a failure that stands for weight calls.
func (e *entry) record(s *Set, p Permit, outcome Outcome, weight int64, now time.Duration) {
	outdated := p.generation < e.validFrom || p.key == e.closedKey && p.generation < e.keyValidFrom
	if outdated || e.governing(p.key) != nil {
		return
	}
	e.rank += weight
	if outcome == Success {
		e.succeed(s, weight, now)
	} else {
		e.fail(s, p.key, now)
	}
}

func (e *entry) succeed(s *Set, weight int64, now time.Duration) {
	e.successes.add(s.settings.step(now), weight)
	e.sinceTick += weight
	next := 2 * (e.sampleMask.Load() + 1)
	if next <= maxSampleWeight && e.sinceTick >= int64(next)*sampleFineness && s.ticked.Load() {
		e.sampleMask.Store(next - 1)
		e.calm.Store(!e.failedTick && len(e.circuits) == 0)
	}
}

func (e *entry) fail(s *Set, key keyID, now time.Duration) {
	if !e.failedTick {
		e.failedTick = true
		e.calm.Store(false)
	}
	if key == noKey {
		return // admitted while calm; these might all be one key's
	}
	if e.blame == nil {
		e.blame = new(blame)
	}
	step := s.settings.step(now)
	own := e.blame.add(step, key)
	successes := e.successes.sum(step)
	switch {
	case s.settings.trips(e.blame.shared(step), successes):
		e.open(s, noKey)
	case s.settings.trips(own.sum(step), successes):
		e.blame.drop(step, own)
		if len(e.circuits) == maxKeyCircuits {
			e.closeIdle(now)
		}
		if len(e.circuits) == maxKeyCircuits {
			key = noKey
		}
		e.open(s, key)
	}
}

func (e *entry) open(s *Set, key keyID) {
	if key == noKey {
		e.successes = window{}
		e.clearFailures()
	}
	e.circuits = append(e.circuits, newCircuit(s, key))
	e.publish()
}

// settle takes the outcome of a probe.
func (e *entry) settle(s *Set, p Permit, outcome Outcome, now time.Duration) {
	c := e.governing(p.key)
	switch {
	case c == nil:
	case c.settle(s, p.probe, outcome, now):
		e.close(c)
	case outcome == Failure:
		e.publish()
	}
}

func (e *entry) close(c *circuit) {
	generation := e.generation.Add(1)
	if c.key == noKey {
		e.validFrom = generation
	} else {
		e.closedKey, e.keyValidFrom = c.key, generation
	}
	e.circuits = slices.DeleteFunc(e.circuits, func(other *circuit) bool { return other == c })
	e.publish()
}

// closeIdle closes the circuits that have refused nobody since the given time.
func (e *entry) closeIdle(since time.Duration) {
	for i := len(e.circuits) - 1; i >= 0; i-- {
		if c := e.circuits[i]; c.busyUntil() <= since {
			e.close(c)
		}
	}
}

// openUntil is when the resource turns half-open: for all if it is open for
// all, and otherwise for the last of its keys.
func (e *entry) openUntil() (until time.Duration) {
	for _, c := range e.circuits {
		if c.key == noKey {
			return c.openUntil
		}
		until = max(until, c.openUntil)
	}
	return until
}

func (e *entry) state(now time.Duration) State {
	switch {
	case len(e.circuits) == 0:
		return Closed
	case now < e.openUntil():
		return Open
	default:
		return HalfOpen
	}
}

// change is news for the listener. Its zero value is none.
type change struct {
	resource string
	from, to State
}

// moveTo returns the change from the state last announced.
func (e *entry) moveTo(state State) change {
	if state == e.announced {
		return change{}
	}
	c := change{string(e.name), e.announced, state}
	e.announced = state
	return c
}
