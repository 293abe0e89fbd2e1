package policy

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	maxBytes = 8 << 20
	// What a file may come to with its aliases written out.
	maxExpandedValues = 2_000_000
	maxExpandedBytes  = 4 * maxBytes

	tooLongFix = "remove some: per, a label or a * can cover many callers at once"
)

// within reports whether count is at most most, and records a mistake at v if not.
// Validate checks the same, but only after all the items have been built.
func (d *decoder) within(v *yaml.Node, count, most int, things string) bool {
	if count > most {
		d.fail(v, fmt.Sprintf("there are %d %s, and may be at most %d", count, things, most), tooLongFix)
	}
	return count <= most
}

// extent is the size of a node with its aliases written out.
type extent struct{ values, bytes int }

// checkExpandedSize refuses alias bombs and cycles, so that the rest of the
// decoder can follow aliases freely.
func (d *decoder) checkExpandedSize(root *yaml.Node) bool {
	anchors := map[*yaml.Node]extent{}
	var total extent
	var walk func(n *yaml.Node) bool
	walk = func(n *yaml.Node) bool {
		before, own, complete := total, extent{1, len(n.Value)}, true
		if n.Kind == yaml.AliasNode {
			own, complete = anchors[n.Alias]
		}
		total = extent{total.values + own.values, total.bytes + own.bytes}
		switch {
		case !complete:
			d.add(positionOf(n), "this alias stands inside its own anchor", "remove it")
			return false
		case total.values > maxExpandedValues || total.bytes > maxExpandedBytes:
			d.add(positionOf(n), fmt.Sprintf("with its aliases written out, the file has more than %d values or %d MiB", maxExpandedValues, maxExpandedBytes>>20), tooLongFix)
			return false
		}
		for _, child := range n.Content {
			if !walk(child) {
				return false
			}
		}
		if n.Anchor != "" {
			anchors[n] = extent{total.values - before.values, total.bytes - before.bytes}
		}
		return true
	}
	return walk(root)
}
