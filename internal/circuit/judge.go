package circuit

import (
	"slices"
	"time"
)

// maxKeyBreakers keys can have an open breaker of their own.
const maxKeyBreakers = maxStreaks

// manyKeyBreakers is how many keys may be refused before, with no success from
// anyone, the resource itself is to blame.
const manyKeyBreakers = 4

// evidence is what a resource's failures say. By default a success ends the case
// against the resource and against its own key. With an explicit FailureRatio,
// only time does.
type evidence struct {
	// standing is the failures that count against the resource, the first of them at since.
	standing failuresByKey
	since    time.Duration
	// firstOfKey counts those of them whose key had no streak.
	firstOfKey window
	recoveries recoveries

	streaks       streaks
	keyRecoveries recoveries
}

// dismiss forgets the standing failures and returns how many there were.
func (e *evidence) dismiss(step int64) int64 {
	n := e.standing.all.sum(step)
	if n > 0 {
		e.standing, e.firstOfKey = failuresByKey{}, window{}
	}
	return n
}

func (c *Circuit) succeed(key keyID, weight int64, now time.Duration) {
	step := c.config.step(now)
	c.successes.add(step, weight)
	c.lastSuccess, c.hasSucceeded = now, true
	if e := c.evidence; e != nil && !c.config.countsEveryFailure {
		e.recoveries.add(step, e.dismiss(step))
		e.keyRecoveries.add(step, e.streaks.end(key))
	}
}

// countFailure returns the key's standing failures, and its streak.
func (c *Circuit) countFailure(key keyID, now time.Duration) (*window, streak) {
	if c.evidence == nil {
		c.evidence = new(evidence)
	}
	e, step := c.evidence, c.config.step(now)
	if e.standing.all.sum(step) == 0 {
		e.since = now
	}
	var own streak
	if !c.config.countsEveryFailure {
		if own = e.streaks.extend(key, now, c.config.Window); own.length == 1 {
			e.firstOfKey.add(step, 1)
		}
	}
	return e.standing.add(step, key), own
}

// fail counts a failure, and opens a breaker for the calls that would fail too.
func (c *Circuit) fail(key keyID, now time.Duration) {
	c.hashKeysUntil = now + keysMatterFor
	if key == noKey {
		return // admitted under skipKeys: such failures might all be one key's
	}
	ofKey, own := c.countFailure(key, now)
	e, config, step := c.evidence, c.config, c.config.step(now)
	successes, lasted := c.successes.sum(step), now-e.since
	tooMany := func(failures int64) bool {
		return config.shouldOpen(failures, successes) && !e.recoveries.explain(config, failures, successes, lasted, now)
	}
	// A few busy keys that always fail can fill the gap between two successes of the
	// others. It takes a long gap, or many keys, to show that the others would fail too.
	concernsAll := config.countsEveryFailure || c.silence(now) >= config.Window || lasted >= config.outage() ||
		2*e.firstOfKey.sum(step) > e.standing.all.sum(step)
	severalKeysFail := tooMany(e.standing.acrossKeys(step))
	switch {
	case severalKeysFail && concernsAll:
		c.openForAll(now)
	case tooMany(ofKey.sum(step)):
		if len(c.opened) >= manyKeyBreakers {
			c.closeIdle(now)
		}
		if len(c.opened) >= manyKeyBreakers && concernsAll {
			c.openForAll(now)
			return
		}
		c.open(key, ofKey.sum(step), now)
		e.standing.drop(step, ofKey)
	case severalKeysFail && own.length > 1, c.failsAlone(own, successes, now):
		c.open(key, 0, now)
	}
}

// failsAlone reports whether a key's calls keep failing while other keys' succeed.
func (c *Circuit) failsAlone(own streak, successes int64, now time.Duration) bool {
	config, lasted := c.config, now-own.first
	return successes > 0 && own.length >= int64(config.MinRequests) &&
		(lasted >= config.Window/2 || config.shouldOpen(own.length, successes)) &&
		!c.evidence.keyRecoveries.explain(config, own.length, successes, lasted, now)
}

func (c *Circuit) openForAll(now time.Duration) {
	if c.config.countsEveryFailure {
		c.successes = window{}
	}
	c.open(noKey, c.evidence.dismiss(c.config.step(now)), now)
}

// mergeKeyBreakers opens the resource for all in place of many keys that it has opened
// for since the last success. They were the first to meet an outage, and need not each probe.
func (c *Circuit) mergeKeyBreakers(now time.Duration) {
	var merged []*openBreaker
	for _, b := range c.opened {
		if b.key != noKey && now-b.openedAt <= c.silence(now) {
			merged = append(merged, b)
		}
	}
	if len(merged) <= manyKeyBreakers {
		return
	}
	if c.breakerOf(noKey) == nil {
		c.openForAll(now)
	}
	for _, b := range merged {
		c.close(b)
	}
}

// open opens a breaker for key, or for all, unless too many keys have one.
// failures is how many standing failures it takes out of the evidence.
func (c *Circuit) open(key keyID, failures int64, now time.Duration) {
	if key != noKey && len(c.opened) >= maxKeyBreakers {
		return
	}
	b := newOpenBreaker(c.config, key, now)
	if c.successes.sum(c.config.step(now)) > 0 {
		b.interruptedStreak = failures
	}
	if key == noKey {
		for _, own := range c.evidence.streaks {
			b.suspects = append(b.suspects, own.key)
		}
		b.keysAreFew = slices.ContainsFunc(c.evidence.streaks, func(own streak) bool { return own.length > 1 })
	}
	c.opened, c.hasOpened = append(c.opened, b), true
	c.publish()
}

// recover closes a breaker because one of key's calls has succeeded.
func (c *Circuit) recover(b *openBreaker, key keyID, now time.Duration) {
	c.close(b)
	if !c.config.countsEveryFailure {
		c.evidence.recoveries.add(c.config.step(now), b.interruptedStreak)
		c.succeed(key, 0, now) // a new outage is not weighed against it
	}
}
