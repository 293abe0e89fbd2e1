package circuit

import (
	"cmp"
	"slices"
	"time"
)

// openBreaker is a breaker from the moment it opens until it closes. Times are
// offsets from the Config's start.
type openBreaker struct {
	key       keyID // the key that is refused, or noKey for all
	openedAt  time.Duration
	openUntil time.Duration

	probe probe
	// retryProbe is reserved for the last key whose probe did not succeed, so that
	// one bad key neither takes the others' turn nor reopens the breaker for them.
	retryProbe probe

	// suspects are the keys that were failing when the breaker opened for all. They may be
	// the whole cause, so in the first round of probes their failure makes only them wait.
	suspects      []keyID
	suspectsUntil time.Duration
	// keysAreFew says that some of them failed twice. Then others like them are few
	// too, and each becomes a suspect when its probe fails.
	keysAreFew bool

	// interruptedStreak is the failures that opened the breaker, if successes came just before.
	interruptedStreak int64

	// Probes numbered from firstProbe to lastExpired may still report a
	// success, or a resource slower than ProbeTimeout could never recover.
	firstProbe, lastExpired uint64
}

// probe is the right to one trial call at a time.
type probe struct {
	id    uint64 // 0 when no call is running
	key   keyID
	until time.Duration // when the next call may start
}

func newOpenBreaker(config *Config, key keyID, now time.Duration) *openBreaker {
	b := &openBreaker{key: key, openedAt: now}
	b.open(config, now)
	return b
}

func (b *openBreaker) open(config *Config, now time.Duration) {
	b.openUntil = now + config.OpenFor
	b.firstProbe = config.probes.Load() + 1
}

// reopen follows the failure of key's probe.
func (b *openBreaker) reopen(config *Config, key keyID, now time.Duration) {
	if b.suspectsUntil == 0 || now < b.suspectsUntil {
		if b.keysAreFew && len(b.suspects) < maxStreaks && !slices.Contains(b.suspects, key) {
			b.suspects = append(b.suspects, key)
		}
		if slices.Contains(b.suspects, key) {
			b.suspectsUntil = cmp.Or(b.suspectsUntil, now+config.OpenFor)
			return
		}
	}
	b.suspects = nil
	b.open(config, now)
}

func (b *openBreaker) endProbe() {
	if b.key == noKey && b.retryProbe.key != b.probe.key {
		b.retryProbe = probe{key: b.probe.key}
	}
	b.probe = probe{}
}

func (b *openBreaker) expireProbe(now time.Duration) {
	if b.probe.id != 0 && now >= b.probe.until {
		b.lastExpired = max(b.lastExpired, b.probe.id)
		b.endProbe()
	}
}

// admit returns the number of a new probe, or else how long to wait.
func (b *openBreaker) admit(config *Config, key keyID, now time.Duration) (id uint64, wait time.Duration) {
	b.expireProbe(now)
	if wait := b.nextTurn(key) - now; wait > 0 {
		return 0, wait
	}
	taken := &b.probe
	if key == b.retryProbe.key {
		taken = &b.retryProbe
		b.lastExpired = max(b.lastExpired, taken.id)
	}
	*taken = probe{id: config.probes.Add(1), key: key, until: now + config.ProbeTimeout}
	return taken.id, 0
}

// nextTurn is when key may probe, unless a running probe reports first.
func (b *openBreaker) nextTurn(key keyID) time.Duration {
	if slices.Contains(b.suspects, key) {
		return max(b.suspectsUntil, b.probeFreeAt(key))
	}
	return b.probeFreeAt(key)
}

func (b *openBreaker) probeFreeAt(key keyID) time.Duration {
	switch {
	case key != b.retryProbe.key:
		return max(b.openUntil, b.probe.until)
	case b.probe.id != 0: // if that probe expires, its key takes over retryProbe
		return min(b.retryProbe.until, b.probe.until)
	default:
		return max(b.openUntil, b.retryProbe.until)
	}
}

// recordProbe takes a probe's outcome and reports whether the breaker has closed.
func (b *openBreaker) recordProbe(config *Config, id uint64, outcome Outcome, now time.Duration) (closed bool) {
	switch id {
	case b.probe.id:
		key := b.probe.key
		if b.endProbe(); outcome == Failure {
			b.reopen(config, key, now)
		}
		return outcome == Success
	case b.retryProbe.id:
		b.retryProbe.id, b.retryProbe.until = 0, now
		if outcome == Failure {
			b.retryProbe.until += config.OpenFor
		}
		return outcome == Success
	default:
		return outcome == Success && b.firstProbe <= id && id <= b.lastExpired
	}
}

// busyUntil is when the breaker stops refusing anyone.
func (b *openBreaker) busyUntil() time.Duration {
	return max(b.openUntil, b.suspectsUntil, b.probe.until, b.retryProbe.until)
}
