package policy

import (
	"net/netip"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
)

const defaultFix = "give a value above zero, or remove it for the default"

func (d *decoder) policy(v value) (p adaptive.Policy) {
	sections := d.fields(v,
		field{"adaptive", func(v value) { p.Adaptive = d.tuning(v) }},
		field{"identify", func(v value) { p.Identify = d.identify(v) }},
		field{"keys", d.keysSection},
		field{"refusal", func(v value) { p.Refusal = d.refusal(v) }},
		field{"rules", func(v value) { p.Rules = list(d, v, "a rule", adaptive.MaxRules, d.rule) }},
		field{"resources", func(v value) { p.Resources = list(d, v, "an entry of resources", adaptive.MaxResources, d.resource) }},
	)
	if sections == 0 && len(v.Content) > 0 && len(d.mistakes) == 0 {
		d.fail(v.Node, "the file is empty but for its x- fields", emptyFix)
	}
	return p
}

func (d *decoder) tuning(v value) (t adaptive.Tuning) {
	d.fields(v,
		field{"mode", func(v value) { t.Mode = d.mode(v) }},
		field{"alpha", func(v value) { t.Alpha = d.setting(v, parseRatio) }},
		field{"beta", func(v value) { t.Beta = d.setting(v, parseRatio) }},
		field{"min_qps", func(v value) { t.MinQPS = d.setting(v, parseCount) }},
		field{"max_qps", func(v value) { t.MaxQPS = d.setting(v, parseCount) }},
	)
	return t
}

func (d *decoder) setting(v value, parse func(string) (float64, *textError)) *float64 {
	if number := scalar(d, v, parse); !d.failed[v.Node] {
		return &number
	}
	return nil
}

func (d *decoder) identify(v value) (id adaptive.Identify) {
	d.fields(v,
		// An empty list trusts nothing, so it must not become nil.
		field{"trusted_proxies", func(v value) { id.TrustedProxies = append([]netip.Prefix{}, oneOrList(d, v, d.network)...) }},
		field{"address", func(v value) { id.AddressHeader = d.header(v) }},
		field{"key", func(v value) { id.KeyHeader = d.header(v) }},
		field{"priority", func(v value) { id.PriorityHeader = d.header(v) }},
		field{"labels", func(v value) { id.LabelHeaders = labels(d, v, d.header) }},
	)
	return id
}

func (d *decoder) header(v value) (header string) {
	if scalarInstead(v) {
		d.fail(v.Node, v.name+" does not say where to read "+quote(v.Value), "write {header: "+quote(v.Value)+"}")
		return ""
	}
	d.fields(v, field{"header", func(v value) { header = d.word(v) }})
	d.requireEntries(v, "write {header: NAME}")
	return header
}

func (d *decoder) requireEntries(v value, fix string) {
	if v.Kind == yaml.MappingNode && len(v.Content) == 0 {
		d.fail(v.Node, v.name+" is empty", fix)
	}
}

// labels reads a mapping whose names are those of labels.
func labels[T any](d *decoder, v value, read func(value) T) map[string]T {
	if !d.is(v, yaml.MappingNode) {
		return nil
	}
	entries := d.entries(v.Node, normalName)
	if !d.within(v.Node, len(entries), adaptive.MaxLabels, "labels") {
		return nil
	}
	byName := make(map[string]T, len(entries))
	for _, e := range entries {
		byName[normalName(e.key.Value)] = read(value{"label " + quote(e.key.Value), e.value})
	}
	return byName
}

