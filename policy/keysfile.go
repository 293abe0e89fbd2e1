package policy

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
)

// keysSection notes where the keys are. They are read once the rest of the policy is.
func (d *decoder) keysSection(v value) {
	const fix = "write {file: keys.csv}"
	if scalarInstead(v) {
		d.fail(v.Node, "keys does not say what "+quote(v.Value)+" is", fix)
		return
	}
	d.requireEntries(v, fix)
	d.fields(v, field{"file", func(v value) {
		if d.keysNode, d.keysPath = v.Node, d.word(v); d.keysPath != "" && !filepath.IsAbs(d.keysPath) {
			d.keysPath = filepath.Join(d.folder, d.keysPath)
		}
	}})
}

// loadKeys returns nil if the policy names no file.
func (d *decoder) loadKeys(rules []adaptive.Rule) (*adaptive.Keys, error) {
	if d.keysPath == "" {
		return nil, nil
	}
	if d.beforeKeys != nil {
		d.beforeKeys(d.keysPath)
	}
	data, err := readFile(d.keysPath, maxKeysBytes)
	if err != nil {
		d.fail(d.keysNode, "the keys were not read: "+err.Error(), "give a path from the policy's folder")
		return nil, d.err()
	}
	return parseKeys(d.keysPath, data, labelsOf(rules))
}

// labelsOf lists the labels that rules go by.
func labelsOf(rules []adaptive.Rule) []string {
	names := map[string][]string{}
	for i := range rules {
		maps.Copy(names, rules[i].Match.Labels)
		for _, o := range rules[i].Overrides {
			maps.Copy(names, o.Match.Labels)
		}
		for _, dimension := range rules[i].Per {
			if name, ok := strings.CutPrefix(dimension, "labels."); ok {
				names[name] = nil
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}
