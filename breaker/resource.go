package breaker

import (
	"slices"
	"sync/atomic"
	"time"
)

const (
	// maxKeyBreakers keys can have an open breaker of their own. One more opens the resource for all.
	maxKeyBreakers = 4
	// maxNameBytes bounds the name kept for display. Resources are told apart by hash.
	maxNameBytes = 256
	// A sampled success stands for at most 1/sampleFineness of the successes
	// since the last tick, and for at most maxSampleWeight.
	sampleFineness  = 256
	maxSampleWeight = 256

	cacheLine = 64
)

// resourceState is what is known of one resource. Its row's lock guards every write.
type resourceState struct {
	// Every call reads these without the lock, so they change rarely and keep
	// off the cache lines of the counters.
	deadlines  atomic.Pointer[deadlines] // nil while no breaker is open
	epoch      atomic.Uint32             // rises whenever a breaker closes
	sampleMask atomic.Uint32             // one success in sampleMask+1 is counted
	skipKeys   atomic.Bool               // busy, with no failure since the last tick: keys go unhashed
	_          [cacheLine]byte

	name     []byte
	failures *failuresByKey // made at the first failure
	opened   []*openBreaker // one for all keys, or one for each of a few, or both
	counters
}

// counters is the part of a resourceState that is zeroed when it is reused.
type counters struct {
	resource           uint64
	frequency          int64 // calls counted; the lowest in a full row is evicted
	lastSeen           time.Duration
	successes          window
	successesSinceTick int64
	failedSinceTick    bool
	announced          State

	// Calls admitted before a breaker closed belong to the outage that has
	// ended. These are the first epochs that count, for all and for one key.
	validFrom, keyValidFrom uint32
	closedKey               keyID
}

// deadlines is an immutable copy of when each open breaker turns half-open, so that
// neither a refusal nor a call of an unaffected key needs the lock.
type deadlines struct {
	resource uint64
	byKey    []keyDeadline
}

type keyDeadline struct {
	key       keyID
	openUntil time.Duration
}

// check reports whether an open breaker applies to key, and until when it is open.
func (d *deadlines) check(key keyID) (openUntil time.Duration, applies bool) {
	for _, k := range d.byKey {
		if k.key == noKey || k.key == key {
			openUntil, applies = max(openUntil, k.openUntil), true
		}
	}
	return openUntil, applies
}

// publish shows the open breakers to the calls that take no lock.
func (res *resourceState) publish() {
	if len(res.opened) == 0 {
		res.deadlines.Store(nil)
		return
	}
	d := &deadlines{resource: res.resource}
	for _, b := range res.opened {
		d.byKey = append(d.byKey, keyDeadline{b.key, b.openUntil})
	}
	res.deadlines.Store(d)
}

// reset hands the state to another resource, keeping its memory.
func (res *resourceState) reset(name string, fresh counters) {
	res.counters = fresh
	res.name = append(res.name[:0], name[:min(len(name), maxNameBytes)]...)
	res.opened = nil
	res.publish()
	res.epoch.Store(0)
	res.clearFailures()
	res.countExactly()
}

func (res *resourceState) clearFailures() {
	if res.failures != nil {
		*res.failures = failuresByKey{}
	}
}

// countExactly ends sampling until the resource proves busy again.
func (res *resourceState) countExactly() {
	res.successesSinceTick, res.failedSinceTick = 0, false
	res.sampleMask.Store(0)
	res.skipKeys.Store(false)
}

func (res *resourceState) breakerOf(key keyID) *openBreaker {
	for _, b := range res.opened {
		if b.key == key {
			return b
		}
	}
	return nil
}

// breakerFor returns the open breaker that decides on key's calls, if any. A key's
// own comes first, which keeps that key away from everyone else's probe.
func (res *resourceState) breakerFor(key keyID) *openBreaker {
	if b := res.breakerOf(key); b != nil {
		return b
	}
	return res.breakerOf(noKey)
}

