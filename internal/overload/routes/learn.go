package routes

import (
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// These bound the nodes that have had one call, under one parent and in all. Within
	// them a new word has its own breaker from its first call.
	maxSeenOnceUnder, maxSeenOnce = 32, 512
	// maxWords is how many words may repeat under one node before they are taken for
	// values. One that an id follows is the name of a collection, and does not count.
	maxWords = 100
	// A word is fixed once it has had manyCalls from severalCallers.
	manyCalls, severalCallers = 20, 4

	// epoch is how often a variable segment must show again that it is one.
	epoch = 10 * time.Minute
)

// These stand beside the hashes of keys, which are odd.
const nobody, everyone = 0, 2

// evidence is what calls have shown of a node.
type evidence struct {
	// calls stops soon after manyCalls, and callers has hashes of the first keys.
	calls   atomic.Int32
	callers [severalCallers]atomic.Uint32
	// seenOnce counts the children that have had one call.
	seenOnce atomic.Int32
	// repeats counts the different segments under a variable node that came twice in this epoch.
	repeats atomic.Int32

	// The Table's lock guards the rest. words counts the children that have had two calls.
	words             int
	createdAt, usedAt time.Time
	repeated, removed bool
}

// call is what a node can learn from.
type call struct {
	key string
	// keyHash is 0 until a node needs it.
	keyHash uint32
}

func (t *Table) caller(c *call) uint32 {
	if c.keyHash == 0 {
		c.keyHash = uint32(maphash.String(t.seed, c.key)) | 1
	}
	return c.keyHash
}

// witness counts a call at a node that is not settled.
func (t *Table) witness(n *node, c *call) {
	calls := n.calls.Load()
	isPublic := n.word == "" || n.parent == t.names || n.addCaller(t.caller(c))
	if calls < manyCalls {
		if calls = n.calls.Add(1); calls == 2 {
			t.noteRepeat(n)
		}
	}
	if isPublic && calls >= manyCalls {
		n.settled.Store(true)
	}
}

// addCaller reports whether n has now had severalCallers.
func (n *node) addCaller(caller uint32) bool {
	for i := range n.callers {
		if known := n.callers[i].Load(); known == caller || known == 0 && n.callers[i].CompareAndSwap(0, caller) {
			break
		}
	}
	return n.callers[severalCallers-1].Load() != 0
}

// soleCaller returns the hash of the only key that has called n, or else everyone.
func (n *node) soleCaller() uint32 {
	if first := n.callers[0].Load(); first != 0 && n.callers[1].Load() == 0 {
		return first
	}
	return everyone
}

