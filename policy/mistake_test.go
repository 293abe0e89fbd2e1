package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// In each text ‸ marks where the one mistake is to be reported.
func TestEachMistakeHasItsPositionCauseAndFix(t *testing.T) {
	const rule = "rules:\n  - name: a\n    limit: 1/s\n    "
	for text, words := range map[string]string{
		"‸":                                         "the file is empty; write rules: []",
		"‸# only a comment\n---\n":                  "the file is empty",
		"‸x-a: 1":                                   "empty but for its x- fields",
		"rules:‸":                                   "rules has no value; write []",
		"‸- name: a":                                "the file is a list, and must be a mapping",
		"rules: ‸{name: a}":                         "rules is a mapping, and must be a list",
		"‸rule: []":                                 `unknown field "rule" in the file; did you mean rules?`,
		"rules: []\n‸---\nresources: []":            "a second document",
		"rules: []\n# caf‸\xe9":                     "0xE9 is not UTF-8",
		"r‸\x00u\x00":                               "save the file as UTF-8",
		"rules: []\r\n# é‸\x1b[0m":                  "U+001B is a control character",
		"‸%TAG ! x\n---\nrules: []":                 "%TAG",
		"rules:\n‸\t- name: a":                      "indented with a tab",
		"rules:\n  - name: a\n‸\tlimit: 1":          "indented with a tab",
		"‸```yaml\nrules: []\n```":                  "Markdown",
		"rules:\n  - name:\u00a0a\n    ‸limit: 1/s": "on the line above, replace the no-break space",
		"x-a: &a [‸*a]":                             "inside its own anchor",

		"rules:\n  - name: a\n    ‸limt: 1/s":               "did you mean limit?",
		"rules:\n  - ‸name: a":                              "there is no limit",
		"rules:\n  - name: a\n   ‸limit: 1/s":               "line the field up",
		"rules:\n  - name: a\n      ‸limit: 1/s":            "cannot begin a field",
		"rules:\n  - name: a\n    ‸limit 1/s\n    burst: 2": "write name: value",
		"rules:\n  - {name: a, limit: 1/s, ‸burst:2}":       "put a space after the colon",
		"rules:\n  - {name: a, limit: 1/s, per: key, ‸x}":   "a comma ends a value",
		"rules:\n  - {name: ‸\"\", limit: 1/s}":             "name is empty",
		"rules:\n  - {name: 名前, limit: ‸5/M}":               `limit "5/M" has M`,
		"rules: []\n‸\u00a0\u00a0resources: []":             "no-break space",
		"rules:\n  - ‸name：a":                               "replace ： (U+FF1A)",

		"rules:\n  - {name: a, limit: 5, algorithm: ‸concurency}":                     "did you mean concurrency?",
		"rules:\n  - {name: \u00e9, limit: 1/s}\n  - {‸name: e\u0301, limit: 1/s}":    "an earlier rule is also named",
		"rules:\n  - &a {name: a, limit: 1/s}\n  - ‸*a":                               "an earlier rule is also named",
		"x-a: &a {limit: ‸5/M}\nrules: [{<<: *a, name: a}, {<<: *a, name: b}]":        "minute or a month",
		rule + "algorithm: fixed_window\n    ‸Burst: 5":                               "a fixed_window rule has no burst",
		rule + "overrides:\n      - {match: {key: a}, ‸limit: 5}":                     "has no period",
		rule + "overrides:\n      - {limit: 2/s, when: ‸{zone: UTC}}":                 "no days, hours",
		rule + "overrides:\n      - {limit: 2/s, when: {days: ‸[]}}":                  "empty list",
		rule + "overrides:\n      - {limit: 2/s, ‸mach: {key: a}}":                    "did you mean match?",
		rule + "overrides:\n      - {limit: 2/s, when: {days: mon, zone: ‸Mars/Eos}}": "Area/City",

		rule + "‸Limit: 2/s":                       `"Limit" is given twice, first on line 3`,
		rule + "‸colour: red":                      "use one of name, match, per",
		rule + "burst: ‸0":                         `burst "0" is zero`,
		rule + "burst: ‸2.5":                       "not a whole number",
		rule + "max_wait: ‸0":                      "use on_limit: reject",
		rule + "max_wait: 1s\n    on_limit: ‸wiat": "did you mean wait?",
		rule + "shared: ‸maybe":                    "neither true nor false",
		rule + "per: [key, ‸user]":                 `per cannot be "user"`,
		rule + "<<: ‸5":                            "must be a mapping",
		rule + "match:‸":                           "match has no value",
		rule + "match: ‸{}":                        "match is empty",
		rule + "match: ‸/api":                      `match is "/api", and must be a mapping`,
		rule + "match: {labels: ‸{}}":              "labels is empty",
		rule + "match: {key: ‸[]}":                 "key is an empty list",
		rule + "match: {key: [a, ‸null]}":          "put it in quotes",
		rule + "match: {labels: {plan: ‸~}}":       `label "plan" is ~`,
		rule + "match: {labels: {a: b, ‸a: c}}":    "given twice",
		rule + "match: {key: ‸!admin }":            "YAML tag",
		rule + "match: {key: ‸“a”}":                "curly quotes",
		rule + "match:\n      key: ‸a, b":          "looks like a list",
		rule + "‸match: {resource: *}":             `as in "*.png"`,
		rule + "‸match: {resource: *.png}":         `as in "*.png"`,
		rule + "‸match: {resource: *admin}":        `as in "*.png"`,
		rule + "‸match: {resource: /users/{id}}":   "put quotes around a value",
		rule + "‸match: {resource: \"/a}\n":        "never closed",
		rule + "‸match: {key: @a}":                 "put the value in quotes",

		// The parser's own message names an earlier or a later line for these, or none.
		rule + "‸per: [key\n    burst: 2\n":                                   "a bracket is left open",
		rule + "‸per: [key,\n":                                                "a bracket is left open",
		rule + "‸match: {key: \"a}\n  - name: \"b\"\n":                        "never closed",
		rule + "burst: 2\n  - name: b\n ‸- name: c\n# end\n":                  "line the field up",
		rule + "‸burst:2\n    shared: true\n":                                 "with the space",
		"rules:\r\n  - name: a\r\n  - name: b\r\n   ‸limit: 1/s\r\n":          "line the field up",
		"{\"rules\": [\n  {\"name\": \"a\"},\n  ‸{\"name\": \"b\"}\n  {}\n]}": "a comma or a value is missing",
		"‸rules: 'a\nresources: []\n":                                         "never closed",

		"adaptive: {‸alpha: 2}":                                   "alpha",
		"adaptive: {alpha: ‸high}":                                "not a number",
		"identify: {key: ‸X-Key}":                                 `write {header: "X-Key"}`,
		"identify: {key: ‸{}}":                                    "key is empty",
		"identify: {labels: {Zone-A: {‸header: a b}}}":            "not a header's name",
		"identify: {trusted_proxies: [‸10.0.0.0/33]}":             "not an address or a network",
		"resources: [{match: ‸{resource: /a}}]":                   "a pattern or a list",
		"resources: [{match: /a, breaker: {failure_ratio: ‸0}}]":  "is zero",
		"resources: [{match: /a, breaker: {‸failure_ratio: 50}}]": "failure_ratio is 50",
		"resources: [{match: /a, breaker: ‸none}]":                "write off",
		"resources: [{match: /a, fallback: {body: ‸{a: 1}}}]":     "in quotes if it begins with {",
	} {
		before, after, _ := strings.Cut(text, "‸")
		where := fmt.Sprintf("p.yaml:%d:%d: ", 1+strings.Count(before, "\n"), 1+len([]rune(before[strings.LastIndex(before, "\n")+1:])))
		if got := mistakesIn(t, before+after); len(got) != 1 || !strings.HasPrefix(got.Error(), where) || !strings.Contains(got.Error(), words) {
			t.Errorf("in %q\n got %v\nwant %s%s", text, got, where, words)
		}
	}
}

