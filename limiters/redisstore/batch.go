package redisstore

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// batchEntries keeps one run of the script near a millisecond. A call is never
// split between batches, so one may have more.
const batchEntries = 256

type action uint8

const (
	take action = iota
	peek
	// For concurrency a refund reports the slots that the node holds, which also renews their
	// lease.
	refund
	// replay charges, as of its Receipt's time, what the local fallback admitted.
	replay
	// adjust is a replay of a cost that is spent now, and whose answer the node takes note of.
	adjust
)

// entry is a copy of a charge, since its caller may leave before the answer comes.
type entry struct {
	keytable.Charge
	stored *storedLimit
	action action
	// key is where Redis holds the account. A rule's periods share one.
	key key
	// Of the rule's periods, this entry is number inCall in the call, and number inValue in the
	// stored value, which has the shortest first. Both count from 1.
	inCall, inValue, periods uint8
	// account is the position in the sender's accounts, and home that of the rule's first period.
	account, home int
}

// maxPeriods is the most that a rule has.
const maxPeriods = 8

// periodsOf returns how many of the first charges are one rule's periods, and
// the ID under which Redis keeps them.
func periodsOf(charges []keytable.Charge) (n int, id keytable.ID) {
	id = keytable.ID{Counter: charges[0].Group, KeyHash: charges[0].ID.KeyHash}
	for n < len(charges) && charges[n].Group == id.Counter && charges[n].ID.KeyHash == id.KeyHash {
		n++
	}
	return n, id
}

// appendEntries appends one for each of a call's charges.
func appendEntries(to []entry, cache *limitCache, what action, charges []keytable.Charge) []entry {
	for len(charges) > 0 {
		n, id := periodsOf(charges)
		for i := range n {
			t := cache.of(charges[i].Limit.Spec())
			e := entry{Charge: charges[i], stored: t, action: what, key: key{id, t.isConcurrency()}, inCall: uint8(i + 1), inValue: 1, periods: uint8(n)}
			if what == take && e.DryRun {
				e.action = peek
			}
			for j := range n {
				e.inValue += flag(charges[j].Limit.Spec().Period < e.Limit.Spec().Period)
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

func (b *batch) add(cache *limitCache, what action, charges []keytable.Charge) (number int) {
	from := len(b.entries)
	b.entries = appendEntries(b.entries, cache, what, charges)
	b.calls = append(b.calls, call{from: from, to: len(b.entries)})
	return len(b.calls) - 1
}

func (b *batch) copyOut(number int, charges []keytable.Charge) (ok bool) {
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
