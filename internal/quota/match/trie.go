package match

import (
	"slices"
	"strings"
)

// A trie is a radix tree of patterns. Literal text is a step and a star is a
// gap, after which the steps may begin anywhere in the remaining text.
type trie struct {
	steps    []step // the first is the root
	initials []byte // the first byte of each step
	gaps     []gap  // the first is unused
	targets  []int32
}

// A filing leads from a pattern to a target: the position of a selector or,
// complemented, an index into Index.nodes.
type filing struct {
	pattern string
	target  int32
}

type span struct{ from, to int32 }

type step struct {
	// text is size literal bytes and then, if only one pattern comes this way, the rest of that pattern.
	text     string
	size     int32
	gap      int32
	children span
	targets  span // of the pattern that ends with text
}

// starFollows reports whether every pattern has a star after the step's literal bytes.
func (s *step) starFollows() bool {
	return len(s.text) > int(s.size) || s.children.from == s.children.to && s.targets.from == s.targets.to
}

type gap struct {
	parts    string    // what all the patterns have next, up to a later star
	targets  span      // of the pattern that ends with this star
	next     int32     // the step that follows, or 0
	initials [4]uint64 // the set of bytes that the children of next begin with
}

func newTrie(filings []filing) *trie {
	slices.SortFunc(filings, func(a, b filing) int { return strings.Compare(a.pattern, b.pattern) })
	t := &trie{gaps: make([]gap, 1), targets: make([]int32, 0, len(filings))}
	distinct := 1
	for i := 1; i < len(filings); i++ {
		if filings[i].pattern != filings[i-1].pattern {
			distinct++
		}
	}
	t.steps = make([]step, 0, distinct+distinct/2+1)
	t.fill(t.reserve(1).from, filings, 0)
	return t
}

func (t *trie) reserve(n int) span {
	from := len(t.steps)
	t.steps = append(t.steps, make([]step, n)...)
	t.initials = append(t.initials, make([]byte, n)...)
	return span{int32(from), int32(from + n)}
}

// fill builds step i from sorted filings that agree on their first depth bytes.
func (t *trie) fill(i int32, filings []filing, depth int) {
	shared := sharedText(filings, depth)
	literal, _, _ := strings.Cut(shared, "*")
	s := step{text: literal, size: int32(len(literal))}
	if filings[0].pattern == filings[len(filings)-1].pattern {
		s.text = shared
	}
	depth += len(s.text)
	s.targets, filings = t.takeEnded(filings, depth)

	var branches [][]filing
	for len(filings) > 0 {
		initial, n := filings[0].pattern[depth], 1
		for n < len(filings) && filings[n].pattern[depth] == initial {
			n++
		}
		if initial == '*' {
			s.gap = t.addGap(filings[:n], depth+1)
		} else {
			branches = append(branches, filings[:n])
		}
		filings = filings[n:]
	}
	s.children = t.reserve(len(branches))
	t.steps[i] = s
	for n, branch := range branches {
		child := s.children.from + int32(n)
		t.initials[child] = branch[0].pattern[depth]
		t.fill(child, branch, depth)
	}
}

func (t *trie) addGap(filings []filing, depth int) int32 {
	shared := sharedText(filings, depth)
	g := gap{parts: shared[:strings.LastIndexByte(shared, '*')+1]}
	depth += len(g.parts)
	if g.targets, filings = t.takeEnded(filings, depth); len(filings) > 0 {
		g.next = t.reserve(1).from
		t.fill(g.next, filings, depth)
		children := t.steps[g.next].children
		for _, b := range t.initials[children.from:children.to] {
			g.initials[b/64] |= 1 << (b % 64)
		}
	}
	t.gaps = append(t.gaps, g)
	return int32(len(t.gaps) - 1)
}

// takeEnded stores the targets of the patterns that end at depth, which sort first, and returns the other filings.
func (t *trie) takeEnded(filings []filing, depth int) (span, []filing) {
	from := len(t.targets)
	for len(filings) > 0 && len(filings[0].pattern) == depth {
		t.targets = append(t.targets, filings[0].target)
		filings = filings[1:]
	}
	slices.Sort(t.targets[from:]) // so that results mostly arrive in order
	return span{int32(from), int32(len(t.targets))}, filings
}

// sharedText returns what all the sorted filings have in common from depth on.
func sharedText(filings []filing, depth int) string {
	a, b := filings[0].pattern[depth:], filings[len(filings)-1].pattern[depth:]
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// walk follows the targets of the patterns under step i that fit text[start:].
func (c *call[L]) walk(r *results, t *trie, i int32, text string, start int) {
	for at := start; ; {
		s := &t.steps[i]
		// The first byte has been seen already, except at a root.
		if (s.size > 1 || at == start) && !strings.HasPrefix(text[at:], s.text[:s.size]) {
			return
		}
		at += int(s.size)
		tail := s.text[s.size:]
		// Only a part's first occurrence goes on past a star, so no gap is searched twice.
		if (tail != "" || s.gap != 0) && (start == 0 || strings.LastIndex(text[:at-1], text[start:at]) < 0) {
			if s.gap != 0 {
				c.search(r, t, &t.gaps[s.gap], text[at:])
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

// search walks from each place in text where the patterns after a gap could go on.
func (c *call[L]) search(r *results, t *trie, g *gap, text string) {
	text, ok := skip(g.parts, text)
	if !ok {
		return
	}
	c.follow(r, t, g.targets)
	if g.next == 0 {
		return
	}
	next := &t.steps[g.next]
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
