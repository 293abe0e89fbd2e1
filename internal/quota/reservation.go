package quota

import (
	"time"

	"github.com/adaptived/adaptived/internal/quota/match"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// Reservation is the charges that the matching rules make for one call.
// Reservations are reused, so that a call allocates nothing.
type Reservation struct {
	engine *Engine
	// stripe is the cache line that this Reservation uses in each resultCounts.
	stripe uint32

	rules         *RuleSet
	items         []item
	local, shared []keytable.Charge
	// matched has the id of each rule that matched, limited or not.
	matched []uint64
	// now is read only if a schedule needs it.
	now time.Time
	// mayWait says that some item's limit waits, and holdsSlots that some rule is of concurrency.
	mayWait, holdsSlots bool
	// patient is as in Options.
	patient bool
	// The shared charges have results only if the store was asked, or has recalled them.
	askedStore, recalled bool
	// scheduled has the matching rules whose limit may change with the time.
	scheduled []scheduledRule
	// tightest is the quota that Reserve reported.
	tightest Quota

	// found holds the matching rules, and then each rule's matching overrides.
	found     []int32
	hashInput []byte
	// These hold the other names of the request that is being listed.
	spellings   match.Spellings
	paths       []string
	hashes      []keyHash
	keyNames    []string
	keyText     []byte
	addressText []byte
	// These hold what Resolve has put in the call's requests.
	resolvedLabels []Label
	resolvedKeys   []byte
	// In a call of several requests, positions finds the charges past the first searchedCharges.
	positions       map[keytable.ID]int
	severalRequests bool

	// applied has the limit of each rule that matched. It and notGiven are kept only while explaining.
	applied    []*limit
	notGiven   []NotGiven
	explaining bool

	lease      leaseState
	settlement settlement
}

// item is one rule's limit on one request of the call. A rule has several, side by
// side, if the request's spellings lead to different quotas.
type item struct {
	limit *limit
	// overrides are those of the rule that match the request.
	overrides []int32
	// charge is a position in Reservation.local or shared, and request one in Call.Requests.
	charge, request int
	// repeats says that the item before is of the same rule and request.
	repeats bool
}

// Begin returns an empty Reservation. Follow it with Release or Hold.
func (e *Engine) Begin() *Reservation { return e.reservations.Get().(*Reservation) }

// Release ends the use of r. Its charges stand.
func (r *Reservation) Release() {
	if len(r.resolvedLabels)+len(r.resolvedKeys) > 0 {
		r.forgetResolved()
	}
	r.engine.reservations.Put(r)
}

func (r *Reservation) chargesFor(rule *rule) *[]keytable.Charge {
	if rule.shared {
		return &r.shared
	}
	return &r.local
}

func (r *Reservation) chargeOf(it *item) *keytable.Charge {
	return &(*r.chargesFor(it.limit.rule))[it.charge]
}

// listCharges starts r afresh with the charges for a call, and makes none of them.
func (r *Reservation) listCharges(rules *RuleSet, call *Call) {
	r.items, r.local, r.shared, r.matched, r.found = r.items[:0], r.local[:0], r.shared[:0], r.matched[:0], r.found[:0]
	r.rules, r.now, r.mayWait, r.holdsSlots, r.patient = rules, time.Time{}, false, false, call.Patient
	r.scheduled, r.askedStore, r.recalled, r.tightest = r.scheduled[:0], false, false, Quota{}
	r.settlement.added, r.settlement.stated = r.settlement.added[:0], false
	if r.severalRequests = len(call.Requests) > 1; r.severalRequests {
		clear(r.positions)
	}
	for i := range call.Requests {
		var s subject // filled in place: copying a literal would cost as much as a small lookup
		s.Request, s.position = &call.Requests[i], i
		s.query.Resource, s.query.Priority, s.query.Labels = s.Resource, int8(s.Priority), s.Labels
		s.query.Key, s.quotaKey = s.Key, s.Key
		if rules.readsAsCredentials(s.Key) {
			s.quotaKey, s.query.KeyAliases = r.nameKey(s.Key)
			s.respelledKey = s.quotaKey != s.Key
		}
		if rules.readsResource && !match.HasOneSpelling(s.Resource, s.Aliases) {
			r.spellings.Read(s.Resource, s.Aliases)
			s.query.Spellings = &r.spellings
		}
		if rules.readsMethod {
			s.query.Method = match.Method(s.Method)
		}
		if rules.readsAddress && s.Address.IsValid() {
			s.query.Address, s.addressKey = r.nameAddress(s.Address)
		}
		start := len(r.found)
		r.found = rules.index.Any(r.found, &s.query)
		matched, hasOwnLimit := r.found[start:], i < len(call.Limits) && call.Limits[i] != OwnLimit{}
		for _, position := range matched {
			rule := rules.rules[position]
			if s.Preflight && !rule.namesOptions || call.skips(rule) {
				continue
			}
			if hasOwnLimit && !rule.holdsSlots {
				rule = rules.variants.of(rule, call.Limits[i])
			}
			r.addRule(rule, &s)
		}
		if hasOwnLimit {
			r.addStandIn(matched, &s, call.Limits[i], call)
		}
		if r.explaining {
			r.notGiven = r.findNotGiven(&s)
		}
	}
}

// subject is one request of a call, with its other names.
type subject struct {
	*Request
	// position is in Call.Requests.
	position int
	query    match.Query
	// quotaKey names the quota of Key, and respelledKey says that it differs.
	quotaKey     string
	respelledKey bool
	// addressKey names the quota of Address, if a rule reads that.
	addressKey string
	// cost and margin are those of the charges of the rule that is being added.
	cost, margin int
}

func (r *Reservation) addRule(rule *rule, s *subject) {
	r.matched = append(r.matched, rule.id)
	var overrides []int32
	l, scheduled := &rule.limits[0], false
	if rule.overrideIndex != nil {
		start := len(r.found)
		r.found = rule.overrideIndex.Graded(r.found, &s.query)
		overrides = r.found[start:]
		if scheduled = rule.scheduled && len(overrides) > 0; scheduled && r.now.IsZero() {
			r.now = time.Now()
		}
		l = rule.limitAt(overrides, r.now)
	}
	if r.explaining {
		r.applied = append(r.applied, l)
	}
	if l.amount == nil && !scheduled {
		return
	}
	first := len(r.items)
	s.cost, s.margin = rule.counts.of(s.Request)
	if s.query.Spellings == nil && !s.respelledKey {
		r.hashes = append(r.hashes[:0], r.hashKey(rule, s, s.Key, s.Resource))
	} else {
		r.hashes = r.appendKeyHashes(r.hashes[:0], rule, s)
	}
	for _, key := range r.hashes {
		if scheduled {
			r.scheduled = append(r.scheduled, scheduledRule{rule: rule, overrides: overrides, key: key, cost: s.cost - s.margin})
		}
		if l.amount == nil {
			continue
		}
		r.addItem(l, overrides, key, s, first)
		for i := range rule.counters {
			c := &rule.counters[i]
			if c == l.counter || c.amount == nil {
				continue
			}
			// Of 5/s and 100/h neither is the stricter, so a call that may be under either meets both.
			if other := rule.strictestIn(c, overrides, r.now); other != nil {
				r.addItem(other, nil, key, s, first)
			} else {
				r.addCharge(rule, c, key, c.amount, s, keytable.Counted)
			}
		}
	}
}

// addItem takes as first the position of the rule's first item for s.
func (r *Reservation) addItem(l *limit, overrides []int32, key keyHash, s *subject, first int) {
	role := keytable.Enforced
	if l.onLimit == Shadow {
		role = keytable.Optional
	}
	// The item is filled in place: copying a struct that was just built stalls the processor.
	r.items = append(r.items, item{})
	it := &r.items[len(r.items)-1]
	it.limit, it.overrides, it.request, it.repeats = l, overrides, s.position, len(r.items) > first+1
	it.charge = r.addCharge(l.rule, l.counter, key, l.amount, s, role)
	r.mayWait, r.holdsSlots = r.mayWait || r.onLimit(l) == Wait, r.holdsSlots || l.rule.holdsSlots
}

// onLimit is what becomes of this call if l has no room for it.
func (r *Reservation) onLimit(l *limit) OnLimit {
	if r.patient && l.onLimit == Reject {
		return Wait
	}
	return l.onLimit
}

// addCharge returns the charge's position. Two requests of one call may draw on
// the same quota: their costs add up, and the stricter limit holds.
func (r *Reservation) addCharge(rule *rule, counter *periodCounter, key keyHash, amount *keytable.Limit, s *subject, role keytable.Role) int {
	charges := r.chargesFor(rule)
	if r.severalRequests {
		if i := r.position(*charges, key.in(counter)); i < len(*charges) {
			c := &(*charges)[i]
			if c.Cost, c.Margin = c.Cost+s.cost, c.Margin+s.margin; role < c.Role || role == c.Role && stricter(amount, c.Limit) {
				c.Limit, c.Role = amount, role
			}
			return i
		}
	}
	*charges = append(*charges, keytable.Charge{})
	c := &(*charges)[len(*charges)-1]
	c.ID.Counter, c.ID.KeyHash[0], c.ID.KeyHash[1], c.Group = counter.id, key.first, key.second, counter.group
	c.Limit, c.Cost, c.Margin, c.Role, c.OnOutage, c.Origin = amount, s.cost, s.margin, role, rule.onOutage, counter.origin
	return len(*charges) - 1
}

// searchedCharges is how many are quicker to search than to keep in a map.
const searchedCharges = 32

// position is where id's charge is, or else where it is about to be appended.
func (r *Reservation) position(charges []keytable.Charge, id keytable.ID) int {
	for i := range min(len(charges), searchedCharges) {
		if charges[i].ID == id {
			return i
		}
	}
	if len(charges) >= searchedCharges {
		if i, ok := r.positions[id]; ok {
			return i
		}
		if r.positions == nil {
			r.positions = map[keytable.ID]int{}
		}
		r.positions[id] = len(charges)
	}
	return len(charges)
}
