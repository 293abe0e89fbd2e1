package policy

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/adaptived/adaptived/adaptive"
)

func TestAKeysFileIsReadHoweverItIsSaved(t *testing.T) {
	const clean = "key,plan,owner\nk-1,free,Zoë\nk-2,pro,\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"clean": clean, "BOM and CRLF": "\ufeff" + crlf, "CR": strings.ReplaceAll(clean, "\n", "\r"), "semicolons": "sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
		"UTF-16 with tabs": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(crlf, ",", "\t"))),
		"typed":            "Our keys,,\n\n Key , PLAN, owner,\n \"k-1\", Free\u00a0, Zoe\u0308,\n,,,\nk-2,pro",
		"row numbers":      ",plan,key,owner\n0,free,k-1,Zoë\n1,pro,k-2,\n",
		"hashes":           fmt.Sprintf("Key SHA256,plan,owner\n%x,free,Zoë\n%X,pro,\n", sha256.Sum256([]byte("k-1")), sha256.Sum256([]byte("k-2"))),
	} {
		keys, err := parseKeys("k.csv", []byte(text), usedLabels{"plan": {"free"}})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		labels, _ := keys.AppendLabels(nil, "k-1")
		labels, _ = keys.AppendLabels(labels, "k-2")
		if _, listed := keys.AppendLabels(nil, "k-3"); listed || keys.Len() != 2 || fmt.Sprint(labels) != "[{plan free} {owner Zoë} {plan pro}]" {
			t.Errorf("%s: %d keys, with %v", name, keys.Len(), labels)
		}
	}
}

func TestMistakesInAKeysFile(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "1:1: no line names a column key",
		"token,plan\na,b":                "1:1: no line names a column key",
		"title\nkey,plan\na,x\nb,x\na,y": `5:1: the key "a" is given twice`,
		"key\nsk-0123456789secret\nsk-0123456789secret": `3:1: the key "sk-012345678"... is given twice`,
		"key,plan\n,free":            "2:1: the row has no key",
		"key,plan\na,free,more":      "2:8: the row has more cells",
		"key,plan\na;free":           "2:1: the row is not parted",
		"key,plan\n\"a,free\nb,pro":  "a quote is out of place",
		"key,plan\na,caf\xe9":        "2:3: the cell is not UTF-8",
		"key,plan\n1.23457E+15,free": "has rounded",
		"key,plan\nBearer a,free":    "begins with a scheme",
		"key_sha256\nabc":            "is not a SHA-256",
		"key,key_sha256\n":           "two columns of keys",
		"key,plan,plan\n":            `two columns "plan"`,
	} {
		if _, err := parseKeys("k.csv", []byte(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestKeysGrowWithoutLosingAny(t *testing.T) {
	const count = 10_000
	keys := adaptive.NewKeys([]string{"owner"}, false)
	for i := range count {
		check(t, keys.Add(fmt.Sprint("key-", i), fmt.Sprint(i)))
	}
	for i := range count + 1 {
		if labels, listed := keys.AppendLabels(nil, fmt.Sprint("key-", i)); listed != (i < count) || listed && labels[0].Value != fmt.Sprint(i) {
			t.Fatalf("key %d has %v", i, labels)
		}
	}
}

func FuzzKeys(f *testing.F) {
	f.Add([]byte("title\nkey;plan\na;\"b\"\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if keys, err := parseKeys("k.csv", data, usedLabels{"plan": {"free"}}); (keys == nil) == (err == nil) {
			t.Errorf("got %v and %v", keys, err)
		} else if keys != nil && len(keys.Values("plan")) > keys.Len() {
			t.Error("there are more plans than keys")
		}
	})
}

const byPlan = `
keys: {file: keys.csv}
identify: {key: {header: Authorization}}
rules: [{name: r, per: [key], limit: 2/h, overrides: [{match: {labels: {plan: pro}}, limit: 5/h}]}]`

func TestAKeyGetsItsPlanAndAnyOtherCountsAsItsAddress(t *testing.T) {
	folder := t.TempDir()
	write(t, filepath.Join(folder, "keys.csv"), "key,plan\nada,pro\n123.abc,pro\n192.0.2.9,pro\n")
	p := must(Parse(filepath.Join(folder, "p.yaml"), []byte(byPlan)))
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithPolicy(p))
		admit(t, l, from("192.0.2.1", "bearer  ada"), 2)
		expect(t, l, from("192.0.2.2", "ada"), 3, "r")
		expect(t, l, from("192.0.2.1", "header:123.abc"), 5, "r")
		expect(t, l, from("192.0.2.9", "192.0.2.9"), 5, "r")
		admit(t, l, from("192.0.2.1", "Bearer made-up"), 1)
		admit(t, l, from("192.0.2.1", "header:192.0.2.9"), 1)
		claimsAPlan := from("192.0.2.1", "another")
		claimsAPlan.Labels = []adaptive.Label{{Name: "plan", Value: "pro"}}
		expect(t, l, claimsAPlan, 0, "r")
		if e := must(l.Explain(t.Context(), adaptive.Request{Key: "192.0.2.1"})); e.Decision != "refuse" || *e.Listed {
			t.Errorf("of the address: %+v", e)
		}
		if e := must(l.Explain(t.Context(), adaptive.Request{Key: "ada"})); !*e.Listed || e.Labels["plan"] != "pro" {
			t.Errorf("of a listed key: %+v", e)
		}
	})
}

func TestTheKeysFileIsReloadedLikeThePolicy(t *testing.T) {
	// A long file is told to have changed by its size and time.
	for _, blank := range []string{"", strings.Repeat("\n", 2*smallFile)} {
		folder := t.TempDir()
		keys, path := filepath.Join(folder, "keys.csv"), filepath.Join(folder, "p.yaml")
		write(t, keys, "key,plan\n"+blank+"ada,free\n")
		write(t, path, byPlan)
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t)
			defer must(watch(l, path, nil)).Close()
			change := func(rows string) adaptive.PolicyStatus {
				write(t, keys, "key,plan\n"+blank+rows)
				time.Sleep(2 * time.Second)
				return l.Status().Policy
			}
			ada, first := from("192.0.2.1", "ada"), l.Status().Policy
			expect(t, l, ada, 2, "r")
			if s := change("ada,pro\nada,free\n"); !strings.Contains(s.Error, "twice") || s.Hash != first.Hash {
				t.Errorf("after a bad file: %+v", s)
			}
			expect(t, l, ada, 0, "r")
			if s := change("ada,pro\nbob,pro\n"); s.Error != "" || s.Keys != 2 || s.Hash == first.Hash || s.Reloads != 2 {
				t.Errorf("after a good file: %+v", s)
			}
			expect(t, l, ada, 3, "r")
		})
	}
}
