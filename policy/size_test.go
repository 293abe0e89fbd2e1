package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/adaptive"
)

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

const (
	oneRule  = "rules:\n- name: a\n  limit: 1/s\n"
	tinyRule = "- {name: r%[1]d, limit: 1/s}\n"
)

// oversized are files past a limit, by the words of their refusal.
func oversized() map[string]string {
	return map[string]string{
		"larger than 8 MiB":     strings.Repeat("\n", maxBytes+1),
		"there are 10001 rules": "rules: [" + strings.Repeat("a,", adaptive.MaxRules+1) + "]",
		"there are 33 labels":   oneRule + "  match: {labels: {" + numbered(33, "l%d: %d, ") + "}}",
		"100010 overrides": oneRule + "  overrides: [" + strings.Repeat("{limit: 2/s, match: {key: a}},", 10) + "]\n" +
			"- {name: b, limit: 1/s, overrides: &b [" + strings.Repeat("a,", adaptive.MaxOverrides) + "]}\n- {name: c, limit: 1/s, overrides: *b}",
		"nested too deeply":   strings.Repeat("{a: ", 10_001),
		"aliases written out": "x-0: &a0 a\n" + numbered(40, "x-%[2]d: &a%[2]d [*a%[1]d, *a%[1]d]\n") + "rules: *a40",
		"2000000 values":      "x-0: &a0 {}\n" + numbered(40, "x-%[2]d: &a%[2]d {<<: [*a%[1]d, *a%[1]d]}\n") + "rules: [*a40]",
		"or 32 MiB":           "x-a: &a " + strings.Repeat("a", 100_000) + "\n" + oneRule + "  match: {key: [" + strings.Repeat("*a,", 400) + "]}",
	}
}

func TestFilesPastALimitAreRefused(t *testing.T) {
	t.Parallel()
	for words, text := range oversized() {
		if got := mistakesIn(t, text); len(got) != 1 || !strings.Contains(got.Error(), words) {
			t.Errorf("got %.400v, want %s", got, words)
		}
	}
}

func TestAFileAtTheLimitsLoads(t *testing.T) {
	t.Parallel()
	text := "rules:\n" + numbered(adaptive.MaxRules, tinyRule)
	text += strings.Repeat(" ", maxBytes-len(text))
	if got := len(parsed(t, text).Rules); got != adaptive.MaxRules {
		t.Errorf("got %d rules", got)
	}
}

func BenchmarkParse(b *testing.B) {
	run := func(name, text string, good bool) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for data := []byte(text); b.Loop(); {
				if _, err := Parse("p.yaml", data); (err == nil) != good {
					b.Fatal(err)
				}
			}
		})
	}
	run("10,000 rules", "rules:\n"+numbered(adaptive.MaxRules, `  - name: r%d
    match: {resource: /a/%d/*, labels: {plan: [free, trial]}}
    per: [key]
    limit: 100/s
    overrides: [{match: {key: [a, b]}, limit: unlimited}]
`), true)
	run("8 MiB of keys", oneRule+"  match:\n    key:\n"+numbered(maxBytes/19-10, "    - cust-%07[1]d\n"), true)
	for words, text := range oversized() {
		run("refuse "+words, text, false)
	}
}

func BenchmarkParseKeys(b *testing.B) {
	for _, rows := range []int{100_000, 1_000_000, maxKeys} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			b.ReportAllocs()
			for data := []byte("key,plan,customer\n" + numbered(rows, "sk-%024[1]d,free,c%[1]d\n")); b.Loop(); {
				if _, err := parseKeys("keys.csv", data, usedLabels{"plan": {"free"}}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
