package policy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/adaptived/adaptived/adaptive"
)

// decoder turns one file into a Policy. It finds the mistakes of spelling and
// shape, and leaves those of meaning to [adaptive.Policy.Validate].
type decoder struct {
	report
	text []byte
	root *yaml.Node
	// failed holds the nodes that could not be read. Validate's errors about them
	// are dropped, as they follow from a mistake that is already reported.
	failed map[*yaml.Node]bool
	zones  map[string]*time.Location
	// awaitingZone completes the schedules of the rule that is being read, once its zone is known.
	awaitingZone []func(*time.Location)
	// keysPath is the file that keysNode names, from folder. beforeKeys, if set, is called before it is read.
	folder, keysPath string
	keysNode         *yaml.Node
	beforeKeys       func(path string)
	// overrides counts those of all rules so far.
	overrides int
}

func newDecoder(file string) *decoder {
	return &decoder{report: report{file: file}, folder: filepath.Dir(file), failed: map[*yaml.Node]bool{}, zones: map[string]*time.Location{}}
}

func (d *decoder) decode(data []byte) (adaptive.Policy, error) {
	if d.root = d.parse(data); d.root == nil || !d.checkExpandedSize(d.root) {
		return adaptive.Policy{}, d.err()
	}
	p := d.policy(value{"the file", d.root})
	if d.full() {
		return adaptive.Policy{}, d.err()
	}
	err := d.locate(p.Validate())
	if err == nil {
		p.Keys, err = d.loadKeys(p.Rules)
	}
	if err != nil {
		return adaptive.Policy{}, err
	}
	return p, nil
}

// value is a node, never an alias, with what a message calls it.
type value struct {
	name string
	*yaml.Node
}

func positionOf(n *yaml.Node) position { return position{n.Line, n.Column} }

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// scalarInstead reports a single value where a mapping of one field should be.
func scalarInstead(v value) bool { return v.Kind == yaml.ScalarNode && !isNull(v.Node) }

func (d *decoder) fail(n *yaml.Node, cause, fix string) {
	if !d.full() {
		d.failed[n] = true
		d.add(positionOf(n), cause, fix)
	}
}

// is reports whether v is of the kind that is wanted, and records a mistake if not.
func (d *decoder) is(v value, kind yaml.Kind) bool {
	shape := func(kind yaml.Kind) (noun, fix string) {
		switch kind {
		case yaml.MappingNode:
			return "a mapping", "write its fields as name: value, with a space after the colon"
		case yaml.SequenceNode:
			return "a list", `begin each item with "- "`
		}
		return "a single value", "give one value, in quotes if it begins with { or [ or holds a colon"
	}
	switch {
	case d.full():
	case v.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!float", "!!bool", "!!seq", "!!map"}, v.Tag):
		d.fail(v.Node, fmt.Sprintf("%s has the YAML tag %s", v.name, quote(v.Tag)), "put a value that begins with ! in quotes")
	case isNull(v.Node) && v.Value != "" && kind == yaml.ScalarNode:
		d.fail(v.Node, fmt.Sprintf("%s is %s, which in YAML is no value", v.name, v.Value), "put it in quotes if it is text, or else remove it")
	case isNull(v.Node) && kind == yaml.SequenceNode:
		d.fail(v.Node, v.name+" has no value", "write [] for none, or remove it")
	case isNull(v.Node):
		d.fail(v.Node, v.name+" has no value", "give it one, or remove it")
	case v.Kind != kind:
		got, _ := shape(v.Kind)
		want, fix := shape(kind)
		if v.Kind == yaml.ScalarNode {
			got = quote(v.Value)
			if hint := lookalikeFix(v.Value); hint != "" {
				fix = hint
			}
		}
		d.fail(v.Node, fmt.Sprintf("%s is %s, and must be %s", v.name, got, want), fix)
	default:
		return true
	}
	return false
}

// entry is a name and a value of a mapping.
type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries, then those that its merge keys add.
// Names are compared after normalize.
func (d *decoder) entries(mapping *yaml.Node, normalize func(string) string) []entry {
	type origin struct{ mapping, key *yaml.Node }
	var all []entry
	seen, merged := map[string]origin{}, map[*yaml.Node]bool{}
	var collect func(mapping *yaml.Node)
	collect = func(mapping *yaml.Node) {
		var merges []*yaml.Node
		for pair := range slices.Chunk(mapping.Content, 2) {
			key, v := resolve(pair[0]), resolve(pair[1])
			if d.full() {
				return
			} else if key.Kind != yaml.ScalarNode {
				d.fail(key, "a list or a mapping stands where a name should", "put a value that begins with { in quotes")
			} else if key.Tag == "!!merge" && v.Kind == yaml.SequenceNode {
				merges = append(merges, v.Content...)
			} else if key.Tag == "!!merge" {
				merges = append(merges, v)
			} else if first, repeated := seen[normalize(key.Value)]; !repeated {
				seen[normalize(key.Value)] = origin{mapping, key}
				all = append(all, entry{key, v})
			} else if first.mapping == mapping {
				d.fail(key, fmt.Sprintf("%s is given twice, first on line %d", quote(key.Value), first.key.Line), `keep one, or begin a new item of a list with "- "`)
			}
		}
		for _, source := range merges {
			if source = resolve(source); !merged[source] && d.is(value{"what << merges", source}, yaml.MappingNode) {
				merged[source] = true
				collect(source)
			}
		}
	}
	collect(mapping)
	return all
}

