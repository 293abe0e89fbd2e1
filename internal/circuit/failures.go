package circuit

// keyID is a key's seeded hash.
type keyID uint32

// noKey is the hash of no key.
const noKey keyID = 0

// bit is the key's place in a filter of 64 bits.
func (k keyID) bit() uint64 { return 1 << (k >> 26) }

// failuresByKey counts a resource's failures, in all and for the keys with the most.
type failuresByKey struct {
	all       window
	worstKeys [6]keyFailures
}

type keyFailures struct {
	key      keyID
	failures window
}

// add counts a failure and returns the key's own failures.
func (b *failuresByKey) add(step int64, key keyID) *window {
	s := b.countOf(step, key)
	s.failures.add(step, 1)
	b.all.add(step, 1)
	return &s.failures
}

// countOf finds key's count, or starts one by evicting the key with the fewest failures.
func (b *failuresByKey) countOf(step int64, key keyID) *keyFailures {
	least := &b.worstKeys[0]
	for i := range b.worstKeys {
		s := &b.worstKeys[i]
		if s.key == key {
			return s
		}
		if s.failures.sum(step) < least.failures.sum(step) {
			least = s
		}
	}
	*least = keyFailures{key: key}
	return least
}

// acrossKeys returns the failures that count towards opening for all keys. The worst
// key counts for no more than the second worst, so a lone key counts for nothing.
func (b *failuresByKey) acrossKeys(step int64) int64 {
	var worst, second int64
	for i := range b.worstKeys {
		n := b.worstKeys[i].failures.sum(step)
		worst, second = max(worst, n), max(second, min(worst, n))
	}
	return b.all.sum(step) - worst + second
}

// drop forgets one key's failures, as returned by add.
func (b *failuresByKey) drop(step int64, own *window) {
	b.all.remove(step, own)
	*own = window{}
}