func (d *decoder) rule(v value) (r adaptive.Rule) {
	d.fields(v,
		field{"name", func(v value) { r.Name = normalName(d.word(v)) }},
		field{"match", func(v value) { r.Match = d.match(v) }},
		field{"per", func(v value) { r.Per = oneOrList(d, v, d.dimension) }},
		field{"algorithm", func(v value) {
			r.Algorithm = choice(d, v, adaptive.TokenBucket, adaptive.LeakyBucket, adaptive.FixedWindow, adaptive.SlidingWindow, adaptive.Concurrency)
		}},
		field{"limit", func(v value) { r.Limit = scalar(d, v, parseLimit) }},
		field{"counts", func(v value) { r.Counts = choice(d, v, adaptive.CountCost, adaptive.CountCalls, adaptive.CountTokens) }},
		field{"refund", func(v value) { r.Refund = oneOrList(d, v, func(v value) string { return strings.ToLower(d.word(v)) }) }},
		field{"zone", func(v value) { r.Zone = scalar(d, v, d.zone) }},
		field{"burst", func(v value) { r.Burst = d.burst(v) }},
		field{"on_limit", func(v value) { r.OnLimit = d.onLimit(v) }},
		field{"max_wait", func(v value) {
			r.MaxWait = nonZero(d, v, parseDuration, "use on_limit: reject for no wait, or a time such as 500ms")
		}},
		field{"shared", func(v value) { r.Shared = scalar(d, v, parseSwitch) }},
		field{"on_outage", func(v value) { r.OnOutage = choice(d, v, adaptive.EnforceShare, adaptive.AllowAll, adaptive.RefuseAll) }},
		field{"refusal", func(v value) { r.Refusal = d.refusal(v) }},
		field{"overrides", func(v value) { r.Overrides = d.overridesOfRule(v) }},
	)
	for _, complete := range d.awaitingZone {
		complete(r.Zone)
	}
	d.awaitingZone = nil
	return r
}

func (d *decoder) overridesOfRule(v value) []adaptive.Override {
	if d.overrides > adaptive.MaxOverrides {
		d.failed[v.Node] = true // reported at an earlier rule
		return nil
	}
	if d.overrides += len(v.Content); !d.within(v.Node, d.overrides, adaptive.MaxOverrides, "overrides up to this rule") {
		return nil
	}
	return list(d, v, "an override", adaptive.MaxOverrides, d.override)
}

func (d *decoder) override(v value) (o adaptive.Override) {
	d.fields(v,
		field{"match", func(v value) { o.Match = d.match(v) }},
		field{"when", func(v value) { o.When = d.schedule(v) }},
		field{"limit", func(v value) { o.Limit = scalar(d, v, parseLimit) }},
		field{"burst", func(v value) { o.Burst = d.burst(v) }},
		field{"on_limit", func(v value) { o.OnLimit = new(d.onLimit(v)) }},
	)
	return o
}

func (d *decoder) match(v value) (m adaptive.Match) {
	const fix = "give it a condition, or remove it to fit everything"
	d.requireEntries(v, fix)
	d.fields(v,
		field{"resource", func(v value) { m.Resource = d.patterns(v) }},
		field{"method", func(v value) {
			m.Method = alternatives(d, v, func(v value) string { return strings.ToUpper(d.word(v)) })
		}},
		field{"key", func(v value) { m.Key = d.patterns(v) }},
		field{"address", func(v value) { m.Address = alternatives(d, v, d.network) }},
		field{"priority", func(v value) { m.Priority = alternatives(d, v, d.priority) }},
		field{"labels", func(v value) {
			d.requireEntries(v, fix)
			m.Labels = labels(d, v, d.patterns)
		}},
	)
	return m
}

// patterns keeps each as it is typed. Where an accent is typed apart from its
// letter, it adds the composed form, which is what clients send.
func (d *decoder) patterns(v value) []string {
	patterns := alternatives(d, v, func(v value) string {
		if v.Style == 0 && strings.Contains(v.Value, ", ") {
			d.fail(v.Node, v.name+" "+quote(v.Value)+" looks like a list", "put a list in [ ], or a single value in quotes")
		}
		return d.literal(v)
	})
	for _, pattern := range patterns {
		if composed := norm.NFC.String(pattern); composed != pattern {
			patterns = append(patterns, composed)
		}
	}
	return patterns
}

// dimension reads an item of per. Validate refuses one that is unknown.
func (d *decoder) dimension(v value) string {
	kind, label, dotted := strings.Cut(d.word(v), ".")
	kind = strings.ToLower(strings.TrimSpace(kind))
	if !dotted {
		return kind
	} else if kind == "label" { // as /allow spells it
		kind = "labels"
	}
	return kind + "." + normalName(label)
}

