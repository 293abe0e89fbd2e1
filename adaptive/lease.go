package adaptive

import (
	"sync"
	"sync/atomic"
	"time"
)

// lease is an admitted call's hold on its bill, and through that on its places
// in concurrency rules.
type lease struct {
	// generation changes when the call is done, which disarms every copy of its Decision.
	generation atomic.Uint64

	mu      sync.Mutex
	holding bool
	// expires is zero if the places are held until Done.
	expires time.Time
	timer   *time.Timer
}

// billRef is a Decision's reference to its bill. The zero billRef has none.
type billRef struct {
	bill       *bill
	generation uint64
}

func (r billRef) live() bool { return r.bill != nil && r.bill.lease.generation.Load() == r.generation }

// lend gives b to an admitted call, whose places lapse if it never reports back.
func (b *bill) lend() billRef {
	if s := &b.lease; b.holds {
		timeout := b.limiter.settings.leaseTimeout
		s.mu.Lock()
		s.holding, s.expires = true, time.Now().Add(timeout)
		if s.timer == nil {
			s.timer = time.AfterFunc(timeout, b.expire)
		} else {
			s.timer.Reset(timeout)
		}
		s.mu.Unlock()
	}
	return billRef{b, b.lease.generation.Load()}
}

func (b *bill) expire() {
	s := &b.lease
	s.mu.Lock()
	defer s.mu.Unlock()
	// The timer may have fired for the bill's previous call.
	if !s.expires.IsZero() && !time.Now().Before(s.expires) {
		b.vacateLocked()
	}
}

func (b *bill) vacateLocked() {
	if s := &b.lease; s.holding {
		s.holding = false
		s.timer.Stop()
		b.giveBack(true)
	}
}

func (r billRef) keep() {
	if r.bill == nil {
		return
	}
	s := &r.bill.lease
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.live() && s.holding {
		s.expires = time.Time{}
		s.timer.Stop()
	}
}

// end frees the call's places and its bill, the first time.
func (r billRef) end() {
	b := r.bill
	if !b.lease.generation.CompareAndSwap(r.generation, r.generation+1) {
		return
	}
	if b.holds {
		b.lease.mu.Lock()
		b.vacateLocked()
		b.lease.mu.Unlock()
	}
	b.limiter.bills.Put(b)
}
