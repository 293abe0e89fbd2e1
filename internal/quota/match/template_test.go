package match_test

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/internal/quota/match"
)

func TestPlaceholdersAgreeWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		patterns := rapid.SliceOfN(words(6, "/", "{id}", "a", "*", "b", "/"), 1, 8).Draw(t, "patterns")
		selectors := make([]match.Selector, len(patterns))
		for i, pattern := range patterns {
			selectors[i].Resource = []string{"/" + pattern}
		}
		m := match.NewMatcher(selectors)
		for range 10 {
			path := "/" + words(9, "/", "a", "b").Draw(t, "path")
			found := m.Any(nil, &match.Query{Resource: path})
			for i, pattern := range patterns {
				want := regexp.MustCompile("^/" + strings.NewReplacer("*", ".*", "{id}", "[^/]+").Replace(pattern) + "$").MatchString(path)
				got := len(found) > 0 && int(found[0]) == i
				if got != want {
					t.Fatalf("/%s fits %s: %t", pattern, path, got)
				} else if got {
					found = found[1:]
				}
			}
		}
	})
}

func TestEachRoutersPlaceholders(t *testing.T) {
	for written, want := range map[string]string{
		"/users/{id}": "/users/{}", "/users/:id/posts": "/users/{}/posts", "/users/<int:id>": "/users/{}", "/u/{id:[0-9]{1,9}}": "/u/{}",
		"GET /files/{path...}": "GET /files/*", "/files/<path:name>": "/files/*", "/v1/{name}:cancel": "/v1/{}:cancel",
		"/f/{a}.{b}": "/f/{}.{}", "/v1/jobs:list": "/v1/jobs:list", "job:{id}": "job:{id}",
	} {
		if got := match.Template(written); got != want {
			t.Errorf("%s is %s, want %s", written, got, want)
		}
	}
}

func TestNetworksAgreeWithNetip(t *testing.T) {
	addresses := rapid.Custom(func(t *rapid.T) netip.Addr {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		address, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.SampledFrom([]byte{0x20, 0x89, 0x9a, 0xaf}), size, size).Draw(t, "bytes"))
		return address
	})
	rapid.Check(t, func(t *rapid.T) {
		base, address := addresses.Draw(t, "base"), addresses.Draw(t, "address")
		var selectors []match.Selector
		var want int
		for bits := range base.BitLen() + 1 {
			network := netip.PrefixFrom(base, bits)
			if selectors = append(selectors, match.Selector{Address: []netip.Prefix{network}}); network.Contains(address) {
				want++
			}
		}
		m := match.NewMatcher(selectors)
		if got := m.Any(nil, &match.Query{Address: string(match.AppendAddress(nil, address))}); len(got) != want || len(m.Any(nil, new(match.Query))) > 0 {
			t.Fatalf("%v is in the networks %v of %v, want %d", address, got, base, want)
		}
	})
}

func FuzzPatterns(f *testing.F) {
	f.Add("POST /a/{id}/*.{ext}", "/a/1/b/c.d")
	f.Fuzz(func(t *testing.T, pattern, resource string) {
		m := match.NewMatcher([]match.Selector{{Resource: []string{pattern}}})
		if _, without := m.First("", resource); without {
			if _, with := m.First("POST", resource); !with {
				t.Errorf("%q fits %q only without a method", pattern, resource)
			}
		}
	})
}
