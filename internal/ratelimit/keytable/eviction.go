package keytable

import (
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// An evictionScore orders accounts for eviction, lowest first. Between the constants below it
// is the share of the quota that is spent, on a log scale with four steps to a doubling.
type evictionScore uint8

const (
	unused evictionScore = 0
	// negligible is an account that has only a carry-over, or whose limit is retired.
	negligible evictionScore = 1
	// unevictable is an account that may not be dropped.
	unevictable evictionScore = math.MaxUint8
)

// pausePerKey keeps searches that find nothing to a few percent of a core.
const pausePerKey = 400 * time.Nanosecond

func (a *account) evictionScore(now ratelimit.Instant) evictionScore {
	a.catchUp()
	l := a.detail.limit
	left := a.decide(now, 0).Remaining
	switch size := l.size(); {
	case left >= size && a.carried(now) == 0:
		return unused
	case l.spec.Algorithm == ratelimit.ConcurrencyAlgorithm || !a.isKey():
		return unevictable
	case l.retired.Load():
		return negligible
	case left == 0:
		return unevictable
	case left >= size:
		return negligible
	default:
		const quarters = 21 // keeps a float32's exponent and two more bits
		share := float32(size-left) / float32(size)
		return unevictable - 1 - evictionScore(math.Float32bits(1)>>quarters-math.Float32bits(share)>>quarters)
	}
}

// Retire says that no more calls will be charged to l. Its keys are then the
// first to make room, even those at their limit, unless they have calls in flight.
func (l *Limit) Retire() { l.retired.Store(true) }

// accountIDs is the sorted ids of a call's own accounts, which it must not evict. If one made
// room for another, the caller would start afresh each time.
type accountIDs []uint64

func accountIDsOf(charges []Charge, room []uint64) accountIDs {
	for i := range charges {
		room = append(room, charges[i].Receipt.Token)
	}
	slices.Sort(room)
	return room
}

func (s accountIDs) has(a *account) bool {
	_, found := slices.BinarySearch(s, a.id)
	return found
}

// makeRoom returns how many of a call's new keys can be held. It drops other keys
// to that end or, unless commit is set, only counts those that it could.
func (t *Table) makeRoom(now ratelimit.Instant, charges []Charge, keys int64, commit bool) int64 {
	var ids [16]uint64
	own := accountIDsOf(charges, ids[:0])
	free := func() int64 { return t.maxKeys - t.held.Load() }
	if commit {
		for {
			if room := free(); room >= keys || !t.evict(now, own) {
				return room
			}
		}
	}
	room := free()
	if room < keys {
		now = min(now, t.clock.Now())
		t.search(now, t.nextEvicted.Load(), func(s *shard) bool {
			room += t.countEvictable(s, now, keys-room, own)
			return room >= keys
		})
	}
	return room
}

// overflow sends all of a call's new keys to their counters' overflow accounts. If some took
// the last of the room, two new callers would evict each other in turn.
func (t *Table) overflow(charges []Charge, commit bool) {
	sums := map[uint64]int{}
	for i := range charges {
		c := &charges[i]
		if c.needsKey() {
			c.Receipt.Token, c.Overflowed, c.inherited = t.overflowID(c.ID), true, nil
			if commit {
				t.overflowed.Add(1)
			}
		}
		if c.Overflowed {
			c.earlierCost = sums[c.Receipt.Token]
			sums[c.Receipt.Token] += c.Cost
		}
	}
}

func (t *Table) overflowID(id ID) uint64 { return t.accountID(ID{Counter: ^id.Counter}) }

// evict takes the shards in turn. If chance chose, one would now and then run out
// of lightly used keys and lose its heavy ones.
func (t *Table) evict(now ratelimit.Instant, own accountIDs) bool {
	return t.search(now, t.nextEvicted.Add(1), func(s *shard) bool { return t.evictFrom(s, now, own) })
}

// search tries the shards that may have keys to drop, until one is enough.
func (t *Table) search(now ratelimit.Instant, first uint32, enough func(*shard) bool) bool {
	if ratelimit.Instant(t.evictionPausedUntil.Load()) > now {
		return false
	}
	earliest := ratelimit.EndOfTime
	for i := range t.shards {
		s := &t.shards[(int(first)+i)&(len(t.shards)-1)]
		if ratelimit.Instant(s.evictionPausedUntil.Load()) <= now && enough(s) {
			return true
		}
		earliest = min(earliest, ratelimit.Instant(s.evictionPausedUntil.Load()))
	}
	t.evictionPausedUntil.Store(int64(earliest))
	return false
}

// countEvictable counts the keys that s could drop, up to most.
func (t *Table) countEvictable(s *shard, now ratelimit.Instant, most int64, own accountIDs) (found int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	noneEvictable := true
	for i := 0; i < len(s.cells) && found < most; i++ {
		if a := &s.cells[i]; a.isKey() && a.evictionScore(now) != unevictable {
			if noneEvictable = false; !own.has(a) {
				found++
			}
		}
	}
	if noneEvictable {
		t.pauseEviction(s, now)
	}
	return found
}

func (a *account) isKey() bool { return a.id&keyBit != 0 }

// evictFrom drops several keys for each search, which shares out its cost: every
// unused one, or else up to a sixteenth of the shard from the lowest score.
func (t *Table) evictFrom(s *shard, now ratelimit.Instant, own accountIDs) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var keysByScore [int(unevictable) + 1]int
	noneEvictable := true
	for i := range s.cells {
		if a := &s.cells[i]; a.isKey() {
			r := a.evictionScore(now)
			if noneEvictable = noneEvictable && r == unevictable; !own.has(a) {
				keysByScore[r]++
			}
		}
	}
	// A score with few keys takes the next ones along, or each new key would cost a search.
	highest, found, fromHighest := unused, 0, s.used/16+1
	for r, fewest := unused, s.used/256+1; r < unevictable && found < fewest; r++ {
		if keysByScore[r] == 0 {
			continue
		}
		if found > 0 {
			fromHighest = fewest - found
		}
		highest, found = r, found+keysByScore[r]
	}
	if noneEvictable {
		t.pauseEviction(s, now)
	}
	if found == 0 {
		return false
	}
	// They go evenly from all over the shard. Emptying one end would crowd the other.
	share := 0
	t.drop(s, func(a *account) bool {
		r := a.evictionScore(now)
		if r > highest || own.has(a) {
			return false
		}
		if r == highest && r != unused {
			if share += fromHighest; share < keysByScore[r] {
				return false
			}
			share -= keysByScore[r]
		}
		if r != unused {
			t.evicted.Add(1)
		}
		return true
	})
	return true
}

