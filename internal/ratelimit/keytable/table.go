// Package keytable holds what millions of keys have spent, in bounded memory.
package keytable

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// MaxKeys is the largest bound that a [Table] accepts.
const MaxKeys = 100_000_000

const (
	// keysPerShard keeps a pause to grow or search one shard near a tenth of a millisecond.
	keysPerShard = 2048
	// maxShards keeps the shards' locks in the processor's cache, however high the bound.
	maxShards = 2048
)

// Table holds an account for each [ID]: what one key hash has spent in one counter. It charges
// a call to several accounts at once, all or nothing.
//
// It holds a bounded number of keys. To make room it drops those that have spent the least,
// but never one that is at its limit, has calls in flight or is the call's own. If all are,
// the new keys of a counter share one overflow account. An account with no key hash is not
// counted as a key, and is never evicted.
type Table struct {
	clock            ratelimit.Clock
	shards           []shard
	salt, multiplier uint64
	maxKeys          int64
	loadedLimits     map[ratelimit.Spec]*Limit

	_    [64]byte
	held atomic.Int64
	// evictionPausedUntil is the earliest of the shards'.
	evictionPausedUntil    atomic.Int64
	evicted, overflowed    atomic.Uint64
	nextSwept, nextEvicted atomic.Uint32
}

// Stats describes a [Table].
type Stats struct {
	Held  int `json:"held"`
	Limit int `json:"limit"`
	// Evicted counts the keys that were dropped with something spent.
	Evicted uint64 `json:"evicted"`
	// Overflowed counts the charges that went to an overflow account.
	Overflowed uint64 `json:"overflowed"`
}

// New returns a Table that holds at most maxKeys keys. It takes memory
// only as they come.
func New(maxKeys int) (*Table, error) {
	if maxKeys < 1 || maxKeys > MaxKeys {
		return nil, fmt.Errorf("%w: maxKeys is %d; use 1 to %d", ratelimit.ErrInvalidSetting, maxKeys, MaxKeys)
	}
	return &Table{
		clock:        ratelimit.NewClock(),
		shards:       make([]shard, 1<<max(bits.Len(uint(min(maxKeys/keysPerShard, maxShards)))-1, 0)),
		salt:         rand.Uint64(),
		multiplier:   rand.Uint64() | 1<<63 | 1,
		maxKeys:      int64(maxKeys),
		loadedLimits: map[ratelimit.Spec]*Limit{},
	}, nil
}

// Stats returns the keys held and the totals so far.
func (t *Table) Stats() Stats {
	return Stats{Held: int(t.held.Load()), Limit: int(t.maxKeys), Evicted: t.evicted.Load(), Overflowed: t.overflowed.Load()}
}

// keyBit is set in the id of an account that counts as a key.
const keyBit = 1

// accountID is salted, so that nobody can choose keys that crowd one cell.
func (t *Table) accountID(id ID) uint64 {
	hi, lo := bits.Mul64(id.Counter*t.multiplier^id.KeyHash[0]^t.salt, t.multiplier)
	if id.KeyHash == [2]uint64{} {
		return (hi ^ lo) &^ keyBit
	}
	return hi ^ lo | keyBit
}

func (t *Table) shardIndex(id uint64) int { return int(id>>1) & (len(t.shards) - 1) }

func (t *Table) shardOf(c *Charge) *shard { return &t.shards[t.shardIndex(c.Receipt.Token)] }

// Take makes all the charges, or none if an [Enforced] one has no room. It sets
// the results in each.
func (t *Table) Take(charges []Charge) bool { return t.take(t.clock.Now(), charges, true) }

// TakeAt is Take at the given time.
func (t *Table) TakeAt(now time.Time, charges []Charge) bool {
	return t.take(t.clock.At(now), charges, true)
}

