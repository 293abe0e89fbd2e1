package limiters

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
	slots []account
	used  int
	// pinnedUntil is an instant before which a search for keys to drop is futile.
	pinnedUntil atomic.Int64
	// scratch holds the terms of an account that is only being tried.
	scratch terms
}

func (s *shard) home(id uint64) int {
	i, _ := bits.Mul64(id, uint64(len(s.slots)))
	return int(i)
}

func (s *shard) after(i int) int {
	if i++; i == len(s.slots) {
		return 0
	}
	return i
}

// find returns the slot of an account, or -1.
func (s *shard) find(id uint64) int {
	if s.used == 0 {
		return -1
	}
	for i := s.home(id); s.slots[i].terms != nil; i = s.after(i) {
		if s.slots[i].id == id {
			return i
		}
	}
	return -1
}

// add opens an account, and may move the others.
func (s *shard) add(id uint64, q *Quota) *account {
	if s.used++; s.used*5 > len(s.slots)*4 {
		s.resize()
	}
	a := s.freeSlot(id)
	a.id = id
	a.open(q)
	return a
}

func (s *shard) freeSlot(id uint64) *account {
	i := s.home(id)
	for s.slots[i].terms != nil {
		i = s.after(i)
	}
	return &s.slots[i]
}

// resize leaves the table about three fifths full.
func (s *shard) resize() {
	old := s.slots
	if s.slots = nil; s.used == 0 {
		return
	}
	s.slots = slices.Grow(s.slots, s.used*5/3+8)
	s.slots = s.slots[:cap(s.slots)]
	for i := range old {
		if a := &old[i]; a.terms != nil {
			*s.freeSlot(a.id) = *a
		}
	}
}

// removeIf removes the accounts that drop accepts. It may ask twice about one that it keeps.
func (s *shard) removeIf(drop func(*account) bool) {
	for i := 0; i < len(s.slots); i++ {
		for s.slots[i].terms != nil && drop(&s.slots[i]) {
			s.remove(i)
		}
	}
}

// remove closes the gap, so that no search stops short at it.
func (s *shard) remove(gap int) {
	distance := func(from, to int) int {
		if to < from {
			return to - from + len(s.slots)
		}
		return to - from
	}
	for i := s.after(gap); s.slots[i].terms != nil; i = s.after(i) {
		if distance(s.home(s.slots[i].id), i) >= distance(gap, i) {
			s.slots[gap], gap = s.slots[i], i
		}
	}
	s.slots[gap] = account{}
	s.used--
}
