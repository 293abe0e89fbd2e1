package pace

import (
	"context"
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// destination is what is known of one server.
type destination struct {
	pacer *Pacer
	meter meter
	// watched says that there are pauses or accounts. Otherwise calls skip the hashing and the lock.
	watched atomic.Bool

	mu       sync.Mutex
	pauses   pauses
	accounts map[uint64]*account
}

// scope holds the hashes by which a call is grouped with others.
type scope struct {
	account, key uint64
	// flow stands for the key and the endpoint.
	flow uint64
	// caller stands for the account and the key.
	caller, path uint64
}

func (p *Pacer) scopeOf(ctx context.Context, call *Call) (s scope) {
	credentials := call.Credentials
	if p.config.CredentialsIn != nil {
		credentials = p.config.CredentialsIn(ctx)
	}
	s.account, s.key = maphash.Comparable(p.seed, credentials), maphash.String(p.seed, call.Request.Key)
	s.caller, s.path = maphash.Comparable(p.seed, [...]uint64{s.account, s.key}), maphash.String(p.seed, call.Path)|1
	s.flow = s.key ^ maphash.Comparable(p.seed, [...]uint64{maphash.String(p.seed, call.Method), endpointOf(p.seed, call.Path)})
	return s
}

// endpointOf hashes a path without its ids, taking any segment with a digit for one.
func endpointOf(seed maphash.Seed, path string) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	for segment := range strings.SplitSeq(path, "/") {
		if h.WriteByte('/'); !strings.ContainsAny(segment, "0123456789") {
			h.WriteString(segment)
		}
	}
	return h.Sum64()
}

// sweep forgets what has expired, and reports whether anything is left.
func (d *destination) sweep(now time.Duration) (watched bool) {
	if !d.watched.Load() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pauses.sweep(now, &d.pacer.pauses)
	for id, a := range d.accounts {
		if d.pacer.flows.giveBack(a.sweep(now)); len(a.flows) == 0 {
			delete(d.accounts, id)
		}
	}
	if watched = len(d.pauses) > 0 || len(d.accounts) > 0; !watched {
		d.pauses, d.accounts = nil, nil
		d.watched.Store(false)
	}
	return watched
}

// flowLocked returns the flow of a call, or nil if no throttle covers it. With
// enlist it puts the flow under one, if there is room.
func (d *destination) flowLocked(s scope, enlist bool, now time.Duration) *flow {
	a := d.accounts[s.account]
	f := a.find(s.flow)
	switch {
	case f != nil && f.throttle == nil && enlist:
		f.throttle = newThrottle(d, now)
	case f != nil:
	case !enlist && !a.coversAll():
	case a.isFull() || !d.pacer.flows.take(maxFlows):
		f = a.overflow()
	default:
		if a == nil {
			if a = new(account); d.accounts == nil {
				d.accounts = map[uint64]*account{}
			}
			d.accounts[s.account] = a
			d.watched.Store(true)
		}
		if a.shared == nil {
			a.shared = newThrottle(d, now)
		}
		f = a.add(s.flow)
	}
	if f == nil || f.throttle == nil {
		return nil
	}
	return f
}
