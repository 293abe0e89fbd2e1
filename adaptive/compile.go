package adaptive

import (
	"cmp"
	"maps"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/circuit"
	"github.com/adaptived/adaptived/internal/overload"
	"github.com/adaptived/adaptived/internal/quota"
	"github.com/adaptived/adaptived/internal/quota/match"
	"github.com/adaptived/adaptived/internal/support/callerkey"
)

// compiledPolicy is a valid Policy, arranged for deciding calls. It never changes.
type compiledPolicy struct {
	rules quota.RuleSet
	// resources has a selector for each pattern, in order of precedence, and
	// entryOfPattern the entry that it belongs to.
	resources      *match.Matcher
	entryOfPattern []*resourceEntry
	entries        map[string]*resourceEntry
	// unlisted is the entry of the resources that the policy has none for.
	unlisted *resourceEntry
	// spellings holds a *match.Spellings for each call that is looking for its entry.
	spellings sync.Pool

	refusals   map[string]*Refusal
	listedKeys int
	hash       string
	tuning     Option
	identify   Identify
	// named has the resources that the policy spells out with no *.
	named map[string]bool
}

// resourceEntry is how a call's resource is treated.
type resourceEntry struct {
	// name is empty for the resources that the policy has no entry for.
	name     string
	pool     *overload.Pool
	exempt   bool
	hasMode  bool
	mode     Mode
	priority Priority
	maxWait  time.Duration
	fallback *degrade.Response
	// breaker is nil if it is off, or if each route has its own.
	breaker         *circuit.Circuit
	breakerSettings breakerSettings
}

// compile completes c's policy, and takes over from the old one what lives on:
// spent quota, counts, breakers and pools.
func (l *Limiter) compile(c *config, policy Policy, old *compiledPolicy) {
	c.named, c.identify, c.unlisted = map[string]bool{}, policy.Identify.canonical(), old.unlisted
	rules := make([]quota.Rule, len(policy.Rules))
	var patterns []string
	for i := range policy.Rules {
		rules[i] = policy.Rules[i].forEngine()
		c.noteNames(rules[i].Match.Resource)
		patterns = append(patterns, rules[i].Match.Resource...)
		for _, limit := range rules[i].Limits {
			patterns = append(patterns, limit.Match.Resource...)
			if limit.Spec != nil {
				c.noteNames(limit.Match.Resource)
			}
		}
	}
	c.rules = l.quotas.Compile(rules, policy.Keys, callerkey.IsCredentialsHeader(c.identify.KeyHeader), &old.rules)
	l.routes.ShowWords(patterns)
	fingerprint := policyFingerprint(rules, c.identify, policy.Resources)
	l.quotas.Announce(&c.rules, fingerprint)
	c.refusals = compileRefusals(&policy)
	if c.hash = policyHash(fingerprint, &policy, c.refusals); policy.Keys != nil {
		c.listedKeys = policy.Keys.Len()
	}
	if err := policy.Unreachable(); err != nil {
		l.settings.logger.Warn("a part of the policy can never match", "error", err)
	}
	l.compileResources(c, policy.Resources, old)
}

func (l *Limiter) compileResources(c *config, resources []Resource, old *compiledPolicy) {
	type choice struct {
		pattern     string
		entry       *resourceEntry
		specificity int
	}
	var choices []choice
	c.entries = make(map[string]*resourceEntry, len(resources))
	for i := range resources {
		r := &resources[i]
		name := strings.Join(r.Match, ", ")
		e := l.newEntry(name, r, cmp.Or(old.entries[name], c.unlisted), c)
		c.entries[name] = e
		patterns := resourcePatterns(r.Match)
		c.noteNames(patterns)
		for _, pattern := range patterns {
			choices = append(choices, choice{pattern, e, match.Specificity(pattern)})
		}
	}
	slices.SortStableFunc(choices, func(a, b choice) int { return b.specificity - a.specificity })
	selectors := make([]match.Selector, len(choices))
	for i, choice := range choices {
		selectors[i].Resource = []string{choice.pattern}
		c.entryOfPattern = append(c.entryOfPattern, choice.entry)
	}
	c.resources = match.NewMatcher(selectors)
	c.spellings.New = func() any { return new(match.Spellings) }
}

