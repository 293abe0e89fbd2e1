package breaker

// keyID is a key's seeded hash.
type keyID uint32

// noKey is the hash of no key.
const noKey keyID = 0

// blame counts a resource's failures, in all and for the keys with the most.
type blame struct {
	all      window
	suspects [6]suspect
}

type suspect struct {
	key      keyID
	failures window
}

// add counts a failure and returns the key's own failures.
func (b *blame) add(step int64, key keyID) *window {
	s := b.suspectFor(step, key)
	s.failures.add(step, 1)
	b.all.add(step, 1)
	return &s.failures
}

// suspectFor finds key's place, or gives it that of the key with the fewest failures.
func (b *blame) suspectFor(step int64, key keyID) *suspect {
	least := &b.suspects[0]
	for i := range b.suspects {
		s := &b.suspects[i]
		if s.key == key {
			return s
		}
		if s.failures.sum(step) < least.failures.sum(step) {
			least = s
		}
	}
	*least = suspect{key: key}
	return least
}

// shared returns the failures that speak for everyone: the worst key counts
// for no more than the second worst, so a lone key counts for nothing.
func (b *blame) shared(step int64) int64 {
	var worst, second int64
	for i := range b.suspects {
		n := b.suspects[i].failures.sum(step)
		worst, second = max(worst, n), max(second, min(worst, n))
	}
	return b.all.sum(step) - worst + second
}

// drop forgets one key's failures, as returned by add.
func (b *blame) drop(step int64, own *window) {
	b.all.remove(step, own)
	*own = window{}
}
