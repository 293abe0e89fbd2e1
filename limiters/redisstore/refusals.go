package redisstore

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// refusalLife is the longest that a node overlooks another node's refund.
const refusalLife = 100 * time.Millisecond

// refusalCache holds the accounts that Redis has just shown to have no room. Other nodes can
// only spend more, so what these refuse Redis would refuse too. A key has one cell, and
// displaces whichever key had it.
type refusalCache struct {
	cells [1024]cachedRefusal
	// lastExpiry spares calls a look at the cells while nothing is being refused.
	lastExpiry atomic.Int64
}

type cachedRefusal struct {
	mu      sync.Mutex
	id      keytable.ID
	stored  *storedLimit
	usage   keytable.Usage
	expires time.Duration
	// refunded is when a refund for a key of this cell was last queued.
	refunded time.Duration
}

func (r *refusalCache) cell(id keytable.ID) *cachedRefusal {
	return &r.cells[(id.Counter^id.KeyHash[0])%uint64(len(r.cells))]
}

func (r *refusalCache) allExpired(elapsed time.Duration) bool {
	return int64(elapsed) >= r.lastExpiry.Load()
}

// note keeps an exhausted account, unless its batch may have gone ahead of a refund.
func (r *refusalCache) note(a *account, opened, expires time.Duration) {
	if a.exhausted {
		r.lastExpiry.Store(max(r.lastExpiry.Load(), int64(expires)))
	} else if r.allExpired(opened) {
		return
	}
	s := r.cell(a.id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.exhausted && opened > s.refunded {
		s.id, s.stored, s.usage, s.expires = a.id, a.stored, a.usage, expires
	} else if s.id == a.id {
		s.expires = 0
	}
}

// forget drops a key for which a refund or an adjustment has been queued.
func (r *refusalCache) forget(id keytable.ID, elapsed time.Duration) {
	s := r.cell(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expires, s.refunded = 0, max(s.refunded, elapsed)
}

// refuseAgain reports whether a call is known to have no room. It then sets the
// results, those of the other charges from what the node last heard.
func (s *Store) refuseAgain(charges []keytable.Charge, elapsed time.Duration) (refused bool) {
	if s.refusals.allExpired(elapsed) {
		return false
	}
	for i := range charges {
		c := &charges[i]
		c.Result, c.Made = ratelimit.Result{OK: true}, false
		r := s.refusals.cell(c.ID)
		r.mu.Lock()
		t, usage, fresh := r.stored, r.usage, r.id == c.ID && elapsed < r.expires
		r.mu.Unlock()
		if fresh && (t.Spec == c.Limit.Spec() || t == s.limits.of(c.Limit.Spec())) {
			t.local.Answer(s.clockAt(elapsed), &usage, c)
			refused = refused || !c.Result.OK && c.Role == keytable.Enforced
		}
	}
	for i := 0; refused && i < len(charges); i++ {
		if c := &charges[i]; c.Result.OK && c.Role == keytable.Enforced {
			s.recall(c, s.clockAt(elapsed))
		}
	}
	return refused
}
