package adaptive

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/internal/quota/match"
	"github.com/adaptived/adaptived/internal/support/callerkey"
)

// Unreachable returns nil, or a [PolicyErrors] with the parts of a valid policy that no
// request can match. A Limiter takes such a policy, and logs a warning.
func (p Policy) Unreachable() error {
	var mistakes PolicyErrors
	rules, exempt := location{mistakes: &mistakes}.in("rules"), exemptions(p.Resources)
	for i := range p.Rules {
		r, at := &p.Rules[i], rules.item(i)
		at.in("match").checkReachable(&r.Match)
		if len(r.Match.Resource) > 0 && !slices.ContainsFunc(r.Match.Resource, func(pattern string) bool { return !exempt[pattern] }) {
			at.in("match").in("resource").fail("the rule can never match, since its resources are exempt", "remove the rule or the exemption")
		}
		always := map[string]int{}
		for j := range r.Overrides {
			o, at := &r.Overrides[j], at.in("overrides").item(j)
			at.in("match").checkReachable(&o.Match)
			if field := disjointField(&r.Match, &o.Match); field != "" {
				at.in("match").fail("the override can never match, since its rule matches no call with that "+field, "widen the rule, or write another")
			}
			id := fmt.Sprintf("%q", o.Match)
			if first, repeated := always[id]; repeated {
				at.fail(fmt.Sprintf("the override can never match, since override %d takes the same calls first", first+1), "put this one first, or remove it")
			} else if o.When == nil {
				always[id] = j
			}
		}
	}
	if len(mistakes) > 0 {
		return mistakes
	}
	return nil
}

func exemptions(resources []Resource) map[string]bool {
	exempt := map[string]bool{}
	for i := range resources {
		for _, pattern := range resources[i].Match {
			// Under a wildcard, an entry that spells out more may take some calls back.
			exempt[pattern] = resources[i].Exempt && isLiteral(pattern)
		}
	}
	return exempt
}

func isLiteral(pattern string) bool {
	return !strings.Contains(pattern, "*") && match.Template(pattern) == pattern
}

var wordBeforePath = regexp.MustCompile(`^([A-Z][A-Z,|]+) +/`)

func (s location) checkReachable(m *Match) {
	for _, pattern := range m.Resource {
		method, path := match.CutMethod(match.Template(pattern))
		never := fmt.Sprintf("%.60q can never match, since ", pattern)
		switch word := wordBeforePath.FindStringSubmatch(path); {
		case word != nil:
			s.in("resource").fail(never+word[1]+" is not a method", "write one, as in POST /login, or list several under method")
		case strings.HasPrefix(path, "/") && strings.Contains(path, "?"):
			s.in("resource").fail(never+"a path is matched without its query", "remove the ? and what follows it")
		case method != "" && m.Method != nil && !overlap(match.Fitting(method), match.Fitting(m.Method...)):
			s.in("resource").fail(never+"method does not list "+method, "give the method in one place")
		}
	}
	for _, pattern := range m.Key {
		if network, err := netip.ParsePrefix(pattern); err == nil && string(callerkey.AppendAddress(nil, network.Addr())) != pattern {
			s.in("key").fail(fmt.Sprintf("the key %q can never match, since it is a network and a key is text", pattern), "write address: "+pattern)
		}
	}
}

// disjointField names a field in which no call fits both, if it is plain that there is one.
func disjointField(rule, override *Match) string {
	switch {
	case rule.Method != nil && override.Method != nil && !overlap(match.Fitting(rule.Method...), match.Fitting(override.Method...)):
		return "method"
	case rule.Priority != nil && override.Priority != nil && !overlap(rule.Priority, override.Priority):
		return "priority"
	case disjoint(rule.Address, override.Address, netip.Prefix.Overlaps):
		return "address"
	case disjoint(rule.Resource, override.Resource, mayShareAResource):
		return "resource"
	}
	return ""
}

func overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(v T) bool { return slices.Contains(b, v) })
}

// disjoint says no of long lists, which would take too long to compare.
func disjoint[T any](a, b []T, overlaps func(T, T) bool) bool {
	const mostPairs = 100
	return len(a) > 0 && len(b) > 0 && len(a) <= mostPairs/len(b) && !slices.ContainsFunc(a, func(x T) bool {
		return slices.ContainsFunc(b, func(y T) bool { return overlaps(x, y) })
	})
}

// mayShareAResource compares what two patterns spell out before their first wildcards.
func mayShareAResource(a, b string) bool {
	start := func(pattern string) string {
		_, path := match.CutMethod(match.Template(pattern))
		if end := strings.IndexAny(path, "*{;%"); end >= 0 {
			path = path[:end]
		}
		return strings.TrimSuffix(strings.ToLower(path), "/")
	}
	a, b = start(a), start(b)
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}
