package match

import (
	"net/url"
	"slices"
	"strings"
)

// A Matcher is an [Index] for calls that have several spellings. A path is matched
// in any letter case, and any other resource as it is.
type Matcher struct {
	// folded has the resource patterns in lower case. It is exact, if they all were.
	exact, folded *Index
	// readsResource and readsKey say that some selector goes by that field.
	readsResource, readsKey bool
}

// A Query is a call with its spellings.
type Query struct {
	Resource string
	// Spellings is nil if the call [HasOneSpelling].
	Spellings *Spellings
	Key       string
	// KeyAliases are other names of the same caller. Any of them may fit.
	KeyAliases []string
	// Method is as [Method] gives it, and Address as [AppendAddress] does. Either may be "".
	Method, Address string
	Priority        int8
	Labels          []Label
}

// NewMatcher indexes selectors by their position.
func NewMatcher(selectors []Selector) *Matcher {
	selectors = slices.Clone(selectors)
	for i := range selectors {
		selectors[i].Resource = slices.Clone(selectors[i].Resource)
		for j, pattern := range selectors[i].Resource {
			selectors[i].Resource[j] = Template(pattern)
		}
	}
	m := &Matcher{exact: NewIndex(selectors)}
	folded, differs := slices.Clone(selectors), false
	for i, s := range selectors {
		folded[i].Resource = foldPatterns(s.Resource)
		differs = differs || !slices.Equal(folded[i].Resource, s.Resource)
		m.readsResource, m.readsKey = m.readsResource || len(s.Resource) > 0, m.readsKey || len(s.Key) > 0
	}
	if m.folded = m.exact; differs {
		m.folded = NewIndex(folded)
	}
	return m
}

// wildcards undoes their escaping.
var wildcards = strings.NewReplacer("%2A", "*", "%7B%7D", placeholder)

// foldPatterns gives the patterns for paths in lower case, and also with the escapes
// that a client has to use in them.
func foldPatterns(patterns []string) (folded []string) {
	for _, pattern := range patterns {
		_, path := CutMethod(pattern)
		if !mayBePath(path) {
			folded = append(folded, pattern) // it fits no path
			continue
		}
		method := strings.TrimSuffix(pattern, path)
		folded = append(folded, method+string(appendLower(nil, path)))
		if escaped := wildcards.Replace((&url.URL{Path: path}).EscapedPath()); escaped != path {
			folded = append(folded, method+strings.ToLower(escaped))
		}
	}
	return folded
}

// Any appends, ascending, the positions of the selectors that fit some spelling of q.
func (m *Matcher) Any(dst []int32, q *Query) []int32 {
	kept := len(dst)
	if q.Spellings == nil && len(q.KeyAliases) == 0 {
		// Most calls come this way, so it spares them two calls with many arguments.
		var c call
		c.index, c.resource, c.key, c.query = m.indexFor(q.Resource), q.Resource, q.Key, q
		r := results{dst: dst, kept: kept}
		c.visit(&r, &c.index.root)
		return r.dst
	} else if q.Spellings == nil || !m.readsResource {
		return m.find(dst, kept, m.indexFor(q.Resource), q.Resource, q)
	}
	for _, at := range q.Spellings.names {
		name := q.Spellings.name(at)
		dst = m.find(dst, kept, m.indexFor(name), name, q)
	}
	return dst
}

// Graded is Any, but complements the position of a selector that fits only some
// spellings, or only in another letter case. Such a one may tighten, and never loosen.
func (m *Matcher) Graded(dst []int32, q *Query) []int32 {
	kept := len(dst)
	if dst = m.Any(dst, q); len(dst) == kept || !m.readsResource || q.Spellings == nil && m.folded == m.exact {
		return dst
	}
	dst = m.doubtUnless(dst, kept, m.exact, q.Resource, q)
	if s := q.Spellings; s != nil && len(s.names) > 1 {
		resource := strings.TrimSuffix(s.name(s.names[0]), "/")
		for _, at := range s.names[1:] {
			// Many services end every path in a slash, which their patterns leave out.
			if name := s.name(at); strings.TrimSuffix(name, "/") != resource {
				dst = m.doubtUnless(dst, kept, m.indexFor(name), name, q)
			}
		}
	}
	return dst
}

// First returns the position of the first selector that fits a resource exactly as it is spelled.
func (m *Matcher) First(method, resource string) (position int32, ok bool) {
	var buffer [16]int32
	if found := m.exact.merge(buffer[:0], 0, resource, "", &Query{Method: method}); len(found) > 0 {
		return found[0], true
	}
	return 0, false
}

// doubtUnless complements the positions in dst[kept:] whose selectors do not fit name.
func (m *Matcher) doubtUnless(dst []int32, kept int, ix *Index, name string, q *Query) []int32 {
	end := len(dst)
	dst = m.find(dst, end, ix, name, q)
	for i, position := range dst[kept:end] {
		if _, fits := slices.BinarySearch(dst[end:], position); !fits && position >= 0 {
			dst[kept+i] = ^position
		}
	}
	return dst[:end]
}

func (m *Matcher) indexFor(name string) *Index {
	if isPath(name) {
		return m.folded
	}
	return m.exact
}

func (m *Matcher) find(dst []int32, kept int, ix *Index, resource string, q *Query) []int32 {
	dst = ix.merge(dst, kept, resource, q.Key, q)
	for i := 0; i < len(q.KeyAliases) && m.readsKey; i++ {
		dst = ix.merge(dst, kept, resource, q.KeyAliases[i], q)
	}
	return dst
}
