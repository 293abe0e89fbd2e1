package redisstore

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/limiters"
)

// batchEntries keeps one run of the script near a millisecond. A call is never
// split between batches, so one may have more.
const batchEntries = 256

type action uint8

const (
	take action = iota
	peek
	// For concurrency a refund reports the places that the node holds, which also renews their lease.
	refund
	// pay takes, as of its Receipt's time, what this node admitted alone.
	pay
)

// entry is a copy of a charge, since its caller may leave before the answer comes.
type entry struct {
	limiters.Charge
	terms  *terms
	action action
	// key is where Redis holds the account. A rule's periods share one. Of so many,
	// this entry is the number-th in its call and the rank-th shortest, both from 1.
	key                   key
	number, rank, periods uint8
	// account is the position in the exchange.
	account int
}

// maxPeriods is the most that a rule has.
const maxPeriods = 8

// periodsOf returns how many of the first charges are one rule's windows, each
// for another period, and the lowest of their IDs. Those of a rule lie side by side,
// and are numbered in the order that its policy lists them, which a reload may change.
func periodsOf(charges []limiters.Charge) (n int, lowest limiters.ID) {
	for n, lowest = 1, charges[0].ID; n < min(len(charges), maxPeriods); n++ {
		c := &charges[n]
		apart := int64(c.ID.Family - lowest.Family)
		if c.ID.Holder != lowest.Holder || apart <= -maxPeriods || apart >= maxPeriods || !addsAPeriod(c, charges[:n]) {
			break
		}
		if apart < 0 {
			lowest = c.ID
		}
	}
	return n, lowest
}

func addsAPeriod(c *limiters.Charge, to []limiters.Charge) bool {
	s := c.Quota.Spec()
	return s.Algorithm.IsWindow() && s.Limit > 0 && !slices.ContainsFunc(to, func(other limiters.Charge) bool {
		o := other.Quota.Spec()
		return o.Algorithm != s.Algorithm || o.Limit == 0 || o.Period == s.Period
	})
}

// appendEntries appends one for each of a call's charges.
func appendEntries(to []entry, cache *termsCache, what action, charges []limiters.Charge) []entry {
	for len(charges) > 0 {
		n, id := periodsOf(charges)
		for i := range n {
			t := cache.of(charges[i].Quota.Spec())
			e := entry{Charge: charges[i], terms: t, action: what, key: key{id, t.holdsPlaces()}, number: uint8(i + 1), rank: 1, periods: uint8(n)}
			if what == take && e.OnlyLooks {
				e.action = peek
			}
			for j := range n {
				e.rank += flag(charges[j].Quota.Spec().Period < e.Quota.Spec().Period)
			}
			to = append(to, e)
		}
		charges = charges[n:]
	}
	return to
}

// call is a range of a batch's entries that are made together or not at all.
type call struct {
	from, to int
	ok       bool
	// left says that the caller's context ended first.
	left bool
}

type outcome uint8

const (
	pending outcome = iota
	answered
	unanswered
	abandoned
)

// batch is the calls that share a round trip, and a deadline: that of the first to wait.
type batch struct {
	entries   []entry
	calls     []call
	heartbeat bool
	// opened is when the batch was queued, and awaited when a caller began to wait for it.
	opened, awaited time.Duration

	outcome outcome
	// done is nil until a caller waits, and is closed when the outcome is set.
	done  chan struct{}
	timer *time.Timer
	// users counts the sender, the timer and the callers. The last to finish recycles the batch.
	users atomic.Int32
}

func (b *batch) add(cache *termsCache, what action, charges []limiters.Charge) (number int) {
	from := len(b.entries)
	b.entries = appendEntries(b.entries, cache, what, charges)
	b.calls = append(b.calls, call{from: from, to: len(b.entries)})
	return len(b.calls) - 1
}

func (b *batch) copyOut(number int, charges []limiters.Charge) (ok bool) {
	c := &b.calls[number]
	for i := range charges {
		charges[i] = b.entries[c.from+i].Charge
	}
	return c.ok
}

// conclude releases the callers, unless that has been done.
func (b *batch) conclude(o outcome) {
	if b.outcome != pending {
		return
	}
	if b.outcome = o; b.done != nil {
		close(b.done)
		if b.timer.Stop() {
			b.users.Add(-1)
		}
	}
}
