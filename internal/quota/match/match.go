// Package match finds the selectors that fit a call, without trying each of them.
//
// An index is a tree of nodes. A node indexes each of its selectors under the
// condition that the fewest others share, in one trie of patterns for each field.
// A pattern that fits leads to a node that does the same with the remaining
// conditions, until so few selectors are left that they are checked one by one.
package match

import (
	"net/netip"
	"slices"
	"strings"
)

// A Selector fits a call if every non-empty field does, and a field fits if any
// of its patterns does, as [Fits] tells.
type Selector struct {
	// A pattern in Resource may begin with a method, and hold the placeholders of a [Template].
	Resource, Key []string
	Method        []string
	Address       []netip.Prefix
	// Priorities has bit priority+1 set for each priority from -1 to 2 that fits; 0 means any.
	Priorities uint8
	// Labels holds patterns by label name; a name with no patterns asks nothing. A label
	// that the call lacks fits nothing, not even *. If a call repeats a name, the first counts.
	Labels map[string][]string
}

// An Index is immutable and safe for concurrent use.
type Index struct {
	root  node
	nodes []node
}

type node struct {
	entries []entry // checked one by one
	tries   []fieldTrie
	byLabel map[string]*trie // takes the labels' tries when there are many
}

type fieldTrie struct {
	field
	trie *trie
}

// An entry is what remains to be checked of a selector.
type entry struct {
	conditions []*condition
	// template, if there is one, must fit the resource. The conditions have it with stars for its placeholders.
	template   *string
	position   int32
	priorities uint8
	paths      uint8 // in how many ways one call might reach the entry
}

type source uint8

const (
	fromResource source = iota
	fromKey
	fromMethod
	fromAddress
	fromLabel
)

type field struct {
	source source
	label  string
}

type condition struct {
	field
	patterns []string
	// A lone pattern that is exact, or a prefix and a star, is compared with literal.
	exact, prefix bool
	literal       string
	list          *trie // of the patterns, if they are many and an entry checks them
}

// Label is a named attribute of a call.
type Label struct{ Name, Value string }

type call struct {
	index         *Index
	resource, key string
	// query has the other fields.
	query *Query
}

// results is apart from call so that the call's strings do not escape to wherever dst goes.
type results struct {
	dst  []int32
	kept int // how much of dst is the caller's
	// When probing, a walk follows no targets and only notes that it found one.
	probing, found bool
}

// All appends to dst, ascending and without repeats, the positions of the
// selectors that fit. It allocates only if dst lacks room for them.
func (ix *Index) All(dst []int32, resource, key string, priority int8, labels []Label) []int32 {
	return ix.merge(dst, len(dst), resource, key, &Query{Priority: priority, Labels: labels})
}

// merge is All, but sorts what it finds in among dst[kept:].
func (ix *Index) merge(dst []int32, kept int, resource, key string, q *Query) []int32 {
	var c call // filled in place: copying a literal would cost as much as a small lookup
	c.index, c.resource, c.key, c.query = ix, resource, key, q
	r := results{dst: dst, kept: kept}
	c.visit(&r, &ix.root)
	return r.dst
}

func (c *call) visit(r *results, n *node) {
entries:
	for i := range n.entries {
		e := &n.entries[i]
		if e.priorities != 0 && e.priorities&(1<<uint8(c.query.Priority+1)) == 0 {
			continue
		}
		for _, cond := range e.conditions {
			text, ok := c.text(&cond.field)
			switch {
			case !ok:
			case cond.exact:
				ok = text == cond.literal
			case cond.prefix:
				ok = strings.HasPrefix(text, cond.literal)
			default:
				ok = cond.fits(text)
			}
			if !ok {
				continue entries
			}
		}
		if e.template == nil || fitsTemplate(*e.template, c.resource) {
			r.add(e.position)
		}
	}
	for i := range n.tries {
		if text, ok := c.text(&n.tries[i].field); ok {
			c.walk(r, n.tries[i].trie, 0, text, 0)
		}
	}
	if n.byLabel != nil {
		for i, l := range c.query.Labels {
			if t := n.byLabel[l.Name]; t != nil && c.find(l.Name) == i {
				c.walk(r, t, 0, l.Value, 0)
			}
		}
	}
}

func (c *call) follow(r *results, t *trie, targets span) {
	for _, target := range t.targets[targets.from:targets.to] {
		switch {
		case r.probing:
			r.found = true
		case target < 0:
			c.visit(r, &c.index.nodes[^target])
		default:
			r.add(target)
		}
	}
}

// add keeps the results sorted as it goes, so that repeats take no room in dst.
func (r *results) add(position int32) {
	n := len(r.dst)
	at := n
	if n > r.kept && r.dst[n-1] >= position {
		i, found := slices.BinarySearch(r.dst[r.kept:], position)
		if found {
			return
		}
		at = r.kept + i
	}
	if n == cap(r.dst) { // append would make the caller's dst escape
		grown := make([]int32, n, 2*n+few)
		copy(grown, r.dst)
		r.dst = grown
	}
	r.dst = r.dst[:n+1]
	if at < n {
		copy(r.dst[at+1:], r.dst[at:])
	}
	r.dst[at] = position
}

func (c *call) text(f *field) (string, bool) {
	switch f.source {
	case fromResource:
		return c.resource, true
	case fromKey:
		return c.key, true
	case fromMethod:
		return c.query.Method, true
	case fromAddress:
		return c.query.Address, true
	}
	if i := c.find(f.label); i >= 0 {
		return c.query.Labels[i].Value, true
	}
	return "", false
}

func (c *call) find(name string) int {
	for i := range c.query.Labels {
		if c.query.Labels[i].Name == name {
			return i
		}
	}
	return -1
}

func (cond *condition) fits(text string) bool {
	if cond.list != nil {
		r := results{probing: true}
		new(call).walk(&r, cond.list, 0, text, 0)
		return r.found
	}
	for _, pattern := range cond.patterns {
		if Fits(pattern, text) {
			return true
		}
	}
	return false
}
