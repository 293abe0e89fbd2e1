package adaptive

import (
	"cmp"
	"maps"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/quota/match"
)

// plan is a valid Policy, arranged for deciding calls. It never changes.
type plan struct {
	rules     []*plannedRule
	ruleIndex *match.Index
	// resourceIndex has a selector for each pattern, in order of precedence, and
	// entryOfPattern the entry that it belongs to.
	resourceIndex  *match.Index
	entryOfPattern []*resourceEntry
	entries        map[string]*resourceEntry

	tuning   Option
	identify Identify
	named    map[string]bool
	// readsResource says that some rule goes by the resource.
	readsResource bool
}

// resourceEntry is how a call's resource is treated.
type resourceEntry struct {
	// name is empty for the resources that the policy has no entry for.
	name     string
	pool     *pool
	exempt   bool
	hasMode  bool
	mode     Mode
	priority Priority
	fallback *degrade.Response
	// breakers is nil if the breaker is off.
	breakers *breaker.Set
	trip     tripSettings
}

// fill completes c's plan, and takes over from the old one what lives on: spent
// quota, counts, breakers and control loops.
func (c *config) fill(l *Limiter, policy Policy, old *plan) {
	c.named = map[string]bool{}
	c.identify = policy.Identify.canonical()

	oldRules := make(map[string]*plannedRule, len(old.rules))
	for _, r := range old.rules {
		oldRules[r.name] = r
	}
	selectors := make([]match.Selector, len(policy.Rules))
	for i := range policy.Rules {
		r := &policy.Rules[i]
		c.rules = append(c.rules, planRule(r, oldRules[r.Name], l.keys))
		selectors[i] = r.Match.selector()
		c.noteNames(selectors[i].Resource)
		c.readsResource = c.readsResource || r.readsResource()
	}
	c.ruleIndex = match.NewIndex(selectors)
	retireTracks(old.rules, c.rules)
	c.fillResources(l, policy.Resources, old)
}

func (c *config) fillResources(l *Limiter, resources []Resource, old *plan) {
	type choice struct {
		pattern string
		entry   *resourceEntry
	}
	var choices []choice
	c.entries = make(map[string]*resourceEntry, len(resources))
	for i := range resources {
		r := &resources[i]
		name := strings.Join(r.Match, ", ")
		e := l.newEntry(name, r, cmp.Or(old.entries[name], &l.unlisted), c)
		c.entries[name] = e
		patterns := resourcePatterns(r.Match)
		c.noteNames(patterns)
		for _, pattern := range patterns {
			choices = append(choices, choice{pattern, e})
		}
	}
	// A name beats a pattern that spells out as much.
	precedence := func(pattern string) int {
		stars := strings.Count(pattern, "*")
		return 2*(len(pattern)-stars) - min(stars, 1)
	}
	slices.SortStableFunc(choices, func(a, b choice) int { return precedence(b.pattern) - precedence(a.pattern) })
	selectors := make([]match.Selector, len(choices))
	for i, choice := range choices {
		selectors[i].Resource = []string{choice.pattern}
		c.entryOfPattern = append(c.entryOfPattern, choice.entry)
	}
	c.resourceIndex = match.NewIndex(selectors)
}

func (l *Limiter) newEntry(name string, r *Resource, old *resourceEntry, c *config) *resourceEntry {
	e := &resourceEntry{name: name, pool: l.pools.main, exempt: r.Exempt, priority: r.Priority, trip: tripSettingsOf(r.Breaker)}
	if r.Mode != nil {
		e.hasMode, e.mode = true, *r.Mode
	}
	if r.Fallback != nil {
		e.fallback = new(*r.Fallback)
	}
	if r.Isolate {
		if e.pool = old.pool; e.pool == l.pools.main {
			e.pool = l.pools.newPool(name, c, c.modeOf(e))
		}
	}
	switch {
	case r.NoBreaker || r.Exempt:
	case old.name != "" && old.breakers != nil && old.trip == e.trip:
		e.breakers = old.breakers
	default:
		e.breakers, _ = breaker.NewSet(e.trip.over(l.breakerSettings)) // the policy is valid
		e.breakers.Tick()
	}
	return e
}

func (p *plan) noteNames(patterns []string) {
	for _, pattern := range patterns {
		if !strings.Contains(pattern, "*") {
			p.named[pattern] = true
		}
	}
}

// entryFor returns the policy's entry for a resource, or else unlisted.
func (p *plan) entryFor(resource string, unlisted *resourceEntry) *resourceEntry {
	var room [16]int32
	if found := match.All[Label](p.resourceIndex, room[:0], resource, "", 0, nil); len(found) > 0 {
		return p.entryOfPattern[found[0]]
	}
	return unlisted
}

func (r *Rule) readsResource() bool {
	return len(r.Match.Resource) > 0 || slices.Contains(r.Per, "resource") ||
		slices.ContainsFunc(r.Overrides, func(o Override) bool { return len(o.Match.Resource) > 0 })
}

func (m *Match) selector() match.Selector {
	s := match.Selector{Resource: resourcePatterns(m.Resource), Key: slices.Clone(m.Key), Labels: maps.Clone(m.Labels)}
	for name, values := range s.Labels {
		s.Labels[name] = slices.Clone(values)
	}
	for _, p := range m.Priority {
		s.Priorities |= 1 << (p - Low)
	}
	return s
}

// resourcePatterns lets /login/ match /login too, which is what a cleaned path says.
func resourcePatterns(patterns []string) []string {
	all := slices.Clone(patterns)
	for _, pattern := range patterns {
		if bare, cut := strings.CutSuffix(pattern, "/"); cut && bare != "" && bare != "*" {
			all = append(all, bare)
		}
	}
	return all
}

func (id Identify) canonical() Identify {
	id.TrustedProxies, id.LabelHeaders = slices.Clone(id.TrustedProxies), maps.Clone(id.LabelHeaders)
	for i, network := range id.TrustedProxies {
		// A peer's address is compared in its IPv4 form.
		if network.Addr().Is4In6() && network.Bits() >= 96 {
			id.TrustedProxies[i] = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
		}
	}
	id.KeyHeader = textproto.CanonicalMIMEHeaderKey(id.KeyHeader)
	id.PriorityHeader = textproto.CanonicalMIMEHeaderKey(id.PriorityHeader)
	for name, header := range id.LabelHeaders {
		id.LabelHeaders[name] = textproto.CanonicalMIMEHeaderKey(header)
	}
	return id
}
