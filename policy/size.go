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
	paid   bool
	quotes quoting
	// unsure is set once a bracket may have been mere text, so that any entry may be in braces.
	unsure bool
	// inName is set within an anchor or an alias, which a colon ends with no space.
	inName bool
	// written is set once the line has more than its indentation.
	written       bool
	lineStart     int
	commentColumn int
}

func (c *valueCount) step(text []byte, i int) {
	spaceAt := func(i int) bool { return i < 0 || i >= len(text) || text[i] <= ' ' }
	afterMark := func() bool { return bytes.IndexByte([]byte(`"'[]{},`), text[i-1]) >= 0 }
	inText, afterName := c.quotes.step(text, i), c.inName
	c.inName = text[i] == '&' || text[i] == '*' || c.inName && !spaceAt(i) && bytes.IndexByte([]byte(":?,/."), text[i]) < 0
	switch b := text[i]; b {
	case '[', '{':
		c.unsure = c.unsure || inText
		c.brackets = append(c.brackets, b)
		fallthrough
	case ',':
		c.values++
		if c.paid = c.unsure || bytes.HasSuffix(c.brackets, []byte("{")); c.paid {
			c.values++
		}
	case ']', '}':
		c.unsure = c.unsure || inText
		c.brackets, c.paid = c.brackets[:max(0, len(c.brackets)-1)], false
	case ':', '?':
		if afterName || spaceAt(i-1) || spaceAt(i+1) || afterMark() {
			if !c.paid {
				c.values += 2
			} else if c.unsure {
				c.values++ // in a list, the pair is a mapping of its own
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
		if column := i - c.lineStart; (spaceAt(i-1) || afterMark()) && (c.written || column != c.commentColumn) {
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

// quoting follows where quotes, a comment or a tag may be open. Only the parser
// knows for sure: a quote within plain text opens nothing.
type quoting struct{ double, single, comment, tag, escaped bool }

// step reports whether text[i] may be inside one.
func (q *quoting) step(text []byte, i int) bool {
	opens := func() bool { return i == 0 || text[i-1] <= ' ' || bytes.IndexByte([]byte("[{,:?'"), text[i-1]) >= 0 }
	switch b := text[i]; b {
	case '"':
		q.double = q.double && q.escaped || opens()
	case '\'':
		q.single = opens() || q.single && i+1 < len(text) && text[i+1] == b
	case '#':
		q.comment = true
	case '!':
		q.tag = true
	case ' ', '\t':
		q.tag = false
	case '\n', '\r':
		q.comment, q.tag = false, false
	}
	q.escaped = text[i] == '\\' && !q.escaped
	return q.double || q.single || q.comment || q.tag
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