func (l *Limiter) newEntry(name string, r *Resource, old *resourceEntry, c *config) *resourceEntry {
	e := &resourceEntry{name: name, pool: l.overload.Main, exempt: r.Exempt, priority: r.Priority, maxWait: r.MaxWait}
	if r.Mode != nil {
		e.hasMode, e.mode = true, *r.Mode
	}
	if r.Fallback != nil {
		e.fallback = new(*r.Fallback)
	}
	if r.Isolate {
		if e.pool = old.pool; e.pool == l.overload.Main {
			e.pool = l.overload.Isolate(name, c.poolSettings(c.modeOf(e)))
		}
	}
	if !r.NoBreaker && !r.Exempt {
		e.breaker, e.breakerSettings = l.breakerOfEntry(name, r.Breaker, old)
	}
	return e
}

func (p *compiledPolicy) noteNames(patterns []string) {
	for _, pattern := range patterns {
		if !strings.Contains(pattern, "*") {
			_, path := match.CutMethod(pattern)
			p.named[path] = true
		}
	}
}

// forEngine fills in r's defaults, and copies what the engine keeps.
func (r *Rule) forEngine() quota.Rule {
	algorithm := r.algorithm()
	limit := func(l Limit, burst int) quota.Limit {
		to := quota.Limit{Text: l.String(), Inherited: l.kind == noLimit, OnLimit: r.OnLimit}
		if l.kind == perPeriod || l.kind == atOnce {
			to.Spec = new(l.spec(algorithm, burst, r.Zone))
		}
		return to
	}
	limits := append(make([]quota.Limit, 0, 1+len(r.Overrides)), limit(r.Limit, r.Burst))
	for i := range r.Overrides {
		o := &r.Overrides[i]
		to := limit(o.Limit, o.Burst)
		if to.Match = o.Match.selector(); o.OnLimit != nil {
			to.OnLimit = *o.OnLimit
		}
		if o.When != nil {
			to.When = new(quota.Schedule(*o.When))
			to.When.Days, to.When.Zone = slices.Clone(to.When.Days), cmp.Or(to.When.Zone, r.Zone)
			to.When.Start, to.When.End = to.When.Start.UTC(), to.When.End.UTC()
		}
		limits = append(limits, to)
	}
	return quota.Rule{
		Name: r.Name, Match: r.Match.selector(), Per: r.Per, Algorithm: algorithm, Limits: limits, Periods: r.windowPeriods(),
		MaxWait: cmp.Or(r.MaxWait, DefaultMaxWait), Shared: r.Shared, OnOutage: r.OnOutage,
		Counts: r.Counts, Refund: slices.Clone(r.Refund), Zone: r.Zone,
	}
}

func (m *Match) selector() match.Selector {
	s := match.Selector{Resource: resourcePatterns(m.Resource), Key: slices.Clone(m.Key), Labels: maps.Clone(m.Labels)}
	s.Method, s.Address = slices.Clone(m.Method), unmapped(m.Address)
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
		// To net/http, {$} ends a path.
		if directory, cut := strings.CutSuffix(pattern, "/{$}"); cut {
			pattern = directory + "/"
			all = append(all, pattern)
		}
		if bare, cut := strings.CutSuffix(pattern, "/"); cut && bare != "" && bare != "*" {
			all = append(all, bare)
		}
	}
	return all
}

// unmapped copies networks. An address is compared in its IPv4 form, so they take that too.
func unmapped(networks []netip.Prefix) []netip.Prefix {
	networks = slices.Clone(networks)
	for i, network := range networks {
		if network.Addr().Is4In6() && network.Bits() >= 96 {
			networks[i] = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
		}
	}
	return networks
}

func (id Identify) canonical() Identify {
	id.TrustedProxies, id.LabelHeaders = unmapped(id.TrustedProxies), maps.Clone(id.LabelHeaders)
	id.AddressHeader = textproto.CanonicalMIMEHeaderKey(id.AddressHeader)
	id.KeyHeader = textproto.CanonicalMIMEHeaderKey(id.KeyHeader)
	id.PriorityHeader = textproto.CanonicalMIMEHeaderKey(id.PriorityHeader)
	for name, header := range id.LabelHeaders {
		id.LabelHeaders[name] = textproto.CanonicalMIMEHeaderKey(header)
	}
	return id
}
