package redisstore

import (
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
)

// entry is a copy of a charge, since its caller may leave before the answer comes.
type entry struct {
	limiters.Charge
	terms  *terms
	action action
	// account is the key's position in the exchange.
	account int
}

func (e *entry) key() key { return key{e.ID, e.terms.holdsPlaces()} }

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
	for i := range charges {
		b.entries = append(b.entries, entry{Charge: charges[i], terms: cache.of(charges[i].Quota.Spec()), action: what})
	}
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
