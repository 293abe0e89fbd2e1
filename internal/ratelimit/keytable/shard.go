package keytable

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
)

// shard is a hash table of accounts with linear probing. They lie in the table
// itself, so a key costs one cache miss and no pointer, where a Go map of
// pointers costs three.
type shard struct {
	mu    sync.Mutex
	cells []account
	used  int
	// evictionPausedUntil is set after a search has found no key to drop.
	evictionPausedUntil atomic.Int64
	changed             changeSet
	// scratch holds the detail of an account that is only being tried.
	scratch *detail
}

func (s *shard) home(id uint64) int {
	i, _ := bits.Mul64(id, uint64(len(s.cells)))
	return int(i)
}

func (s *shard) after(i int) int {
	if i++; i == len(s.cells) {
		return 0
	}
	return i
}

// find returns the cell of an account, or -1.
func (s *shard) find(id uint64) int {
	if s.used == 0 {
		return -1
	}
	for i := s.home(id); s.cells[i].detail != nil; i = s.after(i) {
		if s.cells[i].id == id {
			return i
		}
	}
	return -1
}

// add opens an account, and may move the others.
func (s *shard) add(id uint64, l *Limit) *account {
	if s.used++; s.used*5 > len(s.cells)*4 {
		s.resize(s.used)
	}
	a := s.freeCell(id)
	a.id = id
	a.open(l)
	return a
}

func (s *shard) freeCell(id uint64) *account {
	i := s.home(id)
	for s.cells[i].detail != nil {
		i = s.after(i)
	}
	return &s.cells[i]
}

// resize makes a table that so many accounts fill to about three fifths.
func (s *shard) resize(accounts int) {
	old := s.cells
	if s.cells = nil; accounts == 0 {
		return
	}
	s.cells = slices.Grow(s.cells, accounts*5/3+8)
	s.cells = s.cells[:cap(s.cells)]
	for i := range old {
		if a := &old[i]; a.detail != nil {
			*s.freeCell(a.id) = *a
		}
	}
}

// remove closes the gap, so that no search stops short at it.
func (s *shard) remove(gap int) {
	distance := func(from, to int) int {
		if to < from {
			return to - from + len(s.cells)
		}
		return to - from
	}
	for i := s.after(gap); s.cells[i].detail != nil; i = s.after(i) {
		if distance(s.home(s.cells[i].id), i) >= distance(gap, i) {
			s.cells[gap], gap = s.cells[i], i
		}
	}
	s.cells[gap] = account{}
	s.used--
}