// PeekAt answers as TakeAt would and changes nothing, so now may be in the future.
// Whether there is room for a new key is then judged as of the present.
func (t *Table) PeekAt(now time.Time, charges []Charge) bool {
	return t.take(t.clock.At(now), charges, false)
}

// take decides a call, and makes its charges if commit is set. If the table has no room for
// the call's new keys, it makes some or moves them to overflow accounts, and tries again.
func (t *Table) take(now ratelimit.Instant, charges []Charge, commit bool) bool {
	for i := range charges {
		c := &charges[i]
		c.Made, c.Overflowed, c.earlierCost, c.inherited = false, false, 0, nil
		c.Receipt = Receipt{At: int64(now), Token: t.accountID(c.ID)}
	}
	for i := range charges {
		if c := &charges[i]; c.Origin != nil {
			t.inherit(now, c, charges, commit)
		}
	}
	var room [16]int
	for {
		locked := t.lock(charges, room[:0])
		ok, newKeys := t.decideLocked(now, charges, commit)
		made := ok && commit && t.reserve(newKeys)
		if made {
			t.chargeLocked(now, charges)
		}
		for _, i := range locked {
			t.shards[i].mu.Unlock()
		}
		if made || !ok || newKeys == 0 {
			return ok
		}
		if t.makeRoom(now, charges, newKeys, commit) < newKeys {
			t.overflow(charges, commit)
		} else if !commit {
			return true
		}
	}
}

// lock takes the charges' shards in one order, so that two calls cannot deadlock.
func (t *Table) lock(charges []Charge, shards []int) []int {
	for i := range charges {
		shards = append(shards, t.shardIndex(charges[i].Receipt.Token))
	}
	if len(shards) > 1 {
		slices.Sort(shards)
		shards = slices.Compact(shards)
	}
	for _, i := range shards {
		t.shards[i].mu.Lock()
	}
	return shards
}

func (t *Table) decideLocked(now ratelimit.Instant, charges []Charge, commit bool) (ok bool, newKeys int64) {
	ok = true
	for i := range charges {
		c := &charges[i]
		s, l := t.shardOf(c), c.Limit.latest()
		var trial account
		a := &trial
		if c.cell = s.find(c.Receipt.Token); c.cell < 0 && c.inherited != nil {
			trial = *c.inherited
		} else if c.cell < 0 || l.size() == 0 {
			// A limit that blocks never refills, so an account must not come under it.
			trial.open(l)
		} else if a = &s.cells[c.cell]; !commit {
			if s.scratch == nil {
				s.scratch = new(detail)
			}
			trial = a.copyInto(s.scratch)
			a = &trial
		}
		c.Result = a.answer(l, now, c)
		ok = ok && (c.Result.OK || c.Role != Enforced)
		if !commit || !c.Result.OK {
			c.Reset = a.untilUnused(now)
		}
		if c.needsKey() {
			newKeys++
		}
	}
	return ok, newKeys
}

// answer brings a under l, and says what c would get. It charges nothing.
func (a *account) answer(l *Limit, now ratelimit.Instant, c *Charge) ratelimit.Result {
	if c.earlierCost > 0 {
		together := *c
		together.Cost, together.earlierCost = c.Cost+c.earlierCost, 0
		return a.answer(l, now, &together)
	}
	if c.Cost >= 0 {
		if refusal, entered := a.enter(l, now, c.Need()); !entered {
			return refusal
		}
	}
	return a.answerAsIs(now, c)
}

// answerAsIs answers under the limit that a already has.
func (a *account) answerAsIs(now ratelimit.Instant, c *Charge) ratelimit.Result {
	switch {
	case c.Cost < 0:
		return ratelimit.RefusedForGood(ratelimit.NegativeCost, 0)
	case c.Role == Counted:
		return ratelimit.Result{OK: a.detail.limit.size() > 0, Remaining: a.decide(now, 0).Remaining}
	case c.Ahead > 0 && c.Cost > 0:
		return a.behind(now, c.Ahead, c.Need())
	}
	result := a.decide(now, c.Need())
	if c.Margin > 0 && result.OK {
		result.Remaining = max(result.Remaining-c.Margin, 0)
	}
	return result
}

