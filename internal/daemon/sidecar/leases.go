package sidecar

import (
	cryptorand "crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/support/lease"
)

// The bounds on leases.
const (
	DefaultMaxLeases = 100_000
	mostLeases       = 10_000_000
	// MaxLeaseTTL is the longest lease. Give it to [adaptive.WithLeaseTimeout],
	// so that the Limiter never frees a slot before its lease ends.
	MaxLeaseTTL = time.Hour
)

const leaseTTLRange = "from 1ms to 1h"

func isLeaseTTL(ttl time.Duration) bool { return ttl >= time.Millisecond && ttl <= MaxLeaseTTL }

const (
	indexBytes  = 4
	secretBytes = 16
)

// leaseID is the index of an entry, then a random secret.
type leaseID [indexBytes + secretBytes]byte

func parseLeaseID(text []byte) (id leaseID, ok bool) {
	if len(text) != hex.EncodedLen(len(id)) {
		return id, false
	}
	_, err := hex.Decode(id[:], text)
	return id, err == nil
}

// entry holds one lease at a time. It and its timer are reused, so a lease
// allocates only when more are held than ever before.
type entry struct {
	id       leaseID
	held     bool
	decision adaptive.Decision
	timer    lease.Timer
}

// leases holds the decisions of the calls that have yet to report back.
type leases struct {
	limit int
	// reserved counts the leases held, and the calls being decided that want one.
	reserved            atomic.Int64
	expired, overflowed atomic.Uint64

	mu            sync.Mutex
	random        *rand.ChaCha8
	entries, free []*entry
}

// leaseStats is the "leases" object of /status.
type leaseStats struct {
	Limit   int    `json:"limit"`
	Held    int    `json:"held"`
	Expired uint64 `json:"expired"`
	// Overflowed counts the calls that wanted a lease when Limit were held.
	Overflowed uint64 `json:"overflowed"`
}

func newLeases(limit int) *leases {
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // never fails
	return &leases{limit: limit, random: rand.NewChaCha8(seed)}
}

// reserve is called before the decision, so that a call that can get no lease is charged
// nothing. Follow true with grant or unreserve.
func (t *leases) reserve() bool {
	for n := t.reserved.Load(); n < int64(t.limit); n = t.reserved.Load() {
		if t.reserved.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (t *leases) unreserve() { t.reserved.Add(-1) }

// grant keeps d until end is called with the id, or until ttl has passed.
func (t *leases) grant(d adaptive.Decision, ttl time.Duration) leaseID {
	t.mu.Lock()
	defer t.mu.Unlock()
	var e *entry
	if last := len(t.free) - 1; last >= 0 {
		e, t.free = t.free[last], t.free[:last]
	} else {
		e = t.addEntryLocked()
	}
	e.held, e.decision = true, d
	e.timer.Start(ttl)
	_, _ = t.random.Read(e.id[indexBytes:]) // never fails
	return e.id
}

func (t *leases) addEntryLocked() *entry {
	e := new(entry)
	binary.BigEndian.PutUint32(e.id[:], uint32(len(t.entries)))
	e.timer = lease.NewTimer(func() { t.expire(e) })
	t.entries = append(t.entries, e)
	return e
}

// end reports the outcome of a lease's call, unless the lease is not held.
func (t *leases) end(id leaseID, p *doneParameters) bool {
	index := binary.BigEndian.Uint32(id[:])
	t.mu.Lock()
	if index >= uint32(len(t.entries)) || !t.entries[index].holds(id) {
		t.mu.Unlock()
		return false
	}
	d := t.freeLocked(t.entries[index])
	t.mu.Unlock()
	p.report(d)
	return true
}

func (e *entry) holds(id leaseID) bool {
	return e.held && subtle.ConstantTimeCompare(e.id[:], id[:]) == 1
}

func (t *leases) expire(e *entry) {
	t.mu.Lock()
	if !e.timer.Expired() {
		t.mu.Unlock()
		return
	}
	d := t.freeLocked(e)
	t.expired.Add(1)
	t.mu.Unlock()
	d.Done(adaptive.Ignored)
}

func (t *leases) freeLocked(e *entry) adaptive.Decision {
	d := e.decision
	e.held, e.decision = false, adaptive.Decision{}
	e.timer.Stop()
	t.free = append(t.free, e)
	t.unreserve()
	return d
}

// close ends every lease as ignored, which stops the timers.
func (t *leases) close() {
	var open []adaptive.Decision
	t.mu.Lock()
	for _, e := range t.entries {
		if e.held {
			open = append(open, t.freeLocked(e))
		}
	}
	t.mu.Unlock()
	for _, d := range open {
		d.Done(adaptive.Ignored)
	}
}

func (t *leases) stats() leaseStats {
	t.mu.Lock()
	defer t.mu.Unlock()
	return leaseStats{Limit: t.limit, Held: len(t.entries) - len(t.free), Expired: t.expired.Load(), Overflowed: t.overflowed.Load()}
}
