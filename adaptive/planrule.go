package adaptive

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/quota/match"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/limiters"
)

// plannedRule is a Rule in a plan.
type plannedRule struct {
	name string
	per  []dimension
	// family names what is spent under the rule, in every plan and on every node.
	family   uint64
	shared   bool
	onOutage OnOutage
	maxWait  time.Duration
	// holds says that a call keeps its charge only until it is done.
	holds bool

	// clauses[0] is the rule's own limit, and the overrides follow.
	clauses       []clause
	overrideIndex *match.Index
	scheduled     bool
	tracks        []track
	tracksMade    uint64
	counts        *ruleCounts
}

// clause is a rule's own limit, or an override's.
type clause struct {
	rule *plannedRule
	// number is the position in rule.clauses.
	number int
	// quota is nil if there is no limit.
	quota   *keytable.Limit
	track   *track
	limit   Limit
	onLimit OnLimit
	when    *Schedule
	// identity finds the same override in the next plan.
	identity uint64
}

// dimension is one entry of Rule.Per.
type dimension struct {
	field field
	label string
}

type field uint8

const (
	byKey field = iota
	byResource
	byPriority
	byLabel
)

func dimensionOf(name string) (d dimension, ok bool) {
	if i := slices.Index([]string{"key", "resource", "priority"}, name); i >= 0 {
		return dimension{field: field(i)}, true
	}
	label, ok := strings.CutPrefix(name, "labels.")
	return dimension{byLabel, label}, ok && label != ""
}

func (d *dimension) of(r *Request) string {
	switch d.field {
	case byKey:
		return r.Key
	case byResource:
		return r.Resource
	case byPriority:
		return r.Priority.String()
	}
	return r.label(d.label)
}

func (r *Rule) algorithm() Algorithm {
	switch {
	case r.Algorithm != 0:
		return r.Algorithm
	case r.Burst != 0 || slices.ContainsFunc(r.Overrides, func(o Override) bool { return o.Burst != 0 }):
		return TokenBucket
	}
	return SlidingWindow
}

// periods lists those of r's limits that count, in order of first use. It stops
// at one more than MaxPeriods.
func (r *Rule) periods() (periods []time.Duration) {
	if !r.algorithm().IsWindow() {
		return []time.Duration{anyPeriod}
	}
	add := func(l Limit) {
		if _, period := l.whole(); l.kind == perPeriod && l.count > 0 && len(periods) <= MaxPeriods && !slices.Contains(periods, period) {
			periods = append(periods, period)
		}
	}
	add(r.Limit)
	for i := range r.Overrides {
		add(r.Overrides[i].Limit)
	}
	return periods
}

// fingerprint is the same in every process and release, since a store keeps it.
func fingerprint(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

// planRule arranges r. old is the rule of that name in the plan before, or nil.
func planRule(r *Rule, old *plannedRule, keys *keytable.Table) *plannedRule {
	algorithm, per := r.algorithm(), slices.Sorted(slices.Values(r.Per))
	p := &plannedRule{
		name: r.Name, shared: r.Shared, onOutage: r.OnOutage, maxWait: cmp.Or(r.MaxWait, DefaultMaxWait),
		holds: algorithm == Concurrency, clauses: make([]clause, 1, 1+len(r.Overrides)),
	}
	p.family = fingerprint(fmt.Sprintf("%s\x00%s\x00%t", r.Name, strings.Join(per, "\x00"), p.holds))
	for _, name := range per {
		d, _ := dimensionOf(name)
		p.per = append(p.per, d)
	}
	if old == nil {
		p.counts = new(ruleCounts)
	} else if p.counts = old.counts; old.family != p.family {
		old = nil
	}
	p.layTracks(r.periods(), old)
	earlier := old.limits()
	newClause := func(identity uint64, limit Limit, burst int) clause {
		c := clause{rule: p, identity: identity, limit: limit, onLimit: r.OnLimit}
		if limit.kind != unlimited {
			c.takeOver(earlier[identity], limit.spec(algorithm, burst), keys)
			delete(earlier, identity)
		}
		return c
	}

	p.clauses[0] = newClause(0, r.Limit, r.Burst)
	selectors := make([]match.Selector, len(r.Overrides))
	for i := range r.Overrides {
		o := &r.Overrides[i]
		selectors[i] = o.Match.selector()
		c := p.clauses[0]
		if c.limit = o.Limit; o.Limit.kind != noLimit {
			c = newClause(fingerprint(fmt.Sprintf("%q %v", o.Match, o.When)), o.Limit, o.Burst)
		}
		if o.OnLimit != nil {
			c.onLimit = *o.OnLimit
		}
		if o.When != nil {
			c.when, p.scheduled = new(*o.When), true
			c.when.Days = slices.Clone(c.when.Days)
		}
		c.number = i + 1
		p.clauses = append(p.clauses, c)
	}
	if len(selectors) > 0 {
		p.overrideIndex = match.NewIndex(selectors)
	}
	return p
}

// limits returns the clauses that have a quota of their own, by identity. p may be nil.
func (p *plannedRule) limits() map[uint64]*clause {
	if p == nil {
		return nil
	}
	limits := map[uint64]*clause{}
	for i := range slices.Backward(p.clauses) {
		if c := &p.clauses[i]; c.quota != nil && c.limit.kind != noLimit {
			limits[c.identity] = c
		}
	}
	return limits
}

// takeOver gives c its track and its quota. before is c in the plan before, or nil.
func (c *clause) takeOver(before *clause, spec limiters.Spec, keys *keytable.Table) {
	c.track = c.rule.trackOf(spec)
	c.quota, _ = keytable.NewLimit(spec) // the policy is valid
	switch {
	case before == nil || before.track.family != c.track.family:
	case before.quota.Spec() == spec:
		c.quota = before.quota
	default:
		keys.Replace(before.quota, c.quota)
	}
	c.track.quota = cmp.Or(c.track.quota, c.quota)
}

// clauseAt returns the first of the matching overrides that is in force at now,
// or else the rule's own limit.
func (p *plannedRule) clauseAt(overrides []int32, now time.Time) *clause {
	for _, i := range overrides {
		if c := &p.clauses[i+1]; c.when == nil || c.when.includes(now) {
			return c
		}
	}
	return &p.clauses[0]
}

// nextChange is the first time after now at which clauseAt may change its
// answer, or zero if it never does.
func (p *plannedRule) nextChange(overrides []int32, now time.Time) (next time.Time) {
	for _, i := range overrides {
		when := p.clauses[i+1].when
		if when == nil {
			break
		}
		if edge := when.nextEdge(now); next.IsZero() || edge.Before(next) {
			next = edge
		}
	}
	return next
}
