package quota

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/quota/keylist"
	"github.com/adaptived/adaptived/internal/quota/match"
	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// RuleSet is a policy's rules, arranged for deciding calls. It never changes.
// The zero RuleSet has none.
type RuleSet struct {
	rules    []*rule
	index    *match.Matcher
	byID     map[uint64]*rule
	variants *variants
	// keysAreCredentials says that keys are read from an Authorization header.
	keysAreCredentials bool
	// keys is nil if any key counts.
	keys *keylist.List
	// These say that some rule goes by that field of a Request.
	readsResource, readsMethod, readsAddress bool
	// These say that some rule does so.
	countsTokens, refunds bool
}

// ReadsResource reports whether any rule or override goes by a call's resource.
func (s *RuleSet) ReadsResource() bool { return s.readsResource }

// ReadsMethod is ReadsResource for a call's method.
func (s *RuleSet) ReadsMethod() bool { return s.readsMethod }

// CountsTokens reports whether any rule counts tokens.
func (s *RuleSet) CountsTokens() bool { return s.countsTokens }

// Len is the number of rules.
func (s *RuleSet) Len() int { return len(s.rules) }

// rule is a compiled Rule.
type rule struct {
	name string
	per  []dimension
	// perKey and perResource say that per has that dimension.
	perKey, perResource bool
	// id names what is spent under the rule, in every RuleSet and on every node.
	id       uint64
	shared   bool
	onOutage keytable.OnOutage
	maxWait  time.Duration
	// holdsSlots marks a concurrency rule, whose charge is refunded when the call ends.
	holdsSlots bool
	// namesOptions says that the rule applies to a CORS preflight.
	namesOptions bool
	algorithm    ratelimit.Algorithm
	zone         *time.Location
	counts       Counts
	// refund is nil if no answer gives the charge back.
	refund      *answers
	refundNames []string
	// askedForFree says that a dry run has met the rule, since one of its name was first loaded.
	askedForFree *atomic.Bool

	// limits starts with the rule's own, and its overrides follow.
	limits        []limit
	overrideIndex *match.Matcher
	// scheduled says that some override goes by the time.
	scheduled    bool
	counters     []periodCounter
	countersMade uint64
	results      *resultCounts
}

// limit is a compiled Limit.
type limit struct {
	rule *rule
	// number is the position in rule.limits.
	number int
	// amount is nil if there is no limit.
	amount    *keytable.Limit
	counter   *periodCounter
	text      string
	inherited bool
	onLimit   OnLimit
	when      *Schedule
	// selector is that of the override or the rule, kept only if it may explain what a call lacks.
	selector *match.Selector
	// identity finds the same override in the next RuleSet.
	identity uint64
}

// Compile arranges rules to replace old. A rule that keeps its name and its Per
// keeps what has been spent of it. The new limits apply to the key table at once,
// so the result must be put in force.
func (e *Engine) Compile(rules []Rule, keys *keylist.List, keysAreCredentials bool, old *RuleSet) RuleSet {
	oldRules := make(map[string]*rule, len(old.rules))
	for _, r := range old.rules {
		oldRules[r.name] = r
	}
	s := RuleSet{keys: keys, keysAreCredentials: keysAreCredentials}
	selectors := make([]match.Selector, len(rules))
	for i := range rules {
		s.rules = append(s.rules, e.compileRule(&s, &rules[i], oldRules[rules[i].Name]))
		selectors[i] = s.withKeySpellings(rules[i].Match)
		s.readsResource = s.readsResource || rules[i].reads("resource", func(m *match.Selector) bool { return len(m.Resource) > 0 })
		s.readsAddress = s.readsAddress || rules[i].reads("address", func(m *match.Selector) bool { return len(m.Address) > 0 })
		s.readsMethod = s.readsMethod || rules[i].reads("method", (*match.Selector).ReadsMethod)
		s.countsTokens, s.refunds = s.countsTokens || rules[i].Counts == Tokens, s.refunds || len(rules[i].Refund) > 0
	}
	s.variants, s.byID = newVariants(s.rules), make(map[uint64]*rule, len(rules)+1)
	for _, r := range append(slices.Clip(s.rules), s.variants.standIn) {
		s.byID[r.id] = r
	}
	s.index = match.NewMatcher(selectors)
	retireCounters(old.rules, s.rules)
	e.naming.setRules(s.rules)
	return s
}

