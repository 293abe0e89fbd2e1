package policy

import (
	"cmp"
	"path/filepath"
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

// usedLabels has the labels that rules go by. Each has the values that they ask for.
type usedLabels map[string][]string

func labelsOf(rules []adaptive.Rule) usedLabels {
	used := usedLabels{}
	add := func(m *adaptive.Match) {
		for name, values := range m.Labels {
			used[name] = append(used[name], values...)
		}
	}
	for i := range rules {
		add(&rules[i].Match)
		for j := range rules[i].Overrides {
			add(&rules[i].Overrides[j].Match)
		}
		for _, dimension := range rules[i].Per {
			if name, ok := strings.CutPrefix(dimension, "labels."); ok && used[name] == nil {
				used[name] = nil
			}
		}
	}
	return used
}

// respeller returns a function that gives a text the spelling of one of words, if the two have the
// same loose form. A spreadsheet turns free into Free unasked.
func respeller(words []string, loose func(string) string) func(string) string {
	spellings, exact := map[string]string{}, map[string]bool{}
	for _, word := range words {
		spellings[loose(word)], exact[word] = word, true
	}
	return func(text string) string {
		if len(words) == 0 || exact[text] {
			return text
		}
		return cmp.Or(spellings[loose(text)], text)
	}
}
