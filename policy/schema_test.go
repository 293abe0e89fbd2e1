package policy

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

func compiledSchema() *jsonschema.Schema {
	return jsonschema.NewCompiler().MustCompile("../docs/policy.schema.json")
}

func validate(t *testing.T, schema *jsonschema.Schema, text string) error {
	var document any
	check(t, yaml.Unmarshal([]byte(text), &document))
	return schema.Validate(must(jsonschema.UnmarshalJSON(strings.NewReader(string(must(json.Marshal(document)))))))
}

// TestSchemaAndParserKnowTheSameNames puts a wrong word at each position in the
// schema, and compares the names that the parser then offers with the schema's.
func TestSchemaAndParserKnowTheSameNames(t *testing.T) {
	const wrong, here = "qqqqqq", "HERE"
	offered := func(text string) []string {
		for _, m := range mistakesIn(t, text) {
			if names, ok := strings.CutPrefix(m.Fix, "use one of "); ok && strings.Contains(m.Cause, wrong) {
				return slices.Sorted(strings.SplitSeq(names, ", "))
			}
		}
		return nil
	}
	reference, compared := string(must(os.ReadFile("../docs/policy.md"))), 0
	compare := func(text string, want []string) {
		compared++
		if slices.Sort(want); !slices.Equal(offered(text), want) {
			t.Errorf("in %s the parser offers %v, and the schema %v", text, offered(text), want)
		}
		for _, name := range want {
			if !strings.Contains(reference, name) {
				t.Errorf("docs/policy.md lacks %s", name)
			}
		}
	}
	var walk func(s *jsonschema.Schema, frame string)
	walk = func(s *jsonschema.Schema, frame string) {
		at := func(text string) string { return strings.Replace(frame, here, text, 1) }
		for _, part := range slices.Concat([]*jsonschema.Schema{s.Ref}, s.AllOf, s.AnyOf) {
			if part != nil {
				walk(part, frame)
			}
		}
		if item, ok := s.Items.(*jsonschema.Schema); ok {
			walk(item, at("["+here+"]"))
		}
		if label, ok := s.AdditionalProperties.(*jsonschema.Schema); ok {
			walk(label, at("{label: "+here+"}"))
		}
		if len(s.Properties) > 0 {
			compare(at("{"+wrong+": 1}"), slices.Collect(maps.Keys(s.Properties)))
		}
		for name, field := range s.Properties {
			walk(field, at("{"+name+": "+here+"}"))
		}
		// breaker: off is a switch, which the parser does not offer as a choice.
		if s.Enum != nil && !slices.Contains(s.Enum.Values, "off") {
			var names []string
			for _, name := range s.Enum.Values {
				names = append(names, name.(string))
			}
			compare(at(wrong), names)
		}
	}
	if walk(compiledSchema(), here); compared < 20 {
		t.Errorf("only %d positions were compared", compared)
	}
}

func TestSamplesAndTheReferenceSuitParserAndSchema(t *testing.T) {
	texts := []string{everyField}
	for _, path := range must(filepath.Glob(samples + "/*.yaml")) {
		texts = append(texts, string(must(os.ReadFile(path))))
	}
	for _, block := range regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindAllSubmatch(must(os.ReadFile("../docs/policy.md")), -1) {
		texts = append(texts, string(block[1]))
	}
	if len(texts) < 1+6+4 {
		t.Errorf("found only %d policies", len(texts))
	}
	schema := compiledSchema()
	t.Chdir(samples) // for the keys file
	for _, text := range texts {
		parsed(t, text)
		if err := validate(t, schema, text); err != nil {
			t.Errorf("%v\nin %s", err, text)
		}
	}
}

func TestSchemaAndParserRefuseTheSameMistakes(t *testing.T) {
	schema := compiledSchema()
	for _, edit := range [][2]string{
		{"rules:", "rulez:"}, {"    limit: 100/s\n", ""}, {"100/s", "fast"}, {"burst: 200", "burst: 0"}, {"250ms", "250"}, {"[a, b]", "[]"},
		{"[key, ", "[user, "}, {"sat, sun", "sat, son"}, {"22:00", "25:00"}, {"0.7", "1.7"}, {"1.3", "1"}, {"0.4", "0"}, {"203", "99"},
		{"breaker: off", "breaker: none"}, {"{header: X-Api-Key}", "X-Api-Key"}, {"{match: {key: [partner-1, partner-2]}, ", "{"},
	} {
		text := strings.Replace(everyField, edit[0], edit[1], 1)
		if found := mistakesIn(t, text); validate(t, schema, text) == nil {
			t.Errorf("the schema takes %q, of which the parser says %v", edit[1], found)
		}
	}
}