// Announce tells the store of the shared rules, if there are any, before they come into force.
// policyFingerprint is that of the whole policy.
func (e *Engine) Announce(s *RuleSet, policyFingerprint string) {
	limits := map[uint64][]ratelimit.Spec{}
	for _, r := range s.rules {
		for i := range r.limits {
			if l := &r.limits[i]; r.shared && l.amount != nil {
				limits[r.id] = append(limits[r.id], l.amount.Spec())
			}
		}
	}
	if len(limits) > 0 {
		e.store.SetPolicy(keytable.Policy{Fingerprint: policyFingerprint, Limits: limits})
	}
}

// fingerprint is the same in every process and release, since a store keeps it.
func fingerprint(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

// compileRule takes as old the rule of the same name in the RuleSet before, or nil.
func (e *Engine) compileRule(s *RuleSet, from *Rule, old *rule) *rule {
	r := &rule{
		name: from.Name, shared: from.Shared, onOutage: from.OnOutage, maxWait: from.MaxWait,
		holdsSlots: from.Algorithm == ratelimit.ConcurrencyAlgorithm, limits: make([]limit, len(from.Limits)),
		algorithm: from.Algorithm, zone: from.Zone, counts: from.Counts, refund: answersOf(from.Refund), refundNames: from.Refund,
	}
	r.namesOptions = from.reads("", func(m *match.Selector) bool { return m.NamesMethod("OPTIONS") })
	per := slices.Sorted(slices.Values(from.Per))
	r.id = fingerprint(fmt.Sprintf("%s\x00%s\x00%t", r.name, strings.Join(per, "\x00"), r.holdsSlots))
	for _, name := range per {
		d, _ := dimensionOf(name)
		r.per = append(r.per, d)
		r.perKey, r.perResource = r.perKey || d.field == byKey, r.perResource || d.field == byResource
	}
	if old == nil {
		r.results, r.askedForFree = new(resultCounts), new(atomic.Bool)
	} else if r.results, r.askedForFree = old.results, old.askedForFree; old.id != r.id {
		old = nil
	}
	old = cmp.Or(old, e.naming.loadedRule(r.id))
	if from.Algorithm.IsWindow() {
		r.assignCounters(from.Periods, old)
	} else {
		r.assignCounters([]time.Duration{anyPeriod}, old)
	}

	oldLimits := old.limitsByIdentity()
	selectors := make([]match.Selector, len(from.Limits))
	for i := range from.Limits {
		l, written := &r.limits[i], &from.Limits[i]
		if written.Inherited {
			*l = r.limits[0]
		} else if l.rule, l.text = r, written.Text; written.Spec != nil {
			l.identity = fingerprint(fmt.Sprintf("%q %v", written.Match, written.When))
			l.setAmount(*written.Spec, oldLimits[l.identity], e.table)
			delete(oldLimits, l.identity)
		}
		l.number, l.inherited, l.onLimit, l.when = i, written.Inherited, written.OnLimit, written.When
		r.scheduled = r.scheduled || l.when != nil
		l.selector, selectors[i] = optionalSelector(written.Match), s.withKeySpellings(written.Match)
	}
	r.limits[0].selector = optionalSelector(from.Match)
	if len(selectors) > 1 {
		r.overrideIndex = match.NewMatcher(selectors[1:])
	}
	return r
}

// limitsByIdentity returns the limits that have an amount of their own. r may be nil.
func (r *rule) limitsByIdentity() map[uint64]*limit {
	if r == nil {
		return nil
	}
	limits := map[uint64]*limit{}
	for i := range slices.Backward(r.limits) {
		if l := &r.limits[i]; l.amount != nil && !l.inherited {
			limits[l.identity] = l
		}
	}
	return limits
}

// setAmount also moves the keys that were counted under old, which is l in the
// RuleSet before, or nil.
func (l *limit) setAmount(spec ratelimit.Spec, old *limit, table *keytable.Table) {
	l.counter = l.rule.counterOf(spec)
	l.amount, _ = keytable.NewLimit(spec) // the rule is valid
	switch {
	case old == nil || old.counter.id != l.counter.id:
	case old.amount.Spec() == spec:
		l.amount = old.amount
	default:
		table.Replace(old.amount, l.amount)
	}
	l.counter.amount = cmp.Or(l.counter.amount, l.amount)
}
