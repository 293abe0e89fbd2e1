// Package match finds the selectors that fit a call.
package match

import (
	"slices"
	"strings"
)

// A Selector fits a call if every non-empty field does, and a field fits if any of its patterns does.
type Selector struct {
	Resource, Key []string
	// Priorities has bit priority+1 set for each priority from -1 to 2 that fits; 0 means any.
	Priorities uint8
	// Labels holds patterns by label name. A label that the call lacks fits nothing, not even *.
	Labels map[string][]string
}

// An Index is immutable and safe for concurrent use.
type Index struct{ selectors []Selector }

// NewIndex indexes selectors by their position.
func NewIndex(selectors []Selector) *Index { return &Index{slices.Clone(selectors)} }

// All appends to dst, ascending and without repeats, the positions of the selectors that fit.
func All[L ~struct{ Name, Value string }](ix *Index, dst []int32, resource, key string, priority int8, labels []L) []int32 {
next:
	for i, s := range ix.selectors {
		if s.Priorities != 0 && s.Priorities&(1<<uint8(priority+1)) == 0 || !anyFits(s.Resource, resource) || !anyFits(s.Key, key) {
			continue
		}
		for name, patterns := range s.Labels {
			at := slices.IndexFunc(labels, func(l L) bool { return struct{ Name, Value string }(l).Name == name })
			if len(patterns) > 0 && (at < 0 || !anyFits(patterns, struct{ Name, Value string }(labels[at]).Value)) {
				continue next
			}
		}
		dst = append(dst, int32(i))
	}
	return dst
}

func anyFits(patterns []string, text string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(p string) bool { return Fits(p, text) })
}

// Fits reports whether pattern fits text. A * is any run of bytes; nothing else is special.
func Fits(pattern, text string) bool {
	part, pattern, more := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, part)
	if !more {
		return ok && text == ""
	}
	for ok {
		if part, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}
