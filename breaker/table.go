package breaker

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	rowSize = 8
	// missesPerCell sizes table.recentMisses.
	missesPerCell = 16
)

// table is a set-associative cache of resources. A resource's hash picks its row,
// it may take any cell in that row, and lookups take no lock.
type table struct {
	rows         []row
	width        int             // cells used in each row
	recentMisses []atomic.Uint32 // hashes of resources that found their row full
}

type row struct {
	resources [rowSize]atomic.Uint64 // 0 marks a free cell
	states    [rowSize]atomic.Pointer[resourceState]

	// The padding keeps the lock off the cache lines that lookups read.
	_                [cacheLine - 8]byte
	mu               sync.Mutex
	evictedFrequency int64 // the highest frequency of an active resource that was evicted
	_                [cacheLine - 8]byte
}

func newTable(size int) table {
	rows := (size + rowSize - 1) / rowSize
	// A table for one resource, of which there may be thousands, stays tiny.
	remembered := min(max(size, 1024), size*size)
	return table{
		rows:         make([]row, rows),
		width:        size / rows,
		recentMisses: make([]atomic.Uint32, remembered*missesPerCell),
	}
}

// reduce maps a hash onto [0, n) by its high bits.
func reduce(hash uint64, n int) uint64 {
	i, _ := bits.Mul64(hash, uint64(n))
	return i
}

func (t *table) row(resource uint64) *row {
	return &t.rows[reduce(resource, len(t.rows))]
}

// find returns the resource's state or nil. Without the lock, the state may
// be reused for another resource at any time.
func (r *row) find(resource uint64) *resourceState {
	for i := range r.resources {
		if r.resources[i].Load() == resource {
			return r.states[i].Load()
		}
	}
	return nil
}

// worthAdding reports whether the row has room or the resource was seen lately.
// Names that come only once thus evict nothing and take no lock.
func (t *table) worthAdding(r *row, resource uint64) bool {
	for i := range t.width {
		if r.resources[i].Load() == 0 {
			return true
		}
	}
	mark := uint32(resource)
	return t.recentMisses[reduce(resource, len(t.recentMisses))].Swap(mark) == mark
}

// retention orders the resources of a full row for eviction, lowest first.
type retention int

const (
	retainStale    retention = iota // no call in the window
	retainActive                    // closed, with counts to lose
	retainHalfOpen                  // waiting for a probe that has not come
	retainAlways                    // refusing calls: never evicted
)

func (res *resourceState) retention(now, window time.Duration) retention {
	switch {
	case slices.ContainsFunc(res.opened, func(b *openBreaker) bool { return now < b.busyUntil() }):
		return retainAlways
	case now-max(res.lastSeen, res.openUntil()) > window:
		return retainStale
	case len(res.opened) > 0:
		return retainHalfOpen
	default:
		return retainActive
	}
}

// pickCellLocked picks a cell for a new resource, or returns -1 if none may be evicted.
func (r *row) pickCellLocked(width int, now, window time.Duration) int {
	victim, weakest, frequency := -1, retainAlways, int64(0)
	for i := range width {
		res := r.states[i].Load()
		if res == nil {
			return i
		}
		if h := res.retention(now, window); h < weakest || h == retainActive && weakest == h && res.frequency < frequency {
			victim, weakest, frequency = i, h, res.frequency
		}
	}
	// LFU with dynamic aging: a new resource starts from the frequency of the one it
	// evicts, so that it outlasts older ones that are called less often.
	if weakest == retainActive {
		r.evictedFrequency = max(r.evictedFrequency, frequency)
	}
	return victim
}

// add gives the resource a cell if it can, and returns the transition of a
// half-open resource that was evicted for it.
func (s *Set) add(r *row, resource uint64, name string) (res *resourceState, evicted transition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if res = r.find(resource); res != nil {
		return res, transition{}
	}
	now := s.now()
	i := r.pickCellLocked(s.table.width, now, s.settings.Window)
	if i < 0 {
		return nil, transition{}
	}
	if res = r.states[i].Load(); res == nil {
		res = new(resourceState)
		s.tracked.Add(1)
	}
	evicted = res.moveTo(Closed)
	res.reset(name, counters{resource: resource, frequency: r.evictedFrequency + 1, lastSeen: now})
	r.states[i].Store(res)
	r.resources[i].Store(resource)
	return res, evicted
}

// each calls visit for every resource with its row locked, and frees its cell
// if visit returns false.
func (s *Set) each(visit func(res *resourceState) (keep bool)) {
	for i := range s.table.rows {
		r := &s.table.rows[i]
		r.mu.Lock()
		for j := range r.states {
			if res := r.states[j].Load(); res != nil && !visit(res) {
				r.resources[j].Store(0)
				r.states[j].Store(nil)
				s.tracked.Add(-1)
			}
		}
		r.mu.Unlock()
	}
}
