package policy

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	maxDepth = 64
	// maxEntries leaves room for an anchor of its own to each rule.
	maxEntries = 2 * adaptive.MaxRules
	// What a file may come to with its aliases written out.
	maxExpandedValues = 2_000_000
	maxExpandedBytes  = 4 * MaxBytes

	tooDeep    = "lists and mappings are nested too deeply"
	tooDeepFix = "check the brackets and the indentation: a policy needs about 10 levels"
	tooLongFix = "remove some: per, a label or a * can cover many callers at once"
)

// checkWrittenSize refuses a file whose tree would not fit in memory, before
// the parser builds it: a node takes about 200 bytes, and can be written in one.
// It counts the punctuation that makes nodes, wherever that stands, so a comma
// in a comment counts too.
func (d *decoder) checkWrittenSize() bool {
	var count valueCount
	for i := range d.text {
		// The parser's time grows with the square of the number of these.
		if i == count.lineStart && bytes.HasPrefix(d.text[i:], []byte("%TAG")) {
			d.add(d.positionAt(i), "a policy has no use for a %TAG directive", "remove it")
			return false
		}
		if count.step(d.text, i); count.values <= MaxValues {
			continue
		}
		if len(count.brackets) > MaxValues/10 {
			d.add(d.positionAt(i), tooDeep, tooDeepFix)
		} else {
			d.add(d.positionAt(i), fmt.Sprintf("the file holds more than %d values", MaxValues), tooLongFix)
		}
		return false
	}
	return true
}

type valueCount struct {
	values   int
	brackets []byte
	// paid is set while an entry in braces has been counted and has yet to show its colon.
	paid bool
	// written is set once the line has more than its indentation.
	written       bool
	lineStart     int
	commentColumn int
}

func (c *valueCount) step(text []byte, i int) {
	spaceAt := func(i int) bool { return i < 0 || i >= len(text) || text[i] <= ' ' }
	switch b := text[i]; b {
	case '[', '{':
		c.brackets = append(c.brackets, b)
		fallthrough
	case ',':
		c.values++
		if c.paid = bytes.HasSuffix(c.brackets, []byte("{")); c.paid {
			c.values++
		}
	case ']', '}':
		c.brackets, c.paid = c.brackets[:max(0, len(c.brackets)-1)], false
	case ':', '?':
		if spaceAt(i-1) || spaceAt(i+1) || bytes.IndexByte([]byte(`"'[]{},`), text[i-1]) >= 0 {
			if !c.paid {
				c.values += 2
			}
			c.paid = false
		}
	case '-':
		if spaceAt(i + 1) {
			c.values++
		}
	case '&':
		if spaceAt(i-1) || text[i-1] == ',' {
			c.values++
		}
	case '#':
		// The parser keeps three nodes' worth for each comment, or block of them in one column.
		if column := i - c.lineStart; spaceAt(i-1) && (c.written || column != c.commentColumn) {
			c.values, c.commentColumn = c.values+3, column
		}
	case '\n', '\r':
		c.lineStart, c.written = i+1, false
	}
	if !c.written && !spaceAt(i) {
		if c.written = true; text[i] != '#' {
			c.commentColumn = -1
		}
	}
}

// within reports whether v has at most so many things, and says so if it has
// more. Validate would too, but only once they had all been built.
func (d *decoder) within(v *yaml.Node, count, most int, things string) bool {
	if count > most {
		d.fail(v, fmt.Sprintf("there are %d %s, and may be at most %d", count, things, most), tooLongFix)
	}
	return count <= most
}

// extent is the size of a node with its aliases written out.
type extent struct{ values, bytes int }

// checkExpandedSize refuses alias bombs, cycles and deep nesting, so that the
// rest of the decoder can follow aliases freely.
func (d *decoder) checkExpandedSize(root *yaml.Node) bool {
	anchors := map[*yaml.Node]extent{}
	var total extent
	var walk func(n *yaml.Node, depth int) bool
	walk = func(n *yaml.Node, depth int) bool {
		before, own, complete := total, extent{1, len(n.Value)}, true
		if n.Kind == yaml.AliasNode {
			own, complete = anchors[n.Alias]
		}
		total = extent{total.values + own.values, total.bytes + own.bytes}
		switch {
		case !complete:
			d.add(positionOf(n), "this alias stands inside its own anchor", "remove it")
			return false
		case depth > maxDepth:
			d.add(positionOf(n), tooDeep, tooDeepFix)
			return false
		case total.values > maxExpandedValues || total.bytes > maxExpandedBytes:
			d.add(positionOf(n), fmt.Sprintf("aliases expand the file to more than %d values or %d MiB", maxExpandedValues, maxExpandedBytes>>20), "use fewer aliases, or shorter anchors")
			return false
		}
		for _, child := range n.Content {
			if !walk(child, depth+1) {
				return false
			}
		}
		if n.Anchor != "" {
			anchors[n] = extent{total.values - before.values, total.bytes - before.bytes}
		}
		return true
	}
	return walk(root, 0)
}
