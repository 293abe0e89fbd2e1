package match

import (
	"slices"
	"strings"
)

// A trie is a radix tree of patterns. Literal text is an edge and a star is a
// wildcard, after which the edges may begin anywhere in the remaining text.
type trie struct {
	edges     []edge     // the first is the root
	initials  []byte     // the first byte of each edge
	wildcards []wildcard // the first is unused
	targets   []int32
}

// An insertion leads from a pattern to a target: the position of a selector or,
// complemented, an index into Index.nodes.
type insertion struct {
	pattern string
	target  int32
}

type span struct{ from, to int32 }

type edge struct {
	// text is size literal bytes and then, if only one pattern comes this way, the rest of that pattern.
	text     string
	size     int32
	wildcard int32
	children span
	targets  span // of the pattern that ends with text
}

// starFollows reports whether every pattern has a star after the edge's literal bytes.
func (s *edge) starFollows() bool {
	return len(s.text) > int(s.size) || s.children.from == s.children.to && s.targets.from == s.targets.to
}

type wildcard struct {
	parts    string    // what all the patterns have next, up to a later star
	targets  span      // of the pattern that ends with this star
	next     int32     // the edge that follows, or 0
	initials [4]uint64 // the set of bytes that the children of next begin with
}

func newTrie(insertions []insertion) *trie {
	slices.SortFunc(insertions, func(a, b insertion) int { return strings.Compare(a.pattern, b.pattern) })
	t := &trie{wildcards: make([]wildcard, 1), targets: make([]int32, 0, len(insertions))}
	distinct := 1
	for i := 1; i < len(insertions); i++ {
		if insertions[i].pattern != insertions[i-1].pattern {
			distinct++
		}
	}
	t.edges = make([]edge, 0, distinct+distinct/2+1)
	t.fill(t.reserve(1).from, insertions, 0)
	return t
}

func (t *trie) reserve(n int) span {
	from := len(t.edges)
	t.edges = append(t.edges, make([]edge, n)...)
	t.initials = append(t.initials, make([]byte, n)...)
	return span{int32(from), int32(from + n)}
}

// fill builds edge i from sorted insertions that agree on their first depth bytes.
func (t *trie) fill(i int32, insertions []insertion, depth int) {
	shared := sharedText(insertions, depth)
	literal, _, _ := strings.Cut(shared, "*")
	s := edge{text: literal, size: int32(len(literal))}
	if insertions[0].pattern == insertions[len(insertions)-1].pattern {
		s.text = shared
	}
	depth += len(s.text)
	s.targets, insertions = t.takeEnded(insertions, depth)

	var branches [][]insertion
	for len(insertions) > 0 {
		initial, n := insertions[0].pattern[depth], 1
		for n < len(insertions) && insertions[n].pattern[depth] == initial {
			n++
		}
		if initial == '*' {
			s.wildcard = t.addWildcard(insertions[:n], depth+1)
		} else {
			branches = append(branches, insertions[:n])
		}
		insertions = insertions[n:]
	}
	s.children = t.reserve(len(branches))
	t.edges[i] = s
	for n, branch := range branches {
		child := s.children.from + int32(n)
		t.initials[child] = branch[0].pattern[depth]
		t.fill(child, branch, depth)
	}
}

func (t *trie) addWildcard(insertions []insertion, depth int) int32 {
	shared := sharedText(insertions, depth)
	g := wildcard{parts: shared[:strings.LastIndexByte(shared, '*')+1]}
	depth += len(g.parts)
	if g.targets, insertions = t.takeEnded(insertions, depth); len(insertions) > 0 {
		g.next = t.reserve(1).from
		t.fill(g.next, insertions, depth)
		children := t.edges[g.next].children
		for _, b := range t.initials[children.from:children.to] {
			g.initials[b/64] |= 1 << (b % 64)
		}
	}
	t.wildcards = append(t.wildcards, g)
	return int32(len(t.wildcards) - 1)
}

// takeEnded stores the targets of the patterns that end at depth, which sort first, and returns the other insertions.
func (t *trie) takeEnded(insertions []insertion, depth int) (span, []insertion) {
	from := len(t.targets)
	for len(insertions) > 0 && len(insertions[0].pattern) == depth {
		t.targets = append(t.targets, insertions[0].target)
		insertions = insertions[1:]
	}
	slices.Sort(t.targets[from:]) // so that results mostly arrive in order
	return span{int32(from), int32(len(t.targets))}, insertions
}

// sharedText returns what all the sorted insertions have in common from depth on.
func sharedText(insertions []insertion, depth int) string {
	a, b := insertions[0].pattern[depth:], insertions[len(insertions)-1].pattern[depth:]
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// walk follows the targets of the patterns under edge i that fit text[start:].
func (c *call) walk(r *results, t *trie, i int32, text string, start int) {
	for at := start; ; {
		s := &t.edges[i]
		// The first byte has been seen already, except at a root.
		if (s.size > 1 || at == start) && !strings.HasPrefix(text[at:], s.text[:s.size]) {
			return
		}
		at += int(s.size)
		tail := s.text[s.size:]
		// Only a part's first occurrence goes on past a star, so no wildcard is searched twice.
		if (tail != "" || s.wildcard != 0) && (start == 0 || strings.LastIndex(text[:at-1], text[start:at]) < 0) {
			if s.wildcard != 0 {
				c.search(r, t, &t.wildcards[s.wildcard], text[at:])
			} else if tail == "*" || Fits(tail, text[at:]) {
				c.follow(r, t, s.targets)
				return
			}
		}
		if at == len(text) {
			if tail == "" {
				c.follow(r, t, s.targets)
			}
			return
		}
		for i = s.children.from; i < s.children.to && t.initials[i] != text[at]; {
			i++
		}
		if i == s.children.to {
			return
		}
	}
}

// search walks from each offset in text where the patterns after a wildcard could go on.
func (c *call) search(r *results, t *trie, g *wildcard, text string) {
	text, ok := skip(g.parts, text)
	if !ok {
		return
	}
	c.follow(r, t, g.targets)
	if g.next == 0 {
		return
	}
	next := &t.edges[g.next]
	for at := 0; at < len(text) && !r.found; at++ {
		if next.size > 0 {
			ahead := strings.Index(text[at:], next.text[:next.size])
			if ahead < 0 {
				break
			}
			at += ahead
		} else if b := text[at]; g.initials[b/64]&(1<<(b%64)) == 0 {
			continue
		}
		c.walk(r, t, g.next, text, at)
		if next.starFollows() {
			break
		}
	}
}
