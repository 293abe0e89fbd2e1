package quota

import (
	"maps"
	"slices"

	"github.com/adaptived/adaptived/internal/quota/match"
)

// NotGiven names what a call lacks, and a rule or one of its overrides goes by.
type NotGiven struct {
	Rule string `json:"rule"`
	// Override is a number from 1, or 0 for the rule itself.
	Override int `json:"override,omitempty"`
	// Needs has "method", "address" or "label.NAME".
	Needs []string `json:"needs"`
}

// optionalSelector returns s if it goes by something that a call may leave out, and otherwise nil.
func optionalSelector(s match.Selector) *match.Selector {
	if len(s.Labels) == 0 && len(s.Address) == 0 && !s.ReadsMethod() {
		return nil
	}
	return new(s)
}

// maxNotGiven keeps the answer short where thousands of overrides go by one label.
const maxNotGiven = 20

// findNotGiven lists the rules and overrides that might fit the request if it said more, and the
// rules that it met and whose per it leaves empty.
func (r *Reservation) findNotGiven(s *subject) (found []NotGiven) {
	try := func(rule *rule, override int, selector *match.Selector) {
		if selector == nil || len(found) == maxNotGiven {
			return
		}
		rest, needs := withoutAbsent(*selector, s.Request)
		if len(needs) > 0 && len(match.NewMatcher([]match.Selector{r.rules.withKeySpellings(rest)}).Any(nil, &s.query)) > 0 {
			found = append(found, NotGiven{rule.name, override, needs})
		}
	}
	for _, rule := range r.rules.rules {
		if !slices.Contains(r.matched, rule.id) {
			try(rule, 0, rule.limits[0].selector)
			continue
		}
		if needs := rule.absentDimensions(s, byMethod); len(needs) > 0 && len(found) < maxNotGiven {
			found = append(found, NotGiven{rule.name, 0, needs})
		}
		for i := 1; i < len(rule.limits); i++ {
			try(rule, i, rule.limits[i].selector)
		}
	}
	return found
}

// withoutAbsent takes out of s the conditions on what request does not give, and names those.
func withoutAbsent(s match.Selector, request *Request) (_ match.Selector, absent []string) {
	if request.Method == "" && s.ReadsMethod() {
		absent, s.Method, s.Resource = append(absent, "method"), nil, slices.Clone(s.Resource)
		for i, pattern := range s.Resource {
			_, s.Resource[i] = match.CutMethod(pattern)
		}
	}
	if !request.Address.IsValid() && len(s.Address) > 0 {
		absent, s.Address = append(absent, "address"), nil
	}
	s.Labels = maps.Clone(s.Labels)
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		if !slices.ContainsFunc(request.Labels, func(l Label) bool { return l.Name == name }) {
			absent = append(absent, "label."+name)
			delete(s.Labels, name)
		}
	}
	return s, absent
}

// absentDimensions names the entries of per, from the given field on, that s leaves empty.
func (r *rule) absentDimensions(s *subject, from field) (absent []string) {
	for i := range r.per {
		if d := &r.per[i]; d.field >= from && d.of(s, s.Key, s.Resource) == "" {
			absent = append(absent, d.parameter())
		}
	}
	return absent
}