func TestAllMistakesAreReportedInOrder(t *testing.T) {
	var lines []int
	for _, m := range mistakesIn(t, `resources:
  - {match: /a, mode: soft}
rules:
  - name: a
    algorithm: fixed_window
    burst: 5
    limit: 5/fortnight
  - name: a
    colour: red
    limit: 7
`) {
		lines = append(lines, m.Line)
	}
	if want := []int{2, 6, 7, 8, 9, 10}; !slices.Equal(lines, want) {
		t.Errorf("mistakes on lines %v, want %v", lines, want)
	}
}

func TestTheReportIsBounded(t *testing.T) {
	for _, rule := range []string{"{name: a, limit: 1/s}", strings.Repeat("x", 5000)} {
		got := mistakesIn(t, "rules:\n"+strings.Repeat("- "+rule+"\n", 300))
		if len(got) != 100 || got[99].Cause != "there are more mistakes" || len(got.Error()) > 30_000 {
			t.Errorf("%d mistakes in %d bytes, and the last is %v", len(got), len(got.Error()), got[len(got)-1])
		}
	}
}

func TestADamagedFileGivesAValidPolicyOrMistakes(t *testing.T) {
	scraps := []string{"", "\n", " ", "\t", "-", "- ", ":", ": ", ",", "[", "]", "{", "}", "*", "&a ", "*a", "<<: ", "? ", "!", "#", `"`, "~", "0", "---\n", "é", "\r"}
	rapid.Check(t, func(t *rapid.T) {
		text := everyField
		for range rapid.IntRange(1, 3).Draw(t, "edits") {
			from := rapid.IntRange(0, len(text)).Draw(t, "from")
			to := min(len(text), from+rapid.IntRange(0, 12).Draw(t, "length"))
			text = text[:from] + rapid.SampledFrom(scraps).Draw(t, "scrap") + text[to:]
		}
		p, err := Parse("p.yaml", []byte(text))
		if err == nil && p.Validate() != nil {
			t.Fatalf("accepted, but %v", p.Validate())
		} else if err == nil {
			return
		}
		lines := strings.Split(err.Error(), "\n")
		if found, _ := err.(Mistakes); len(found) != len(lines) || found[0].Line < 1 || found[0].Column < 1 { //nolint:errorlint // Parse promises this very type
			t.Fatalf("got %#v", err)
		}
	})
}
