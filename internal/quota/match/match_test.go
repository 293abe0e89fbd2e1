package match_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/internal/quota/match"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil { // the command line overrides it
			panic(err)
		}
	}
	os.Exit(m.Run())
}

type label = match.Label

type call struct {
	resource, key string
	priority      int8
	labels        []label
}

func (c *call) all(ix *match.Index, dst []int32) []int32 {
	return ix.All(dst, c.resource, c.key, c.priority, c.labels)
}

func naiveFits(pattern, text string) bool {
	switch {
	case pattern == "":
		return text == ""
	case pattern[0] == '*':
		return naiveFits(pattern[1:], text) || text != "" && naiveFits(pattern, text[1:])
	}
	return text != "" && pattern[0] == text[0] && naiveFits(pattern[1:], text[1:])
}

func (c *call) naiveAll(selectors []match.Selector, dst []int32) []int32 {
	fits := func(patterns []string, text string, present bool) bool {
		return len(patterns) == 0 || present && slices.ContainsFunc(patterns, func(p string) bool { return naiveFits(p, text) })
	}
	values := map[string]string{}
	for _, l := range slices.Backward(c.labels) {
		values[l.Name] = l.Value
	}
	for i, s := range selectors {
		ok := fits(s.Resource, c.resource, true) && fits(s.Key, c.key, true) && (s.Priorities == 0 || s.Priorities>>(c.priority+1)&1 == 1)
		for name, patterns := range s.Labels {
			value, present := values[name]
			ok = ok && fits(patterns, value, present)
		}
		if ok {
			dst = append(dst, int32(i))
		}
	}
	return dst
}

func words(longest int, pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, longest), func(s []string) string { return strings.Join(s, "") })
}

func patterns() *rapid.Generator[string] { return words(7, "*", "a", "b", "*", "ab", "\xff", " ") }
func texts() *rapid.Generator[string]    { return words(10, "a", "b", "ab", "\xff", " ", "*") }

func TestFitsAgreesWithTheReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			pattern, text := patterns().Draw(t, "pattern"), texts().Draw(t, "text")
			if got := match.Fits(pattern, text); got != naiveFits(pattern, text) {
				t.Fatalf("Fits(%q, %q) = %v", pattern, text, got)
			}
		}
	})
}

func TestAllAgreesWithTheReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// A small set of patterns makes selectors share patterns, and so the index deep.
		poolSize := rapid.SampledFrom([]int{2, 8, 60}).Draw(t, "pool size")
		pool := rapid.SampledFrom(rapid.SliceOfN(patterns(), poolSize, poolSize).Draw(t, "pool"))
		list := rapid.SliceOfN(pool, 0, rapid.SampledFrom([]int{1, 3, 20}).Draw(t, "longest list"))
		name := rapid.SampledFrom([]string{"", "a", "b", "c", "d", "e", "f", "g"})
		labels := rapid.MapOfN(name, list, 0, rapid.SampledFrom([]int{0, 1, 8}).Draw(t, "most labels"))
		selectors := make([]match.Selector, rapid.SampledFrom([]int{80, 20, 5, 3, 1, 0}).Draw(t, "selectors"))
		for i := range selectors {
			selectors[i] = match.Selector{
				Resource:   list.Draw(t, "resource"),
				Key:        list.Draw(t, "key"),
				Priorities: rapid.SampledFrom([]uint8{0, 0, 0, 1, 6, 8, 15}).Draw(t, "priorities"),
				Labels:     labels.Draw(t, "labels"),
			}
		}
		ix := match.NewIndex(selectors)

		text := rapid.OneOf(texts(), rapid.Custom(func(t *rapid.T) string {
			return strings.ReplaceAll(pool.Draw(t, "pattern"), "*", words(2, "a", "b").Draw(t, "filler"))
		}))
		for range 10 {
			c := call{resource: text.Draw(t, "resource"), key: text.Draw(t, "key"), priority: rapid.Int8Range(-1, 2).Draw(t, "priority")}
			for range rapid.IntRange(0, 12).Draw(t, "labels") {
				c.labels = append(c.labels, label{name.Draw(t, "name"), text.Draw(t, "value")})
			}
			want := c.naiveAll(selectors, []int32{99, 0})
			dst := append(make([]int32, 0, len(want)), 99, 0)
			if got := c.all(ix, dst); !slices.Equal(got, want) || &got[0] != &dst[0] {
				t.Fatalf("%+v: got %v, want %v in the room given", c, got, want)
			}
		}
	})
}

func TestEveryShapeIsFoundWithoutAllocating(t *testing.T) {
	for _, s := range shapes() {
		t.Run(s.name, func(t *testing.T) {
			selectors := s.selectors(1000)
			ix, c := match.NewIndex(selectors), s.call(737)
			want := c.naiveAll(selectors, nil)
			if got := c.all(ix, nil); !slices.Equal(got, want) || !slices.Contains(got, 737) {
				t.Fatalf("got %v, want %v, with 737", got, want)
			}
			// Short strings made from bytes stay on the stack only if nothing lets them escape.
			resource, key, value := []byte(c.resource), []byte(c.key), []byte("spare")
			kept := new(make([]int32, 0, 32))
			t.Cleanup(func() { *kept = nil }) // puts it on the heap
			allocs := testing.AllocsPerRun(10, func() {
				var dst [32]int32
				labels := [4]label{3: {"spare", string(value)}}
				copy(labels[:], c.labels)
				*kept = ix.All((*kept)[:0], string(resource), string(key), 0, labels[:])
				if !slices.Equal(ix.All(dst[:0], string(resource), string(key), 0, labels[:]), *kept) {
					t.Error("the answer changed")
				}
			})
			if allocs != 0 {
				t.Errorf("%v allocations", allocs)
			}
		})
	}
}

// Going back over the text, or down the index once for each way there, would not finish.
func TestManyStarsAgainstALongText(t *testing.T) {
	text := strings.Repeat("a", 8<<10)
	var list []string
	var selectors []match.Selector
	for i := range 40 {
		list = append(list, strings.Repeat("*a", i+1)+"*")
		selectors = append(selectors, match.Selector{Resource: []string{list[i] + "b*"}})
	}
	c, labels := call{resource: text}, map[string][]string{}
	for i := range 12 {
		labels[fmt.Sprint(i)] = list
		c.labels = append(c.labels, label{fmt.Sprint(i), text})
	}
	selectors = append(selectors, slices.Repeat([]match.Selector{{Labels: labels}}, 6)...)
	if got, want := c.all(match.NewIndex(selectors), nil), []int32{40, 41, 42, 43, 44, 45}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if match.Fits(list[39]+"b*", text) {
		t.Error("a pattern with a b fits a text without one")
	}
}
