package match

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
)

// Past the last three bounds, selectors are indexed more coarsely or checked one by one.
const (
	few       = 4  // entries, patterns or tries that are quicker to try in turn than to look up
	maxDepth  = 8  // conditions that one selector is indexed under
	maxCopies = 32 // patterns of one selector that are indexed again for each item of a list
	maxPaths  = 64 // ways to reach an entry that is indexed further
)

// NewIndex indexes selectors by their position. It keeps none of their slices or maps.
func NewIndex(selectors []Selector) *Index {
	entries := make([]entry, 0, len(selectors))
	for i, s := range selectors {
		e := entry{position: int32(i), priorities: s.Priorities, paths: 1}
		e.require(field{source: fromKey}, s.Key)
		e.require(field{source: fromAddress}, networkPatterns(s.Address))
		for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
			e.require(field{fromLabel, name}, s.Labels[name])
		}
		e.require(field{source: fromMethod}, Fitting(s.Method...))
		entries = e.appendForResources(entries, s.Resource)
	}
	ix := new(Index)
	ix.root = ix.build(entries, 0)
	return ix
}

// appendForResources appends a copy of e for each pattern that has a method or a
// placeholder, and one for all the others.
func (e entry) appendForResources(entries []entry, patterns []string) []entry {
	add := func(method string, patterns ...string) {
		own := e
		if own.conditions = nil; len(patterns) == 1 && hasPlaceholder(patterns[0]) {
			own.template, patterns = &patterns[0], []string{strings.ReplaceAll(patterns[0], placeholder, "*")}
		}
		own.require(field{source: fromResource}, patterns)
		if own.conditions = append(own.conditions, e.conditions...); method != "" {
			own.require(field{source: fromMethod}, Fitting(method))
		}
		entries = append(entries, own)
	}
	var plain []string
	for _, pattern := range patterns {
		// A pattern with a method also stands whole, for callers that name their resources so.
		if method, path := CutMethod(pattern); method != "" {
			add(method, path)
		}
		if hasPlaceholder(pattern) {
			add("", pattern)
		} else {
			plain = append(plain, pattern)
		}
	}
	if len(plain) > 0 || len(patterns) == 0 {
		add("", plain...)
	}
	return entries
}

func (e *entry) require(f field, given []string) {
	if len(given) == 0 {
		return
	}
	patterns := make([]string, len(given))
	for i, pattern := range given {
		patterns[i] = singleStars(pattern)
	}
	slices.Sort(patterns)
	cond := &condition{field: f, patterns: slices.Compact(patterns)}
	if len(cond.patterns) == 1 {
		literal, rest, starred := strings.Cut(patterns[0], "*")
		cond.literal, cond.exact, cond.prefix = literal, !starred, starred && rest == ""
	}
	e.conditions = append(e.conditions, cond)
}

// A group is the entries that are indexed under the same patterns of one field.
type group struct {
	patterns []string
	entries  []entry
}

func (ix *Index) build(entries []entry, depth int) node {
	if len(entries) <= few || depth == maxDepth {
		return leaf(entries)
	}
	var unindexed []entry
	groups := map[field]map[string]*group{}
	addToGroup := func(f field, patterns []string, e entry) {
		if groups[f] == nil {
			groups[f] = map[string]*group{}
		}
		id := strings.Join(patterns, " ** ") // no pattern has two stars in a row
		if groups[f][id] == nil {
			groups[f][id] = &group{patterns: patterns}
		}
		g := groups[f][id]
		g.entries = append(g.entries, e)
	}
	uses := countUses(entries)
	for _, e := range entries {
		if len(e.conditions) == 0 || e.paths > maxPaths {
			unindexed = append(unindexed, e)
			continue
		}
		i, sharers := uses.rarest(e.conditions)
		cond := e.conditions[i]
		e.conditions = slices.Concat(e.conditions[:i], e.conditions[i+1:])
		// Lists that overlap are only told apart further if each pattern has its own group.
		// That copies the entry, so long lists stay whole.
		copies := int(e.paths) * len(cond.patterns)
		if rest := e.size(); sharers > few && rest > 0 && rest <= maxCopies/copies {
			e.paths = uint8(copies)
			for p := range cond.patterns {
				addToGroup(cond.field, cond.patterns[p:p+1], e)
			}
		} else {
			e.paths = uint8(min(int(e.paths)*cond.mostFitting(), maxPaths+1))
			addToGroup(cond.field, cond.patterns, e)
		}
	}

	n := leaf(unindexed)
	if len(groups) > few {
		n.byLabel = map[string]*trie{}
	}
	for f, byPatterns := range groups {
		if t := ix.buildTrie(byPatterns, depth); f.source == fromLabel && n.byLabel != nil {
			n.byLabel[f.label] = t
		} else {
			n.tries = append(n.tries, fieldTrie{f, t})
		}
	}
	return n
}

