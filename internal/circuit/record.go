package circuit

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// A sampled success stands for at most 1/sampleFineness of the successes
	// in the window, and for at most maxSampleWeight.
	sampleFineness  = 256
	maxSampleWeight = 4096
	// keysMatterFor is how long after a failure every call's key is hashed.
	keysMatterFor = time.Second
)

// counters is the part of a Circuit that Reset zeroes.
type counters struct {
	calls         int64
	lastSeen      time.Duration
	hashKeysUntil time.Duration
	successes     window
	announced     State
	lastSuccess   time.Duration
	hasSucceeded  bool
	hasOpened     bool

	// Calls admitted before a breaker closed belong to the outage that has
	// ended. These are the first epochs that count, for all and for one key.
	validFrom, keyValidFrom uint32
	closedKey               keyID
}

// deadlines is an immutable copy of when each open breaker turns half-open, so that
// neither a refusal nor a call of an unaffected key needs the lock.
type deadlines struct{ byKey []keyDeadline }

type keyDeadline struct {
	key       keyID
	openUntil time.Duration
}

// check reports whether an open breaker applies to key, and until when it is open.
func (d *deadlines) check(key keyID) (openUntil time.Duration, applies bool) {
	if d == nil {
		return 0, false
	}
	for _, k := range d.byKey {
		if k.key == noKey || k.key == key {
			openUntil, applies = max(openUntil, k.openUntil), true
		}
	}
	return openUntil, applies
}

// publish shows the open breakers to the calls that take no lock.
func (c *Circuit) publish() {
	if len(c.opened) == 0 {
		c.deadlines.Store(nil)
		return
	}
	d := new(deadlines)
	for _, b := range c.opened {
		d.byKey = append(d.byKey, keyDeadline{b.key, b.openUntil})
	}
	c.deadlines.Store(d)
}

// adjustSampling fits the share of successes that are counted to how many there
// are. Where the next success would be news, none is missed.
func (c *Circuit) adjustSampling(now time.Duration) {
	if !c.ticked.Load() || c.config.Clock != nil {
		return
	}
	step := c.config.step(now)
	exact := c.silence(now) >= minPatience
	var failingKeys uint64
	if e := c.evidence; e != nil && !c.config.countsEveryFailure {
		exact = exact || e.standing.all.sum(step) >= exactFrom || c.breakerOf(noKey) != nil
		failingKeys = e.streaks.filter()
	}
	var mask uint32
	if !exact {
		weight := min(c.successes.sum(step)/sampleFineness, maxSampleWeight)
		mask = 1<<bits.Len32(uint32(weight/2)) - 1
	}
	storeIfChanged(&c.sampleMask, mask)
	storeIfChanged(&c.failingKeys, failingKeys)
	storeIfChanged(&c.skipKeys, mask != 0 && now >= c.hashKeysUntil && failingKeys == 0 && len(c.opened) == 0)
}

// storeIfChanged spares the other cores a store that would only take their cache line.
func storeIfChanged[T comparable](to interface {
	Load() T
	Store(T)
}, value T,
) {
	if to.Load() != value {
		to.Store(value)
	}
}

func (c *Circuit) breakerOf(key keyID) *openBreaker {
	for _, b := range c.opened {
		if b.key == key {
			return b
		}
	}
	return nil
}

// breakerFor returns the open breaker that decides on key's calls, if any. A key's
// own comes first, which keeps that key away from everyone else's probe.
func (c *Circuit) breakerFor(key keyID) *openBreaker {
	if b := c.breakerOf(key); b != nil {
		return b
	}
	return c.breakerOf(noKey)
}

// record counts a success or a failure that stands for weight calls.
func (c *Circuit) record(p Permit, outcome Outcome, weight int64, now time.Duration) {
	outdated := p.epoch < c.validFrom || p.key == c.closedKey && p.epoch < c.keyValidFrom
	// Successes that are slower than the failures would otherwise never be counted, as each closes the breaker anew.
	if outdated && (outcome != Success || c.config.countsEveryFailure) {
		return
	}
	switch b := c.breakerFor(p.key); {
	case b == nil && outcome == Success:
		c.succeed(p.key, weight, now)
	case b == nil:
		c.fail(p.key, now)
	case outcome == Success && !c.config.countsEveryFailure:
		// Failures can be quicker than successes: this call was still running when the breaker opened.
		c.recover(b, p.key, now)
	}
	c.calls += weight
	c.adjustSampling(now)
}

// recordProbe takes the outcome of a probe.
func (c *Circuit) recordProbe(p Permit, outcome Outcome, now time.Duration) {
	b := c.breakerFor(p.key)
	switch {
	case b == nil:
	case b.recordProbe(c.config, p.probe, outcome, now):
		c.recover(b, p.key, now)
	case outcome == Failure:
		c.mergeKeyBreakers(now)
		c.publish()
	}
}

func (c *Circuit) close(b *openBreaker) {
	epoch := c.epoch.Add(1)
	if b.key == noKey {
		c.validFrom = epoch
	} else {
		c.closedKey, c.keyValidFrom = b.key, epoch
	}
	c.opened = slices.DeleteFunc(c.opened, func(other *openBreaker) bool { return other == b })
	c.publish()
}

// closeIdle closes the breakers that have refused nobody since the given time.
func (c *Circuit) closeIdle(since time.Duration) {
	for i := len(c.opened) - 1; i >= 0; i-- {
		if b := c.opened[i]; b.busyUntil() <= since {
			c.close(b)
		}
	}
}

// openUntil is when the resource turns half-open: for all if it is open for
// all, and otherwise for the last of its keys.
func (c *Circuit) openUntil() (until time.Duration) {
	for _, b := range c.opened {
		if b.key == noKey {
			return max(b.openUntil, b.suspectsUntil)
		}
		until = max(until, b.openUntil)
	}
	return until
}

func (c *Circuit) state(now time.Duration) State {
	switch {
	case len(c.opened) == 0:
		return Closed
	case now < c.openUntil():
		return Open
	default:
		return HalfOpen
	}
}
