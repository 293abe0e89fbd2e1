// Package probe tells health checks from a flood of calls to the same paths, by their pace.
package probe

import (
	"hash/maphash"
	"maps"
	"sync"
	"time"
)

const (
	// One address may make 25 checks a second.
	addressInterval, addressBurst = time.Second / 25, 20
	// All addresses together may make 250 a second, besides the reserved ones.
	totalInterval, totalBurst = time.Second / 250, 100
	// Each of the first addresses to call has 5 a second reserved, until it has been
	// away for a while. So a balancer that polled before a flood from many addresses
	// began keeps its exemption.
	reservedInterval, reservedBurst = time.Second / 5, 5
	maxReserved                     = 128
	reservedFor                     = 2 * time.Minute

	sweepEvery = time.Second
)

// Pacer is safe for concurrent use. It remembers only the addresses whose checks
// passed, so the bound on those also bounds its memory.
type Pacer struct {
	seed  maphash.Seed
	start time.Time

	mu        sync.Mutex
	addresses map[uint64]address
	total     bucket
	reserved  int
	swept     time.Duration
}

type address struct {
	pace, reserve bucket
	hasReserve    bool
}

// bucket is a token bucket, kept as the time since the start at which it is full again.
type bucket struct{ fullAt time.Duration }

func (b *bucket) take(now, interval time.Duration, burst int) bool {
	fullAt := max(b.fullAt, now) + interval
	if fullAt-now > interval*time.Duration(burst) {
		return false
	}
	b.fullAt = fullAt
	return true
}

// NewPacer returns a Pacer that has seen no check.
func NewPacer() *Pacer {
	return &Pacer{seed: maphash.MakeSeed(), start: time.Now(), addresses: map[uint64]address{}}
}

// Allow reports whether a check from client is within a probe's pace, and counts it if so.
func (p *Pacer) Allow(client string) bool {
	hash, now := maphash.String(p.seed, client), time.Since(p.start)
	p.mu.Lock()
	defer p.mu.Unlock()
	if now-p.swept >= sweepEvery {
		p.sweepLocked(now)
	}
	a := p.addresses[hash]
	if !a.pace.take(now, addressInterval, addressBurst) {
		return false
	}
	if !a.hasReserve && p.reserved < maxReserved {
		a.hasReserve = true
		p.reserved++
	}
	allowed := a.hasReserve && a.reserve.take(now, reservedInterval, reservedBurst) || p.total.take(now, totalInterval, totalBurst)
	if allowed {
		p.addresses[hash] = a
	}
	return allowed
}

func (p *Pacer) sweepLocked(now time.Duration) {
	p.swept = now
	maps.DeleteFunc(p.addresses, func(_ uint64, a address) bool {
		idle := now - a.pace.fullAt
		if a.hasReserve && idle > reservedFor {
			p.reserved--
			return true
		}
		return !a.hasReserve && idle >= 0
	})
}
