package policy

import (
	"errors"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/adaptived/adaptived/adaptive"
)

// locate returns the mistakes so far, and with them those in err if it is an
// [adaptive.PolicyErrors]. Any other error is returned as it is.
func (d *decoder) locate(err error) error {
	var found adaptive.PolicyErrors
	if err != nil && !errors.As(err, &found) {
		return err
	}
	// A mapping may be long, and on the path of every error.
	indexes := map[*yaml.Node]map[string]entry{}
	for _, e := range found {
		if d.full() {
			break
		}
		if at, reported := d.findPath(e.Path, indexes); !reported {
			d.add(at, e.Cause, e.Fix)
		}
	}
	return d.err()
}

// findPath returns the position of what path names, or of its nearest ancestor in
// the file, and whether a mistake there has been reported already.
func (d *decoder) findPath(path []string, indexes map[*yaml.Node]map[string]entry) (at position, reported bool) {
	n := d.root
	at = positionOf(n)
	for _, step := range path {
		if d.failed[n] {
			return at, true
		}
		var next entry
		if i, err := strconv.Atoi(step); n.Kind == yaml.SequenceNode && err == nil && i >= 0 && i < len(n.Content) {
			next = entry{n.Content[i], resolve(n.Content[i])}
		} else if n.Kind == yaml.MappingNode {
			if indexes[n] == nil {
				indexes[n] = d.index(n)
			}
			if d.dependsOnFailed(indexes[n], step) {
				return at, true
			}
			if next = indexes[n][step]; next.key == nil {
				next = indexes[n][fold(step)]
			}
		}
		if next.key == nil {
			return at, false
		}
		// Never move back to an anchor: it has other aliases, and the mistake is this one's.
		if p := positionOf(next.key); p.compare(at) > 0 {
			at = p
		}
		n = next.value
	}
	// What is wrong with a mapping as a whole may follow from a field that was not read.
	unread := n.Kind == yaml.MappingNode && slices.ContainsFunc(n.Content, func(part *yaml.Node) bool { return d.failed[part] })
	return at, d.failed[n] || unread
}

// index holds a mapping's entries by their names as typed, and as folded.
func (d *decoder) index(mapping *yaml.Node) map[string]entry {
	index := map[string]entry{}
	for _, e := range slices.Backward(d.entries(mapping, normalName)) {
		index[fold(e.key.Value)], index[normalName(e.key.Value)] = e, e
	}
	return index
}

// dependsOnFailed reports whether what is right for a field depends on another, in the
// same mapping, that could not be read.
func (d *decoder) dependsOnFailed(index map[string]entry, field string) bool {
	failed := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return d.failed[index[fold(name)].value] })
	}
	switch field {
	case "zone":
		if failed("algorithm", "limit") {
			return true
		}
	case "limit", "burst", "max_wait", "on_outage", "shared", "overrides":
		if failed("algorithm", "on_limit", "shared") {
			return true
		}
	}
	// A field that is missing may be one that was misspelt.
	if _, present := index[fold(field)]; !present {
		for _, e := range index {
			if d.failed[e.key] && nearest(e.key.Value, []string{field}) == 0 {
				return true
			}
		}
	}
	return false
}
