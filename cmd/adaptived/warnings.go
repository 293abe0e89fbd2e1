package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// gatewayTimeout is the least time that a gateway in deploy/ waits for /auth before it fails open.
const gatewayTimeout = 2 * time.Second

// warnings lists what is likely to be wrong in a valid policy, and may be right.
func warnings(p *adaptive.Policy) (found []string) {
	keys := keysCheck{p, map[string]map[string]bool{}}
	for i := range p.Rules {
		r := &p.Rules[i]
		warn := func(texts ...string) {
			for _, text := range texts {
				found = append(found, fmt.Sprintf("rule %q %s", r.Name, text))
			}
		}
		if r.MaxWait >= gatewayTimeout {
			warn(fmt.Sprintf("has max_wait %v, and the shipped gateway files and example clients let a call through after as little as %v; "+
				"lower max_wait, or raise your callers' timeouts above it", r.MaxWait, gatewayTimeout))
		}
		warn(keys.warnings(&r.Match)...)
		for _, o := range r.Overrides {
			if warn(keys.warnings(&o.Match)...); o.When != nil && !o.When.End.IsZero() && o.When.End.Before(time.Now()) {
				warn("has an override that ended at " + o.When.End.Format(time.RFC3339) + "; remove it")
			}
		}
	}
	return found
}

// keysCheck compares what rules ask for with the policy's keys.
type keysCheck struct {
	*adaptive.Policy
	// values has those of each label that has been asked for.
	values map[string]map[string]bool
}

func (c keysCheck) warnings(m *adaptive.Match) (found []string) {
	if c.Keys == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(m.Labels)) {
		if !c.Keys.HasLabel(name) {
			if c.Identify.LabelHeaders[name] == "" {
				found = append(found, fmt.Sprintf("goes by the label %q, which is neither a column of the keys file nor under identify", name))
			}
			continue
		}
		if c.values[name] == nil {
			c.values[name] = c.Keys.Values(name)
		}
		for _, value := range m.Labels[name] {
			if !strings.Contains(value, "*") && !c.values[name][value] {
				found = append(found, fmt.Sprintf("asks for the %s %q, which no key in the file has", name, value))
			}
		}
	}
	return found
}