func (c *Charge) shouldBeMade() bool { return c.Result.OK && c.Cost > 0 && !c.DryRun }

func (c *Charge) needsKey() bool {
	return c.cell < 0 && c.Receipt.Token&keyBit != 0 && c.shouldBeMade()
}

// reserve counts so many new keys as held, if they fit.
func (t *Table) reserve(keys int64) bool {
	for keys > 0 {
		held := t.held.Load()
		if held+keys > t.maxKeys {
			return false
		}
		if t.held.CompareAndSwap(held, held+keys) {
			break
		}
	}
	return true
}

func (t *Table) chargeLocked(now ratelimit.Instant, charges []Charge) {
	moved := false
	for i := range charges {
		c := &charges[i]
		if !c.shouldBeMade() {
			continue
		}
		s := t.shardOf(c)
		if moved {
			c.cell = s.find(c.Receipt.Token)
		}
		var a *account
		if c.cell >= 0 {
			a = &s.cells[c.cell]
		} else {
			a, moved = s.add(c.Receipt.Token, c.Limit.latest()), true
			a.decide(now, 0)
			if c.Result.Remaining > 0 {
				t.resumeEviction(s)
			}
		}
		a.charge(c.Cost)
		s.changed.add(a.id)
		c.Made, c.Reset = true, a.untilUnused(now)
	}
}

// Refund gives back the charges that are Made, and clears that mark. For
// concurrency this is how a call ends.
func (t *Table) Refund(charges []Charge) {
	for i := range charges {
		c := &charges[i]
		if !c.Made {
			continue
		}
		c.Made = false
		t.visit(c.Receipt.Token, func(a *account) {
			a.refund(ratelimit.Instant(c.Receipt.At), c.Cost)
			t.resumeEviction(t.shardOf(c))
		})
	}
}

// Release is Refund for a caller that has not kept its charge. Under any limit
// but concurrency, the cost must have been taken just now.
func (t *Table) Release(l *Limit, id ID, cost int) {
	receipt := Receipt{At: int64(t.clock.Now()), Token: t.accountID(id)}
	// Slots that the key does not hold itself came from the overflow account.
	if l.spec.Algorithm == ratelimit.ConcurrencyAlgorithm {
		t.visit(receipt.Token, func(a *account) {
			own := min(max(cost, 0), a.count())
			a.refund(0, own)
			t.resumeEviction(&t.shards[t.shardIndex(a.id)])
			cost -= own
		})
		receipt.Token = t.overflowID(id)
	}
	t.Refund([]Charge{{Cost: cost, Made: cost > 0, Receipt: receipt}})
}

// visit reports whether there is such an account, and shows it to f unless that is nil.
func (t *Table) visit(id uint64, f func(*account)) bool {
	s := &t.shards[t.shardIndex(id)]
	s.mu.Lock()
	defer s.mu.Unlock()
	cell := s.find(id)
	if cell >= 0 && f != nil {
		f(&s.cells[cell])
		s.changed.add(id)
	}
	return cell >= 0
}

// update shows an account to change, and opens it under l if need be. It does
// nothing if the table is full of keys that it may not drop.
func (t *Table) update(now ratelimit.Instant, id uint64, l *Limit, own accountIDs, change func(a *account, isNew bool)) {
	s := &t.shards[t.shardIndex(id)]
	for done := false; !done; done = done || !t.evict(now, own) {
		s.mu.Lock()
		if cell := s.find(id); cell >= 0 {
			change(&s.cells[cell], false)
			done = true
		} else if done = t.reserve(int64(id & keyBit)); done {
			change(s.add(id, l), true)
		}
		s.changed.add(id)
		s.mu.Unlock()
	}
}
