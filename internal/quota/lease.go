package quota

import (
	"sync"
	"sync/atomic"

	"github.com/adaptived/adaptived/internal/support/lease"
)

// Lease is an admitted call's hold on its slots in concurrency rules, and on the charges that it
// may yet settle. It may be copied. The zero Lease holds nothing.
type Lease struct {
	reservation *Reservation
	generation  uint64
	// mayRefund is false if no answer gives a charge back.
	mayRefund bool
}

type leaseState struct {
	// generation changes when the call ends, which makes every copy of its Lease stale.
	generation atomic.Uint64
	// users counts those that hold or wait for mu in order to settle. Most calls end without taking it.
	users atomic.Int32

	mu      sync.Mutex
	holding bool
	timer   lease.Timer
}

// Hold turns r into a Lease, whose slots are freed at the lease timeout if the
// call never ends.
func (r *Reservation) Hold() Lease {
	if len(r.matched) == 0 {
		r.Release()
		return Lease{}
	}
	if s := &r.lease; r.holdsSlots {
		s.mu.Lock()
		if s.holding = true; s.timer == (lease.Timer{}) {
			s.timer = lease.NewTimer(r.expire)
		}
		s.timer.Start(r.engine.leaseTimeout)
		s.mu.Unlock()
	}
	return Lease{r, r.lease.generation.Load(), r.rules.refunds}
}

func (r *Reservation) expire() {
	r.lease.mu.Lock()
	defer r.lease.mu.Unlock()
	if r.lease.timer.Expired() {
		r.freeSlotsLocked()
	}
}

func (r *Reservation) freeSlotsLocked() {
	if s := &r.lease; s.holding {
		s.holding = false
		s.timer.Stop()
		r.refundSlots()
	}
}

// Live reports whether the call has met a rule, and has yet to end.
func (l Lease) Live() bool {
	return l.reservation != nil && l.reservation.lease.generation.Load() == l.generation
}

// HoldsSlots reports whether a Live call has met a concurrency rule.
func (l Lease) HoldsSlots() bool { return l.Live() && l.reservation.holdsSlots }

// AppendRuleIDs appends the ids of the rules that a Live call has met, for [Call.Inherits].
func (l Lease) AppendRuleIDs(ids []uint64) []uint64 { return append(ids, l.reservation.matched...) }

// Keep stops l from expiring.
func (l Lease) Keep() {
	if l.reservation == nil {
		return
	}
	s := &l.reservation.lease
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.Live() && s.holding {
		s.timer.Stop()
	}
}

// End frees the call's slots. Only the first End, on any copy of l, has an effect.
func (l Lease) End() {
	if l.reservation != nil {
		l.reservation.end(l.generation)
	}
}

func (r *Reservation) end(generation uint64) {
	if !r.lease.generation.CompareAndSwap(generation, generation+1) {
		return
	}
	if r.holdsSlots || r.lease.users.Load() > 0 {
		r.lease.mu.Lock()
		r.freeSlotsLocked()
		r.lease.mu.Unlock()
	}
	r.Release()
}
