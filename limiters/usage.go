package limiters

import "time"

// Usage is what one key has spent of a [Quota], as a [Store] reads it from its server.
type Usage struct {
	// At is when it was counted or, for a fixed window, when that began.
	At time.Time
	// Counts[0] is the cost spent or in flight. A sliding window has a count
	// for each sub-window, from the one that is sliding out to the current one.
	Counts [QuotaSubWindows + 1]int
	// A bucket has also spent Part/Parts of one more token.
	Part, Parts int
}

// Answer sets c's Result and Reset as [Table.PeekAt] would for a key that has
// spent u of q. It ignores c's own Quota.
func (q *Quota) Answer(now time.Time, u *Usage, c *Charge) {
	a, at := account{terms: &terms{quota: q}}, instant(now.UnixNano())
	a.restore(u)
	c.Result = a.answerAsIs(at, c)
	c.Reset = a.untilUnused(at)
}

// RestoreAt sets what a key has spent of q. It does nothing if the key is new
// and the table is full of keys that it may not drop.
func (t *Table) RestoreAt(now time.Time, id ID, q *Quota, u *Usage) {
	key := t.accountID(id)
	for i := t.shardIndex(key); !t.restoreIn(&t.shards[i], key, q, u); {
		if !t.evict(t.clock.at(now), i) {
			return
		}
	}
}

func (t *Table) restoreIn(s *shard, key uint64, q *Quota, u *Usage) (hadRoom bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var a *account
	if slot := s.find(key); slot >= 0 {
		if a = &s.slots[slot]; a.terms.quota != q {
			a.open(q, nil)
		}
	} else if t.reserve(int64(key & keyBit)) {
		a = s.add(key, q)
	} else {
		return false
	}
	a.restore(u)
	return true
}

func (a *account) restore(u *Usage) {
	at := instant(u.At.UnixNano())
	switch q := a.terms.quota; {
	case q.spec.Algorithm.IsBucket():
		r := q.rate()
		part := mul(uint64(u.Part), r.perToken).divUp(uint64(max(u.Parts, 1)))
		a.level = level{r.grains(u.Counts[0]).add(wide(uint64(part))), at}
	case q.spec.Algorithm == SlidingWindowAlgorithm:
		a.terms.counts, a.terms.position = u.Counts, slidingPosition{at: at, index: q.sliding.indexOf(at)}
		for _, n := range u.Counts[1:] {
			a.terms.position.inside += n
		}
	default:
		a.level = level{wide(uint64(u.Counts[0])), at}
	}
}
