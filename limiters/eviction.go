package limiters

import (
	"math"
	"slices"
	"time"
)

// A rank says how much an account has spent of its quota, in steps of a quarter
// of a doubling.
type rank uint8

const (
	unused rank = 0
	// indebted is an account that has spent nothing but its debt, or whose quota is retired.
	indebted rank = 1
	// pinned is an account that may not be dropped.
	pinned rank = math.MaxUint8
)

// restPerKey keeps futile searches to a few percent of a core.
const restPerKey = 400 * time.Nanosecond

func (a *account) rank(now instant) rank {
	a.catchUp()
	q := a.terms.quota
	left := a.decide(now, 0).Remaining
	switch size := q.size(); {
	case left >= size && a.owes(now) == 0:
		return unused
	case q.spec.Algorithm == ConcurrencyAlgorithm || !a.isKey():
		return pinned
	case q.retired.Load():
		return indebted
	case left == 0:
		return pinned
	case left >= size:
		return indebted
	default:
		const quarters = 21 // keeps a float32's exponent and two more bits
		share := float32(size-left) / float32(size)
		return pinned - 1 - rank(math.Float32bits(1)>>quarters-math.Float32bits(share)>>quarters)
	}
}

// Retire says that no more calls will be charged to q. Its keys are then the
// first to make room, even those at their limit, unless they have calls in flight.
func (q *Quota) Retire() { q.retired.Store(true) }

// spared has the ids of a call's own accounts, in order. If one made room for
// another, the caller would start afresh each time.
type spared []uint64

func spare(charges []Charge, room []uint64) spared {
	for i := range charges {
		room = append(room, charges[i].Receipt.Token)
	}
	slices.Sort(room)
	return room
}

func (s spared) has(a *account) bool {
	_, found := slices.BinarySearch(s, a.id)
	return found
}

// placesFor returns how many of a call's new keys can be held. It drops other keys
// to that end or, unless commit is set, only counts those that it could.
func (t *Table) placesFor(now instant, charges []Charge, keys int64, commit bool) int64 {
	var room [16]uint64
	own := spare(charges, room[:0])
	free := func() int64 { return t.maxKeys - t.held.Load() }
	if commit {
		for {
			if places := free(); places >= keys || !t.evict(now, own) {
				return places
			}
		}
	}
	places := free()
	if places < keys {
		now = min(now, t.clock.now())
		t.search(now, t.nextEvicted.Load(), func(s *shard) bool {
			places += t.droppable(s, now, keys-places, own)
			return places >= keys
		})
	}
	return places
}

// overflow sends every charge that needs a place to its quota's overflow account.
// If some took the last places, two newcomers would drop each other's in turn.
func (t *Table) overflow(charges []Charge, commit bool) {
	sums := map[uint64]int{}
	for i := range charges {
		c := &charges[i]
		if c.needsKey() {
			c.Receipt.Token, c.Overflowed, c.heir = t.overflowID(c.ID), true, nil
			if commit {
				t.overflowed.Add(1)
			}
		}
		if c.Overflowed {
			c.beside = sums[c.Receipt.Token]
			sums[c.Receipt.Token] += c.Cost
		}
	}
}

func (t *Table) overflowID(id ID) uint64 { return t.accountID(ID{Family: ^id.Family}) }

// evict takes the shards in turn. If chance chose, one would now and then run out
// of lightly used keys and lose its heavy ones.
func (t *Table) evict(now instant, own spared) bool {
	return t.search(now, t.nextEvicted.Add(1), func(s *shard) bool { return t.evictFrom(s, now, own) })
}

// search tries the shards that may have keys to drop, until one is enough.
func (t *Table) search(now instant, first uint32, enough func(*shard) bool) bool {
	if instant(t.pinnedUntil.Load()) > now {
		return false
	}
	earliest := endOfTime
	for i := range t.shards {
		s := &t.shards[(int(first)+i)&(len(t.shards)-1)]
		if instant(s.pinnedUntil.Load()) <= now && enough(s) {
			return true
		}
		earliest = min(earliest, instant(s.pinnedUntil.Load()))
	}
	t.pinnedUntil.Store(int64(earliest))
	return false
}

// droppable counts the keys that s could drop, up to most.
func (t *Table) droppable(s *shard, now instant, most int64, own spared) (found int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	allPinned := true
	for i := 0; i < len(s.slots) && found < most; i++ {
		if a := &s.slots[i]; a.isKey() && a.rank(now) != pinned {
			if allPinned = false; !own.has(a) {
				found++
			}
		}
	}
	if allPinned {
		t.pin(s, now)
	}
	return found
}

func (a *account) isKey() bool { return a.id&keyBit != 0 }

// evictFrom drops several keys for each search, which shares out its cost: every
// unused one, or else up to a sixteenth of the shard from the lowest rank.
func (t *Table) evictFrom(s *shard, now instant, own spared) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var census [int(pinned) + 1]int
	allPinned := true
	for i := range s.slots {
		if a := &s.slots[i]; a.isKey() {
			r := a.rank(now)
			if allPinned = allPinned && r == pinned; !own.has(a) {
				census[r]++
			}
		}
	}
	// A rank with few keys takes the next ones along, lest each newcomer cost a search.
	highest, found, fromHighest := unused, 0, s.used/16+1
	for r, fewest := unused, s.used/256+1; r < pinned && found < fewest; r++ {
		if census[r] == 0 {
			continue
		}
		if found > 0 {
			fromHighest = fewest - found
		}
		highest, found = r, found+census[r]
	}
	if allPinned {
		t.pin(s, now)
	}
	if found == 0 {
		return false
	}
	// They go evenly from all over the shard. Emptying one end would crowd the other.
	share := 0
	t.drop(s, func(a *account) bool {
		r := a.rank(now)
		if r > highest || own.has(a) {
			return false
		}
		if r == highest && r != unused {
			if share += fromHighest; share < census[r] {
				return false
			}
			share -= census[r]
		}
		if r != unused {
			t.evicted.Add(1)
		}
		return true
	})
	return true
}

func (t *Table) drop(s *shard, accepts func(*account) bool) {
	var keys int64
	s.removeIf(func(a *account) bool {
		dropped := accepts(a)
		if dropped {
			keys += int64(a.id & keyBit)
		}
		return dropped
	})
	t.held.Add(-keys)
}

// pin notes that s has no key that can be dropped.
func (t *Table) pin(s *shard, now instant) {
	s.pinnedUntil.Store(int64(now.add(time.Duration(t.held.Load()) * restPerKey)))
}

// unpin notes that s may have a key that can be dropped.
func (t *Table) unpin(s *shard) {
	if s.pinnedUntil.Load() != 0 {
		s.pinnedUntil.Store(0)
		t.pinnedUntil.Store(0)
	}
}

// Sweep forgets the keys whose quota is all back, and frees their memory. It
// looks at the next of so many parts of the table, so Sweep(1) looks at all of it.
func (t *Table) Sweep(parts int) { t.SweepAt(time.Now(), parts) }

// SweepAt is Sweep at the given time.
func (t *Table) SweepAt(at time.Time, parts int) {
	now := t.clock.at(at)
	parts = max(parts, 1)
	for i := int(t.nextSwept.Add(1)) % parts; i < len(t.shards); i += parts {
		s := &t.shards[i]
		s.mu.Lock()
		t.drop(s, func(a *account) bool { return a.rank(now) == unused })
		if len(s.slots) > 4*s.used+32 {
			s.resize()
		}
		s.mu.Unlock()
	}
}