// field is a name that a mapping may have, and the reader of its value.
type field struct {
	name string
	read func(value)
}

// fields reads a mapping, and returns how many entries it has.
func (d *decoder) fields(v value, known ...field) (count int) {
	if !d.is(v, yaml.MappingNode) {
		return 0
	}
	for _, e := range d.entries(v.Node, fold) {
		if v.Node == d.root && strings.HasPrefix(e.key.Value, "x-") {
			continue // x- fields only hold anchors
		}
		count++
		folded := fold(e.key.Value)
		if i := slices.IndexFunc(known, func(f field) bool { return matchesName(folded, f.name) }); i >= 0 {
			known[i].read(value{known[i].name, e.value})
		} else if !d.full() {
			d.unknownField(v, e, known)
		}
	}
	return count
}

func (d *decoder) unknownField(in value, e entry, known []field) {
	names := make([]string, len(known))
	for i, f := range known {
		names[i] = f.name
	}
	word := e.key.Value
	fix := suggest(word, names)
	switch split := in.Style&yaml.FlowStyle != 0 && isNull(e.value) && e.value.Value == ""; {
	case lookalikeFix(word) != "":
		fix = lookalikeFix(word)
	case strings.Contains(word, ":"):
		fix = "put a space after the colon"
	case split && nearest(word, names) < 0:
		fix = "inside { } a comma ends a value, so put the value before it in quotes, or a list in [ ]"
	}
	d.fail(e.key, fmt.Sprintf("unknown field %s in %s", quote(word), in.name), fix)
}

// list reads a list of at most so many items, which may be empty.
func list[T any](d *decoder, v value, itemName string, most int, read func(value) T) []T {
	if !d.is(v, yaml.SequenceNode) || !d.within(v.Node, len(v.Content), most, v.name) || len(v.Content) == 0 {
		return nil
	}
	items := make([]T, 0, len(v.Content))
	for _, n := range v.Content {
		if d.full() {
			break
		}
		items = append(items, read(value{itemName, resolve(n)}))
	}
	return items
}

// oneOrList reads a value, or a list of them.
func oneOrList[T any](d *decoder, v value, read func(value) T) []T {
	if v.Kind != yaml.SequenceNode {
		return []T{read(v)}
	}
	return list(d, v, v.name, maxExpandedValues, read)
}

// alternatives is oneOrList for a condition, where an empty list would be taken
// for no condition at all.
func alternatives[T any](d *decoder, v value, read func(value) T) []T {
	if v.Kind == yaml.SequenceNode && len(v.Content) == 0 {
		d.fail(v.Node, v.name+" is an empty list, which nothing fits", "give it a value, or remove it to fit everything")
	}
	return oneOrList(d, v, read)
}

// scalar reads a single value with parse.
func scalar[T any](d *decoder, v value, parse func(string) (T, *textError)) (result T) {
	if !d.is(v, yaml.ScalarNode) {
		return result
	}
	parsed, f := parse(v.Value)
	if f != nil {
		d.fail(v.Node, fmt.Sprintf("%s %s %s", v.name, quote(v.Value), f.cause), f.fix)
		return result
	}
	return parsed
}

// nonZero is scalar for a field whose zero a Policy takes to mean the default.
func nonZero[T comparable](d *decoder, v value, parse func(string) (T, *textError), fix string) T {
	return scalar(d, v, func(text string) (T, *textError) {
		var zero T
		parsed, f := parse(text)
		if f == nil && parsed == zero {
			f = &textError{"is zero", fix}
		}
		return parsed, f
	})
}

// choice reads the name of one of the options.
func choice[T fmt.Stringer](d *decoder, v value, options ...T) T {
	return scalar(d, v, func(text string) (none T, _ *textError) {
		folded := fold(text)
		if i := slices.IndexFunc(options, func(o T) bool { return matchesName(folded, o.String()) }); i >= 0 {
			return options[i], nil
		}
		names := make([]string, len(options))
		for i, o := range options {
			names[i] = o.String()
		}
		return none, &textError{"is unknown", suggest(text, names)}
	})
}
