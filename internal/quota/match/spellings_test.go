package match

import (
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func canonicalOf(resource string, aliases ...string) []string {
	var s Spellings
	s.Read(resource, aliases)
	return s.AppendCanonical(nil)
}

func TestSpellingsOfOnePathHaveOneCanonicalForm(t *testing.T) {
	for _, spelled := range []string{
		"/api/login", "/API/Login", "/api/login;a=1", "/api;x/login", "/x/..;/api/login", "/api%3Bx/login", "/api;x%2Fy/login",
		"/%41pi/login", "//api/./login/", "/api/login/;", "/x/%2e%2e;/api/login", "/../api/login",
	} {
		if got := canonicalOf("/api/login", spelled); !slices.Equal(got, []string{"/api/login"}) {
			t.Errorf("%s gives %q", spelled, got)
		}
	}
	if got := canonicalOf("/ÉTAT/ΟΔΟΣ\xff", "/état/οδος\xff", "Name"); !slices.Equal(got, []string{"/état/οδοσ\xff"}) {
		t.Errorf("got %q", got)
	}
}

func TestTheQuickTestPassesOnlyCanonicalPaths(t *testing.T) {
	parts := rapid.SampledFrom([]string{"a", "bc", "0-9_z", "x/y", "f.g", "/", ".", "A", "Z", ";", "%", "É", ":"})
	paths := rapid.Map(rapid.SliceOfN(parts, 0, 8), func(parts []string) string { return "/" + strings.Join(parts, "") })
	for seed := range 20_000 {
		p := paths.Example(seed)
		want := p == path.Clean(p) && !strings.ContainsAny(p, "AZ;%É") && !strings.Contains(p, "/.")
		if got := isCanonical(p); got != want {
			t.Fatalf("isCanonical(%q) = %v", p, got)
		}
		if got := string(appendClean(nil, p)); got != path.Clean(p) {
			t.Fatalf("%q is cleaned to %q", p, got)
		}
	}
}
