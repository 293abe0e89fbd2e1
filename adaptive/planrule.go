package adaptive

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/match"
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
	// tracks has a quota for each different period of a window. A call is counted
	// in all of them, so a key that moves between overrides forgets nothing.
	// periods has the period of each. A track that a reload has freed is nil, and 0.
	tracks  []*limiters.Quota
	periods []time.Duration
	counts  *ruleCounts
}

// clause is a rule's own limit, or an override's.
type clause struct {
	rule *plannedRule
	// number is the position in rule.clauses.
	number int
	// quota is nil if there is no limit.
	quota   *limiters.Quota
	track   int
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
func planRule(r *Rule, old *plannedRule, keys *limiters.Table) *plannedRule {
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
	if algorithm.IsWindow() {
		p.layTracks(r.periods(), old)
	}
	earlier := map[uint64]*limiters.Quota{}
	if old == nil {
		p.counts = new(ruleCounts)
	} else if p.counts = old.counts; old.family == p.family {
		for _, c := range slices.Backward(old.clauses) {
			if c.limit.kind != noLimit {
				earlier[c.identity] = c.quota
			}
		}
	}
	quotaFor := func(identity uint64, spec limiters.Spec) *limiters.Quota {
		before := earlier[identity]
		delete(earlier, identity)
		if before != nil && before.Spec() == spec {
			return before
		}
		quota, _ := limiters.NewQuota(spec) // the policy is valid
		if before != nil && (before.Spec().Period == spec.Period || !p.keepsTrack(before.Spec().Period, old)) {
			keys.Replace(before, quota)
		}
		return quota
	}
	newClause := func(identity uint64, limit Limit, burst int) clause {
		c := clause{rule: p, identity: identity, limit: limit, onLimit: r.OnLimit}
		if limit.kind != unlimited {
			c.quota = quotaFor(identity, limit.spec(algorithm, burst))
			c.track = p.trackOf(c.quota)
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

// layTracks gives each period a track. What was spent is held by track, so a period
// keeps the one it had in old; but the first period, if it is new, follows on from
// the rule's own. Every node must agree on a shared rule's tracks, whatever
// policies it has seen, so those go by order alone.
func (p *plannedRule) layTracks(periods []time.Duration, old *plannedRule) {
	if old != nil && !p.shared && len(old.periods) > 0 && len(periods) > 0 {
		p.periods = slices.Clone(old.periods)
		if own := &old.clauses[0]; own.quota != nil && own.limit.count > 0 && !slices.Contains(old.periods, periods[0]) {
			p.periods[own.track] = periods[0]
		}
		for i, period := range p.periods {
			if !slices.Contains(periods, period) {
				p.periods[i] = 0
			}
		}
	}
	for _, period := range periods {
		if slices.Contains(p.periods, period) {
			continue
		}
		if free := slices.Index(p.periods, 0); free >= 0 {
			p.periods[free] = period
		} else {
			p.periods = append(p.periods, period)
		}
	}
	p.tracks = make([]*limiters.Quota, len(p.periods))
}

// keepsTrack reports whether a period's counts go on as they were in old.
func (p *plannedRule) keepsTrack(period time.Duration, old *plannedRule) bool {
	track := slices.Index(p.periods, period)
	return track >= 0 && track == slices.Index(old.periods, period)
}

func (p *plannedRule) trackOf(q *limiters.Quota) int {
	spec := q.Spec()
	if !spec.Algorithm.IsWindow() || spec.Limit == 0 {
		return 0
	}
	i := slices.Index(p.periods, spec.Period)
	p.tracks[i] = cmp.Or(p.tracks[i], q)
	return i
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
