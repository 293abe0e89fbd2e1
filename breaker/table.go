package breaker

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/circuit"
)

const (
	rowSize = 8
	// missesPerCell sizes table.recentMisses.
	missesPerCell = 16
	// maxNameBytes bounds the name kept for display. Resources are told apart by hash.
	maxNameBytes = 256

	cacheLine = 64
)

// entry is one resource's circuit. An evicted entry is reused, so that a flood of names allocates nothing.
type entry struct {
	resource atomic.Uint64
	circuit  *circuit.Circuit

	baseFrequency int64 // its frequency before any call; the row's lock guards it

	nameMu sync.Mutex
	name   []byte
}

func (e *entry) getName() string {
	e.nameMu.Lock()
	defer e.nameMu.Unlock()
	return string(e.name)
}

func (e *entry) setName(name string) {
	e.nameMu.Lock()
	defer e.nameMu.Unlock()
	e.name = append(e.name[:0], name[:min(len(name), maxNameBytes)]...)
}

// table is a set-associative cache of resources. A resource's hash picks its row,
// it may take any cell in that row, and lookups take no lock.
type table struct {
	rows         []row
	width        int             // cells used in each row
	recentMisses []atomic.Uint32 // hashes of resources that found their row full
}

type row struct {
	resources [rowSize]atomic.Uint64 // 0 marks a free cell
	cells     [rowSize]atomic.Pointer[entry]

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

// find returns the resource's entry or nil. Without the lock, the entry may
// be reused for another resource at any time.
func (r *row) find(resource uint64) *entry {
	for i := range r.resources {
		if r.resources[i].Load() == resource {
			return r.cells[i].Load()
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

func retentionOf(u circuit.Usage, window time.Duration) retention {
	switch {
	case u.Refusing:
		return retainAlways
	case u.Idle > window:
		return retainStale
	case u.Tripped:
		return retainHalfOpen
	default:
		return retainActive
	}
}

// pickCellLocked picks a cell for a new resource, or returns -1 if none may be evicted.
func (r *row) pickCellLocked(width int, window time.Duration) int {
	victim, weakest, frequency := -1, retainAlways, int64(0)
	for i := range width {
		e := r.cells[i].Load()
		if e == nil {
			return i
		}
		u := e.circuit.Usage()
		if h, f := retentionOf(u, window), e.baseFrequency+u.Calls; h < weakest || h == retainActive && weakest == h && f < frequency {
			victim, weakest, frequency = i, h, f
		}
	}
	// LFU with dynamic aging: a new resource starts from the frequency of the one it
	// evicts, so that it outlasts older ones that are called less often.
	if weakest == retainActive {
		r.evictedFrequency = max(r.evictedFrequency, frequency)
	}
	return victim
}

// add gives the resource a cell, or returns nil if none may be evicted.
func (s *Set) add(r *row, resource uint64, name string) *entry {
	r.mu.Lock()
	e, dropped := s.addLocked(r, resource, name)
	r.mu.Unlock()
	if dropped != nil {
		dropped.circuit.Close()
	}
	return e
}

func (s *Set) addLocked(r *row, resource uint64, name string) (e, dropped *entry) {
	if e = r.find(resource); e != nil {
		return e, nil
	}
	i := r.pickCellLocked(s.table.width, s.config.Window)
	if i < 0 {
		return nil, nil
	}
	if e = r.cells[i].Load(); e == nil {
		s.tracked.Add(1)
	} else {
		e.resource.Store(0)
	}
	if e == nil || !e.circuit.Reset() {
		dropped, e = e, new(entry)
		e.circuit = circuit.New(s.config, e.getName)
	}
	if s.ticked.Load() {
		e.circuit.Tick()
	}
	e.setName(name)
	e.baseFrequency = r.evictedFrequency + 1
	e.resource.Store(resource)
	r.cells[i].Store(e)
	r.resources[i].Store(resource)
	return e, dropped
}

// entries yields every entry, with no lock held.
func (t *table) entries(yield func(*entry) bool) {
	for i := range t.rows {
		for j := range t.width {
			if e := t.rows[i].cells[j].Load(); e != nil && !yield(e) {
				return
			}
		}
	}
}

// forgetIdle frees the cells of closed circuits that have long had no call.
func (s *Set) forgetIdle() {
	for i := range s.table.rows {
		r := &s.table.rows[i]
		r.mu.Lock()
		for j := range r.cells {
			e := r.cells[j].Load()
			if e == nil {
				continue
			}
			if u := e.circuit.Usage(); !u.Tripped && u.Idle >= s.config.ForgetAfter() {
				r.resources[j].Store(0)
				r.cells[j].Store(nil)
				s.tracked.Add(-1)
			}
		}
		r.mu.Unlock()
	}
}