// drop removes the accounts that accepts picks. It may ask twice about one that it keeps.
func (t *Table) drop(s *shard, accepts func(*account) bool) {
	var keys int64
	for i := range s.cells {
		// A removal may move another account into this cell.
		for a := &s.cells[i]; a.detail != nil && accepts(a); s.remove(i) {
			keys += int64(a.id & keyBit)
		}
	}
	t.held.Add(-keys)
}

// pauseEviction stops searching s for a while, since it has no key that can be dropped.
func (t *Table) pauseEviction(s *shard, now ratelimit.Instant) {
	s.evictionPausedUntil.Store(int64(now.Add(time.Duration(t.held.Load()) * pausePerKey)))
}

// resumeEviction notes that s may have a key that can be dropped.
func (t *Table) resumeEviction(s *shard) {
	if s.evictionPausedUntil.Load() != 0 {
		s.evictionPausedUntil.Store(0)
		t.evictionPausedUntil.Store(0)
	}
}

// Sweep forgets the keys whose quota is all back, and frees their memory. It
// looks at the next of so many parts of the table, so Sweep(1) looks at all of it.
func (t *Table) Sweep(parts int) { t.SweepAt(time.Now(), parts) }

// SweepAt is Sweep at the given time.
func (t *Table) SweepAt(at time.Time, parts int) {
	now := t.clock.At(at)
	parts = max(parts, 1)
	for i := int(t.nextSwept.Add(1)) % parts; i < len(t.shards); i += parts {
		s := &t.shards[i]
		s.mu.Lock()
		t.drop(s, func(a *account) bool { return a.evictionScore(now) == unused })
		if len(s.cells) > 4*s.used+32 {
			s.resize(s.used)
		}
		s.mu.Unlock()
	}
}