func (ix *Index) buildTrie(groups map[string]*group, depth int) *trie {
	size := 0
	for _, g := range groups {
		size += len(g.patterns)
	}
	insertions := make([]insertion, 0, size)
	for _, g := range groups {
		e := g.entries[0]
		target := e.position
		if len(g.entries) > 1 || len(e.conditions) > 0 || e.priorities != 0 || e.template != nil {
			child := ix.build(g.entries, depth+1)
			target = ^int32(len(ix.nodes))
			ix.nodes = append(ix.nodes, child)
		}
		insertions = appendInsertions(insertions, g.patterns, target)
	}
	return newTrie(insertions)
}

func appendInsertions(insertions []insertion, patterns []string, target int32) []insertion {
	insertions = slices.Grow(insertions, len(patterns))
	for _, pattern := range patterns {
		insertions = append(insertions, insertion{pattern, target})
	}
	return insertions
}

func leaf(entries []entry) node {
	for _, e := range entries {
		for _, cond := range e.conditions {
			if len(cond.patterns) > few && cond.list == nil {
				cond.list = newTrie(appendInsertions(nil, cond.patterns, 0))
			}
		}
	}
	return node{entries: entries}
}

// size returns the number of patterns that remain.
func (e *entry) size() (n int) {
	for _, cond := range e.conditions {
		n += len(cond.patterns)
	}
	return n
}

// mostFitting returns a bound on how many of the patterns can fit one text.
func (cond *condition) mostFitting() int {
	starred := 0
	for _, pattern := range cond.patterns {
		if strings.Contains(pattern, "*") {
			starred++
		}
	}
	return min(starred+1, len(cond.patterns))
}

// A patternCounts counts the uses of each pattern of a field. Its keys are hashes, to
// save memory: a collision only makes for a poorer choice of condition.
type patternCounts struct {
	seed   maphash.Seed
	counts map[uint32]int32
}

func countUses(entries []entry) patternCounts {
	c := patternCounts{maphash.MakeSeed(), map[uint32]int32{}}
	if !slices.ContainsFunc(entries, func(e entry) bool { return len(e.conditions) > 1 }) {
		return c // there is nothing to choose
	}
	for _, e := range entries {
		for _, cond := range e.conditions {
			for _, pattern := range cond.patterns {
				c.counts[c.key(cond.field, pattern)]++
			}
		}
	}
	return c
}

func (c patternCounts) key(f field, pattern string) uint32 {
	return uint32(maphash.String(c.seed, f.label)*3+maphash.String(c.seed, pattern)) + uint32(f.source)
}

// rarest returns the condition whose most used pattern is used least, and how
// often that is. Of equals it takes the shortest list, and then the first.
func (c patternCounts) rarest(conditions []*condition) (best int, uses int32) {
	for i, cond := range conditions {
		var most int32
		for _, pattern := range cond.patterns {
			most = max(most, c.counts[c.key(cond.field, pattern)])
		}
		if i == 0 || cmp.Or(cmp.Compare(most, uses), len(cond.patterns)-len(conditions[best].patterns)) < 0 {
			best, uses = i, most
		}
	}
	return best, uses
}