// learnWord returns a node for a segment that has none, or nil if it should have none yet.
func (t *Table) learnWord(parent *node, hash uint64, word string, c *call) *node {
	sightings := t.sightings.add(hash)
	if who := parent.variableFor.Load(); who == everyone || who != nobody && who == t.caller(c) {
		if sightings == 2 {
			parent.repeats.Add(1)
		}
		return nil
	}
	room := maxNodes - int(t.size.Load())
	welcome := room > maxNodes/2 && (parent == t.names || parent.seenOnce.Load() < maxSeenOnceUnder && t.seenOnce.Load() < maxSeenOnce)
	// The last of the room is for the ids that follow the words.
	if !welcome && (sightings < 2 || room <= maxDepth) {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.index.Load().find(hash); n != nil {
		return n
	}
	n := t.addLocked(parent, hash, strings.Clone(word[:min(len(word), maxNameBytes)]))
	if n != nil && !welcome {
		n.calls.Store(1) // the sighting before this one
	}
	return n
}

func (t *Table) addID(parent *node) *node {
	if t.size.Load() >= maxNodes {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if parent.id.Load() == nil {
		// No word has a slash.
		parent.id.Store(t.addLocked(parent, t.hashUnder(parent, "/"), ""))
	}
	return parent.id.Load()
}

func (t *Table) addLocked(parent *node, hash uint64, word string) *node {
	if len(t.nodes) >= maxNodes {
		return nil
	}
	n := &node{hash: hash, parent: parent, word: word}
	// The call that is still on its way through a removed node ends outside the tree.
	if n.removed = parent.removed; n.removed {
		return n
	}
	n.createdAt = time.Now()
	n.usedAt = n.createdAt
	t.nodes = append(t.nodes, n)
	t.size.Add(1)
	t.countSeenOnce(n, 1)
	if ix := t.index.Load(); 2*len(t.nodes) <= len(*ix) {
		ix.add(n)
	} else {
		t.index.Store(newIndex(t.nodes))
	}
	return n
}

// Names are left out, since they must not keep paths from being learned.
func (t *Table) countSeenOnce(n *node, change int32) {
	if n.parent != t.names {
		n.parent.seenOnce.Add(change)
		t.seenOnce.Add(change)
	}
}

func (t *Table) noteRepeat(n *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.removed {
		return
	}
	n.repeated = true
	t.countSeenOnce(n, -1)
	// The check reads every node, so it is made only at every tenth word.
	if n.parent.words++; n.parent != t.names && n.parent.words > maxWords && n.parent.words%10 == 1 {
		t.mergeValuesLocked(n.parent)
	}
}

// mergeValuesLocked makes parent variable if too many of its words could be values.
func (t *Table) mergeValuesLocked(parent *node) {
	couldBeValue := func(n *node) bool { return n.parent == parent && n.word != "" && n.id.Load() == nil }
	var ages []time.Duration
	wordsBy := map[uint32]int{}
	for _, n := range t.nodes {
		if n.repeated && couldBeValue(n) {
			ages = append(ages, time.Since(n.createdAt))
			wordsBy[n.soleCaller()]++
		}
	}
	if len(ages) <= maxWords {
		return
	}
	// One caller's words say nothing of the others'. If they did, a scanner could merge
	// the real routes, and one of those that fails would open the breaker of them all.
	who := uint32(everyone)
	for caller, words := range wordsBy {
		if words > len(ages)/2 && parent.variableFor.Load() == nobody {
			who = caller
		}
	}
	parent.variableFor.Store(who)
	parent.repeats.Store(int32(len(ages)))
	// Busy words that were there long before the crowd came are not part of it.
	slices.Sort(ages)
	long := 4 * ages[len(ages)/2]
	t.removeLocked(func(n *node) bool {
		return couldBeValue(n) && (who == everyone || who == n.soleCaller()) &&
			(n.calls.Load() < manyCalls || time.Since(n.createdAt) <= long)
	})
}

// removeLocked removes some nodes, and all that are under them.
func (t *Table) removeLocked(remove func(*node) bool) {
	t.nodes = slices.DeleteFunc(t.nodes, func(n *node) bool {
		if n.removed = n.parent.removed || remove(n); !n.removed {
			return false
		}
		if n.parent.id.CompareAndSwap(n, nil); n.repeated {
			n.parent.words--
		} else {
			t.countSeenOnce(n, -1)
		}
		return true
	})
	if int(t.size.Swap(int32(len(t.nodes)))) != len(t.nodes) {
		t.index.Store(newIndex(t.nodes))
	}
}

// forgetLocked removes the nodes that have been idle for long, which is sooner for
// those that had few calls, and when room is short.
func (t *Table) forgetLocked(now time.Time) {
	rare, common := time.Minute, time.Hour
	if len(t.nodes) > maxNodes/2 {
		rare, common = 10*time.Second, 5*time.Minute
	}
	for _, n := range slices.Backward(t.nodes) {
		if n.usedAt.After(n.parent.usedAt) {
			n.parent.usedAt = n.usedAt
		}
	}
	t.removeLocked(func(n *node) bool {
		idle := now.Sub(n.usedAt)
		return n.variableFor.Load() == nobody && (idle > common || idle > rare && n.calls.Load() < manyCalls)
	})
	if now.Sub(t.epochAt) < epoch {
		return
	}
	t.epochAt = now
	t.sightings.clear()
	for _, n := range append(slices.Clip(t.nodes), t.paths) {
		if n.repeats.Swap(0) < maxWords/4 {
			n.variableFor.Store(nobody)
		}
	}
}

// sightings counts, roughly and in fixed memory, the segments that have no node.
// A cell holds the top of a hash, and a count in its two lowest bits.
type sightings struct {
	cells atomic.Pointer[[1 << 14]atomic.Uint64]
}

// add returns how often the hash has been seen, up to 3.
func (s *sightings) add(hash uint64) int {
	const countMask = 3
	cells := s.cells.Load()
	if cells == nil {
		s.cells.CompareAndSwap(nil, new([1 << 14]atomic.Uint64))
		cells = s.cells.Load()
	}
	cell, tag := &cells[hash>>2%uint64(len(cells))], hash&^countMask
	old := cell.Load()
	switch count := old & countMask; {
	case old&^countMask == tag && count == countMask:
		return countMask
	case old&^countMask == tag:
		cell.Store(old + 1)
		return int(count) + 1
	// If it always gave way, two words that take turns in one cell would never repeat.
	case old == 0 || rand.Uint32()%4 == 0:
		cell.Store(tag + 1)
	}
	return 1
}

func (s *sightings) clear() {
	if cells := s.cells.Load(); cells != nil {
		for i := range cells {
			cells[i].Store(0)
		}
	}
}
