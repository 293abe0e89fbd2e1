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
	// sightingsPerEntry sizes the memory of names that were seen but not taken in.
	sightingsPerEntry = 16
)

// table holds a fixed number of entries. A resource's hash picks its row, and
// lookups take no lock.
type table struct {
	rows      []row
	width     int // places used in each row
	sightings []atomic.Uint32
}

type row struct {
	resources [rowSize]atomic.Uint64 // 0 marks a free place
	entries   [rowSize]atomic.Pointer[entry]

	// A line away from what lookups read, on either side.
	_     [cacheLine - 8]byte
	mu    sync.Mutex
	floor int64 // the rank of the last active entry to give way
	_     [cacheLine - 8]byte
}

func newTable(size int) table {
	rows := (size + rowSize - 1) / rowSize
	// A table for one resource, of which there may be thousands, stays tiny.
	remembered := min(max(size, 1024), size*size)
	return table{
		rows:      make([]row, rows),
		width:     size / rows,
		sightings: make([]atomic.Uint32, remembered*sightingsPerEntry),
	}
}

// spread maps a hash onto [0, n) by its high bits.
func spread(hash uint64, n int) uint64 {
	i, _ := bits.Mul64(hash, uint64(n))
	return i
}

func (t *table) row(resource uint64) *row {
	return &t.rows[spread(resource, len(t.rows))]
}

// find returns the resource's entry or nil. Without the lock, the entry may
// pass to another resource at any time.
func (r *row) find(resource uint64) *entry {
	for i := range r.resources {
		if r.resources[i].Load() == resource {
			return r.entries[i].Load()
		}
	}
	return nil
}

// worthAdding reports whether the row has room or the resource was seen lately.
// Names that come only once thus displace nothing and take no lock.
func (t *table) worthAdding(r *row, resource uint64) bool {
	for i := range t.width {
		if r.resources[i].Load() == 0 {
			return true
		}
	}
	mark := uint32(resource)
	return t.sightings[spread(resource, len(t.sightings))].Swap(mark) == mark
}

// How readily an entry gives up its place.
type hold int

const (
	holdStale    hold = iota // no call in the window
	holdActive               // closed, with counts to lose
	holdHalfOpen             // waiting for a probe that has not come
	holdFirm                 // refusing calls: never displaced
)

func (e *entry) hold(now, window time.Duration) hold {
	switch {
	case slices.ContainsFunc(e.circuits, func(c *circuit) bool { return now < c.busyUntil() }):
		return holdFirm
	case now-max(e.lastSeen, e.openUntil()) > window:
		return holdStale
	case len(e.circuits) > 0:
		return holdHalfOpen
	default:
		return holdActive
	}
}

// placeLocked picks a place for a newcomer, or returns -1 if all are held firm.
func (r *row) placeLocked(width int, now, window time.Duration) int {
	place, weakest, rank := -1, holdFirm, int64(0)
	for i := range width {
		e := r.entries[i].Load()
		if e == nil {
			return i
		}
		if h := e.hold(now, window); h < weakest || h == holdActive && weakest == h && e.rank < rank {
			place, weakest, rank = i, h, e.rank
		}
	}
	// A newcomer starts from the rank of the entry it displaces, so that it
	// outlasts older entries that are called less often.
	if weakest == holdActive {
		r.floor = max(r.floor, rank)
	}
	return place
}

// add gives the resource an entry if it can, and returns the change for a
// half-open resource that had to make room.
func (s *Set) add(r *row, resource uint64, name string) (e *entry, displaced change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e = r.find(resource); e != nil {
		return e, change{}
	}
	now := s.now()
	i := r.placeLocked(s.table.width, now, s.settings.Window)
	if i < 0 {
		return nil, change{}
	}
	if e = r.entries[i].Load(); e == nil {
		e = new(entry)
		s.held.Add(1)
	}
	displaced = e.moveTo(Closed)
	e.reset(name, history{resource: resource, rank: r.floor + 1, lastSeen: now})
	r.entries[i].Store(e)
	r.resources[i].Store(resource)
	return e, displaced
}

// each calls visit for every entry with its row locked, and frees the entry
// if visit returns false.
func (s *Set) each(visit func(e *entry) (keep bool)) {
	for i := range s.table.rows {
		r := &s.table.rows[i]
		r.mu.Lock()
		for j := range r.entries {
			if e := r.entries[j].Load(); e != nil && !visit(e) {
				r.resources[j].Store(0)
				r.entries[j].Store(nil)
				s.held.Add(-1)
			}
		}
		r.mu.Unlock()
	}
}
