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
	// MaxNameBytes is how much of a name a Top keeps.
	MaxNameBytes = 48
	// samplesPerStep bounds the work that a flood causes.
	samplesPerStep = 2000
	// fade halves a weight in about half a minute of one-second steps.
	fade = 0.977
	// TopSeconds is how far back a Top counts.
	TopSeconds = 60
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
	steps    int
}

type topEntry struct {
	hash uint64
	// weight decides which name is displaced next, and includes that of the names
	// that this one displaced.
	weight float64
	// counts is a ring of the name's own counts, for the present step and those before.
	counts [TopSeconds + 1]float32
	name   [MaxNameBytes]byte
	length int
	cut    bool
}

// Ranked is a name and the least that its count can be.
type Ranked struct {
	Name string
	// Cut says that Name is only the start. Hash then tells such names apart.
	Cut   bool
	Hash  uint64
	Count float64
}

// NewTop returns an empty Top. Its owner calls Step every second.
func NewTop() *Top { return &Top{seed: maphash.MakeSeed()} }

// Hash is the [Ranked.Hash] that a name has, or would have.
func (t *Top) Hash(name string) uint64 { return maphash.String(t.seed, name) }

// Sampled reports whether the next name should be given to Add.
func (t *Top) Sampled() bool {
	skip := t.skip.Load()
	return skip == 0 || rand.Uint32()&skip == 0
}

// Add counts a name, of which it keeps only so many bytes, and at most MaxNameBytes.
func (t *Top) Add(name string, keep int) {
	skip := t.skip.Load()
	hash, weight := t.Hash(name), float64(skip)+1
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.samples++; t.samples%samplesPerStep == 0 {
		t.skip.Store(skip<<1 | 1)
	}
	t.thisStep += weight
	e := t.entryLocked(hash, name, keep)
	e.weight += weight
	e.counts[t.steps%len(e.counts)] += float32(weight)
}

// entryLocked finds a name's entry, or gives it that of the name with the least weight.
func (t *Top) entryLocked(hash uint64, name string, keep int) *topEntry {
	least := &t.entries[0]
	for i := range t.entries {
		if e := &t.entries[i]; e.hash == hash {
			return e
		} else if e.weight < least.weight {
			least = e
		}
	}
	*least = topEntry{hash: hash, weight: least.weight}
	least.length = copy(least.name[:], name[:min(keep, len(name))])
	least.cut = least.length < len(name)
	return least
}

// Step begins a new second, and fits the sampling to the last second's rate.
func (t *Top) Step() {
	t.mu.Lock()
	defer t.mu.Unlock()
	var skip uint32
	for t.thisStep/(float64(skip)+1) > samplesPerStep/2 {
		skip = skip<<1 | 1
	}
	t.skip.Store(skip)
	t.samples, t.thisStep = 0, 0
	t.steps++
	for i := range t.entries {
		e := &t.entries[i]
		e.weight *= fade
		e.counts[t.steps%len(e.counts)] = 0
		if e.counts == [TopSeconds + 1]float32{} {
			*e = topEntry{}
		}
	}
}

// Most returns up to so many names, the most frequent first. It counts the present
// second and so many before it, which are at most [TopSeconds].
func (t *Top) Most(names, seconds int) []Ranked {
	t.mu.Lock()
	defer t.mu.Unlock()
	var most []Ranked
	for i := range t.entries {
		e, count := &t.entries[i], 0.0
		for step := max(0, t.steps-seconds); step <= t.steps; step++ {
			count += float64(e.counts[step%len(e.counts)])
		}
		if count > 0 {
			most = append(most, Ranked{string(e.name[:e.length]), e.cut, e.hash, count})
		}
	}
	slices.SortFunc(most, func(a, b Ranked) int { return cmp.Compare(b.Count, a.Count) })
	return most[:min(len(most), names)]
}
