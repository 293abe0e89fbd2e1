package quota

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// OwnLimit is a limit that a request brings with it, as a descriptor of Envoy's may. It replaces
// that of each rule of rates which the request matches. The zero OwnLimit is none.
type OwnLimit struct {
	Count  int
	Period time.Duration
	// Months is 0 unless the period is the calendar's.
	Months int
}

// maxVariants is far above the limits that a gateway has. At the bound the cache starts afresh.
const maxVariants = 10_000

// variants holds copies of rules that have an OwnLimit for their only limit.
type variants struct {
	// standIn counts the requests that have an OwnLimit and match no rule, by all their labels.
	standIn *rule

	mu    sync.Mutex
	rules map[variantID]*rule
}

type variantID struct {
	of    *rule
	limit OwnLimit
}

// newVariants shares the stand-in's quotas if the policy shares any.
func newVariants(rules []*rule) *variants {
	const name = "override"
	r := &rule{
		name: name, id: fingerprint(name), per: []dimension{{field: byKey}}, algorithm: ratelimit.FixedWindowAlgorithm, limits: make([]limit, 1),
		shared: slices.ContainsFunc(rules, func(r *rule) bool { return r.shared }), results: new(resultCounts), askedForFree: new(atomic.Bool),
	}
	return &variants{standIn: r, rules: map[variantID]*rule{}}
}

func (v *variants) of(r *rule, own OwnLimit) *rule {
	v.mu.Lock()
	defer v.mu.Unlock()
	id := variantID{r, own}
	if v.rules[id] == nil {
		if len(v.rules) == maxVariants {
			clear(v.rules)
		}
		v.rules[id] = r.withOwnLimit(own)
	}
	return v.rules[id]
}

// withOwnLimit goes on from what a key has spent if the rule counts in one way only and the
// limit fits that. Otherwise it counts apart.
func (r *rule) withOwnLimit(own OwnLimit) *rule {
	spec := ratelimit.Spec{Algorithm: r.algorithm, Limit: own.Count, Period: own.Period}
	if own.Months > 0 {
		spec.Algorithm = ratelimit.FixedWindowAlgorithm
	}
	if spec.Algorithm.IsBucket() {
		spec.Burst = own.Count
	} else if spec.Algorithm == ratelimit.FixedWindowAlgorithm && (own.Months > 0 || own.Period%day == 0) {
		spec.Calendar = ratelimit.Calendar{Months: own.Months, Zone: r.zone}
	}
	apart := fingerprint(fmt.Sprint(r.id, spec.Algorithm, own.Period))
	counter := periodCounter{id: apart, group: apart}
	if len(r.counters) == 1 && spec.Algorithm == r.algorithm && (spec.Algorithm.IsBucket() || r.counters[0].period == own.Period) {
		counter = r.counters[0]
	}
	variant := r.withOnly(limit{onLimit: r.limits[0].onLimit})
	variant.counters = []periodCounter{counter}
	l := &variant.limits[0]
	l.amount, _ = keytable.NewLimit(spec) // the limit is valid
	l.counter = &variant.counters[0]
	return variant
}

// withOnly returns a copy of r that has one limit, and so no overrides.
func (r *rule) withOnly(l limit) *rule {
	c := *r
	l.rule, l.when = &c, nil
	c.limits, c.overrideIndex, c.scheduled = []limit{l}, nil, false
	return &c
}

// addStandIn counts s under the stand-in rule, unless one of the rules that it matched has taken its limit.
func (r *Reservation) addStandIn(matched []int32, s *subject, own OwnLimit, call *Call) {
	standIn := r.rules.variants.standIn
	if s.Preflight || call.skips(standIn) || slices.ContainsFunc(matched, func(i int32) bool { return !r.rules.rules[i].holdsSlots }) {
		return
	}
	var labels []byte
	for _, label := range s.Labels {
		labels = strconv.AppendQuote(strconv.AppendQuote(labels, label.Name), label.Value)
	}
	r.addRule(r.rules.variants.of(standIn, own), &subject{Request: &Request{Key: string(labels), Cost: s.Cost}, position: s.position})
}
