package stats

import (
	"cmp"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	topSize = 32
	// maxNameBytes is how much of a name a Top keeps.
	maxNameBytes = 48
	// samplesPerStep bounds the work that a flood causes.
	samplesPerStep = 2000
	// fade halves a count in about half a minute of one-second steps.
	fade = 0.977
)

// Top estimates which names have lately come most often, by the Space-Saving
// algorithm. It is safe for concurrent use.
type Top struct {
	seed maphash.Seed
	// One call in skip+1 is looked at, and stands for the others.
	skip atomic.Uint32

	mu       sync.Mutex
	entries  [topSize]topEntry
	samples  int
	thisStep float64
}

type topEntry struct {
	hash uint64
	// inherited is the part of count that may belong to the names that it displaced.
	count, inherited float64
	name             [maxNameBytes]byte
	length           int
	cut              bool
}

// Ranked is a name and the least that its faded count can be.
type Ranked struct {
	Name string
	// Cut says that Name is only the start. Hash then tells such names apart.
	Cut   bool
	Hash  uint64
	Count float64
}

// NewTop returns an empty Top. Its owner calls Step every second.
func NewTop() *Top { return &Top{seed: maphash.MakeSeed()} }

// Sampled reports whether the next name should be given to Add.
func (t *Top) Sampled() bool {
	skip := t.skip.Load()
	return skip == 0 || rand.Uint32()&skip == 0
}

// Add counts a name, of which it keeps only so many bytes, and at most maxNameBytes.
func (t *Top) Add(name string, keep int) {
	skip := t.skip.Load()
	hash, weight := maphash.String(t.seed, name), float64(skip)+1
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.samples++; t.samples%samplesPerStep == 0 {
		t.skip.Store(skip<<1 | 1)
	}
	t.thisStep += weight
	least := &t.entries[0]
	for i := range t.entries {
		e := &t.entries[i]
		if e.hash == hash {
			e.count += weight
			return
		}
		if e.count < least.count {
			least = e
		}
	}
	*least = topEntry{hash: hash, count: least.count + weight, inherited: least.count}
	least.length = copy(least.name[:], name[:min(keep, len(name))])
	least.cut = least.length < len(name)
}

// Step fades the counts, and fits the sampling to the last second's rate.
func (t *Top) Step() {
	t.mu.Lock()
	defer t.mu.Unlock()
	var skip uint32
	for t.thisStep/(float64(skip)+1) > samplesPerStep/2 {
		skip = skip<<1 | 1
	}
	t.skip.Store(skip)
	t.samples, t.thisStep = 0, 0
	for i := range t.entries {
		t.entries[i].count *= fade
		t.entries[i].inherited *= fade
	}
}

// Most returns up to so many names, the most frequent first.
func (t *Top) Most(count int) []Ranked {
	t.mu.Lock()
	entries := t.entries
	t.mu.Unlock()
	var most []Ranked
	for i := range entries {
		if e := &entries[i]; e.count-e.inherited >= 0.5 {
			most = append(most, Ranked{string(e.name[:e.length]), e.cut, e.hash, e.count - e.inherited})
		}
	}
	slices.SortFunc(most, func(a, b Ranked) int { return cmp.Compare(b.Count, a.Count) })
	return most[:min(len(most), count)]
}