// record counts a success or a failure that stands for weight calls.
func (res *resourceState) record(s *Set, p Permit, outcome Outcome, weight int64, now time.Duration) {
	outdated := p.epoch < res.validFrom || p.key == res.closedKey && p.epoch < res.keyValidFrom
	if outdated || res.breakerFor(p.key) != nil {
		return
	}
	res.frequency += weight
	if outcome == Success {
		res.succeed(s, weight, now)
	} else {
		res.fail(s, p.key, now)
	}
}

func (res *resourceState) succeed(s *Set, weight int64, now time.Duration) {
	res.successes.add(s.settings.step(now), weight)
	res.successesSinceTick += weight
	next := 2 * (res.sampleMask.Load() + 1)
	if next <= maxSampleWeight && res.successesSinceTick >= int64(next)*sampleFineness && s.ticked.Load() {
		res.sampleMask.Store(next - 1)
		res.skipKeys.Store(!res.failedSinceTick && len(res.opened) == 0)
	}
}

func (res *resourceState) fail(s *Set, key keyID, now time.Duration) {
	if !res.failedSinceTick {
		res.failedSinceTick = true
		res.skipKeys.Store(false)
	}
	if key == noKey {
		return // admitted under skipKeys: such failures might all be one key's
	}
	if res.failures == nil {
		res.failures = new(failuresByKey)
	}
	step := s.settings.step(now)
	own := res.failures.add(step, key)
	successes := res.successes.sum(step)
	switch {
	case s.settings.shouldOpen(res.failures.acrossKeys(step), successes):
		res.open(s, noKey)
	case s.settings.shouldOpen(own.sum(step), successes):
		res.failures.drop(step, own)
		if len(res.opened) == maxKeyBreakers {
			res.closeIdle(now)
		}
		if len(res.opened) == maxKeyBreakers {
			key = noKey
		}
		res.open(s, key)
	}
}

func (res *resourceState) open(s *Set, key keyID) {
	if key == noKey {
		res.successes = window{}
		res.clearFailures()
	}
	res.opened = append(res.opened, newOpenBreaker(s, key))
	res.publish()
}

// recordProbe takes the outcome of a probe.
func (res *resourceState) recordProbe(s *Set, p Permit, outcome Outcome, now time.Duration) {
	b := res.breakerFor(p.key)
	switch {
	case b == nil:
	case b.recordProbe(s, p.probe, outcome, now):
		res.close(b)
	case outcome == Failure:
		res.publish()
	}
}

func (res *resourceState) close(b *openBreaker) {
	epoch := res.epoch.Add(1)
	if b.key == noKey {
		res.validFrom = epoch
	} else {
		res.closedKey, res.keyValidFrom = b.key, epoch
	}
	res.opened = slices.DeleteFunc(res.opened, func(other *openBreaker) bool { return other == b })
	res.publish()
}

// closeIdle closes the breakers that have refused nobody since the given time.
func (res *resourceState) closeIdle(since time.Duration) {
	for i := len(res.opened) - 1; i >= 0; i-- {
		if b := res.opened[i]; b.busyUntil() <= since {
			res.close(b)
		}
	}
}

// openUntil is when the resource turns half-open: for all if it is open for
// all, and otherwise for the last of its keys.
func (res *resourceState) openUntil() (until time.Duration) {
	for _, b := range res.opened {
		if b.key == noKey {
			return b.openUntil
		}
		until = max(until, b.openUntil)
	}
	return until
}

func (res *resourceState) state(now time.Duration) State {
	switch {
	case len(res.opened) == 0:
		return Closed
	case now < res.openUntil():
		return Open
	default:
		return HalfOpen
	}
}

// transition is a change of state to tell OnChange of. Its zero value is none.
type transition struct {
	resource string
	from, to State
}

// moveTo returns the transition from the state last announced.
func (res *resourceState) moveTo(state State) transition {
	if state == res.announced {
		return transition{}
	}
	b := transition{string(res.name), res.announced, state}
	res.announced = state
	return b
}