func (d *decoder) resource(v value) (r adaptive.Resource) {
	d.fields(v,
		field{"match", func(v value) {
			if v.Kind == yaml.MappingNode {
				d.fail(v.Node, "under resources, match is a pattern or a list of them", "write it as in match: /api/*")
				return
			}
			r.Match = d.patterns(v)
		}},
		field{"isolate", func(v value) { r.Isolate = scalar(d, v, parseSwitch) }},
		field{"mode", func(v value) { r.Mode = d.mode(v) }},
		field{"priority", func(v value) { r.Priority = d.priority(v) }},
		field{"max_wait", func(v value) {
			r.MaxWait = nonZero(d, v, parseDuration, "remove it to leave the wait to the limiter, or use a time such as 5s")
		}},
		field{"breaker", func(v value) { d.breaker(v, &r) }},
		field{"fallback", func(v value) { r.Fallback = d.fallback(v) }},
		field{"exempt", func(v value) { r.Exempt = scalar(d, v, parseSwitch) }},
	)
	return r
}

func (d *decoder) breaker(v value, r *adaptive.Resource) {
	if v.Kind == yaml.ScalarNode {
		r.NoBreaker = scalar(d, v, func(text string) (bool, *textError) {
			on, f := parseSwitch(text)
			if f != nil {
				f = &textError{"is unknown", "write off, or settings such as {open_for: 10s}"}
			}
			return !on, f
		})
		return
	}
	s := &r.Breaker
	d.fields(v,
		field{"failure_ratio", func(v value) { s.FailureRatio = nonZero(d, v, parseRatio, defaultFix) }},
		field{"min_requests", func(v value) { s.MinRequests = nonZero(d, v, parseWhole, defaultFix) }},
		field{"window", func(v value) { s.Window = nonZero(d, v, parseDuration, defaultFix) }},
		field{"open_for", func(v value) { s.OpenFor = nonZero(d, v, parseDuration, defaultFix) }},
		field{"probe_timeout", func(v value) { s.ProbeTimeout = nonZero(d, v, parseDuration, defaultFix) }},
	)
}

func (d *decoder) fallback(v value) *degrade.Response {
	var r degrade.Response
	d.fields(v,
		field{"status", func(v value) { r.Status = nonZero(d, v, parseWhole, "use 200 to 599") }},
		field{"content_type", func(v value) { r.ContentType = d.literal(v) }},
		field{"body", func(v value) { r.Body = d.body(v) }},
	)
	return &r
}

func (d *decoder) body(v value) string {
	if !d.is(v, yaml.ScalarNode) {
		return ""
	}
	return v.Value
}

func (d *decoder) refusal(v value) *adaptive.Refusal {
	var r adaptive.Refusal
	d.requireEntries(v, "give it a body or headers, or remove it")
	d.fields(v,
		field{"content_type", func(v value) { r.ContentType = d.literal(v) }},
		field{"body", func(v value) { r.Body = d.body(v) }},
		field{"headers", func(v value) {
			if d.is(v, yaml.MappingNode) {
				r.Headers = map[string]string{}
				for _, e := range d.entries(v.Node, strings.ToLower) {
					r.Headers[normalName(e.key.Value)] = d.literal(value{"header " + quote(e.key.Value), e.value})
				}
			}
		}},
	)
	return &r
}

func (d *decoder) burst(v value) int {
	return nonZero(d, v, parseWhole, "remove it for one period's worth, or use limit: 0/s to block")
}

func (d *decoder) mode(v value) *adaptive.Mode {
	return new(choice(d, v, adaptive.Adaptive, adaptive.Strict, adaptive.Lenient, adaptive.Observe))
}

func (d *decoder) priority(v value) adaptive.Priority {
	return choice(d, v, adaptive.Low, adaptive.Normal, adaptive.High, adaptive.Critical)
}

func (d *decoder) onLimit(v value) adaptive.OnLimit {
	return choice(d, v, adaptive.Reject, adaptive.Wait, adaptive.Degrade, adaptive.Shadow)
}
