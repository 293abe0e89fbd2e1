package quota

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"slices"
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
	// The shared charges have results only if the store was asked, or has recalled them.
	askedStore, recalled bool
	// scheduled has the matching rules whose limit may change with the time.
	scheduled []scheduledRule
	// tightest is the quota that Reserve reported.
	tightest Quota

	// found holds the matching rules, and then each rule's matching overrides.
	found     []int32
	hashInput []byte
	// In a call of several requests, positions finds the charges past the first searchedCharges.
	positions       map[keytable.ID]int
	severalRequests bool

	lease leaseState
}

// item is one rule's limit on one request of the call.
type item struct {
	limit *limit
	// overrides are those of the rule that match the request.
	overrides []int32
	// charge is a position in Reservation.local or shared, and request one in Call.Requests.
	charge, request int
}

// Begin returns an empty Reservation. Follow it with Release or Hold.
func (e *Engine) Begin() *Reservation { return e.reservations.Get().(*Reservation) }

// Release ends the use of r. Its charges stand.
func (r *Reservation) Release() { r.engine.reservations.Put(r) }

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
	r.rules, r.now, r.mayWait, r.holdsSlots = rules, time.Time{}, false, false
	r.scheduled, r.askedStore, r.recalled, r.tightest = r.scheduled[:0], false, false, Quota{}
	if r.severalRequests = len(call.Requests) > 1; r.severalRequests {
		clear(r.positions)
	}
	for i := range call.Requests {
		request := &call.Requests[i]
		for _, position := range r.findRules(request) {
			if rule := rules.rules[position]; call.Inherits == nil || !call.Inherits(rule.id, rule.holdsSlots) {
				r.addRule(rule, request, i)
			}
		}
	}
}

func (r *Reservation) findRules(request *Request) []int32 {
	index, start := r.rules.index, len(r.found)
	if found := r.find(index, request); len(request.Aliases) == 0 {
		return found
	}
	for _, alias := range request.Aliases {
		r.found = index.All(r.found, alias, request.Key, int8(request.Priority), request.Labels)
	}
	slices.Sort(r.found[start:])
	return slices.Compact(r.found[start:])
}

func (r *Reservation) find(index *match.Index, request *Request) []int32 {
	start := len(r.found)
	r.found = index.All(r.found, request.Resource, request.Key, int8(request.Priority), request.Labels)
	return r.found[start:]
}

func (r *Reservation) addRule(rule *rule, request *Request, position int) {
	r.matched = append(r.matched, rule.id)
	var overrides []int32
	l, scheduled := &rule.limits[0], false
	if rule.overrideIndex != nil {
		overrides = r.find(rule.overrideIndex, request)
		if scheduled = rule.scheduled && len(overrides) > 0; scheduled && r.now.IsZero() {
			r.now = time.Now()
		}
		l = rule.limitAt(overrides, r.now)
	}
	if l.amount == nil && !scheduled {
		return
	}
	key, cost := r.hashKey(rule, request), max(request.Cost, 1)
	if scheduled {
		r.scheduled = append(r.scheduled, scheduledRule{rule: rule, overrides: overrides, key: key, cost: cost})
	}
	if l.amount == nil {
		return
	}
	role := keytable.Enforced
	if l.onLimit == Shadow {
		role = keytable.Optional
	}
	// The item is filled in place: copying a struct that was just built stalls the processor.
	r.items = append(r.items, item{})
	it := &r.items[len(r.items)-1]
	it.limit, it.overrides, it.request = l, overrides, position
	it.charge = r.addCharge(rule, l.counter, key, l.amount, cost, role)
	for i := range rule.counters {
		if c := &rule.counters[i]; c != l.counter && c.amount != nil {
			r.addCharge(rule, c, key, c.amount, cost, keytable.Counted)
		}
	}
	r.mayWait, r.holdsSlots = r.mayWait || l.onLimit == Wait, r.holdsSlots || rule.holdsSlots
}

// addCharge returns the charge's position. Two requests of one call may draw on
// the same quota: their costs add up, and the stricter limit holds.
func (r *Reservation) addCharge(rule *rule, counter *periodCounter, key keyHash, amount *keytable.Limit, cost int, role keytable.Role) int {
	charges := r.chargesFor(rule)
	if r.severalRequests {
		if i := r.position(*charges, key.in(counter)); i < len(*charges) {
			c := &(*charges)[i]
			if c.Cost += cost; role < c.Role || role == c.Role && stricter(amount, c.Limit) {
				c.Limit, c.Role = amount, role
			}
			return i
		}
	}
	*charges = append(*charges, keytable.Charge{})
	c := &(*charges)[len(*charges)-1]
	c.ID.Counter, c.ID.KeyHash[0], c.ID.KeyHash[1], c.Group = counter.id, key.first, key.second, counter.group
	c.Limit, c.Cost, c.Role, c.OnOutage, c.Origin = amount, cost, role, rule.onOutage, counter.origin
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

// stricter reports whether l allows a lower rate than other, or fewer calls at once.
func stricter(l, other *keytable.Limit) bool {
	a, b := l.Spec(), other.Spec()
	return float64(a.Limit)*float64(max(b.Period, 1)) < float64(b.Limit)*float64(max(a.Period, 1))
}

// keyHash is the KeyHash of a [keytable.ID]. Unlike an array, it is passed in registers.
type keyHash struct{ first, second uint64 }

func (h keyHash) in(c *periodCounter) keytable.ID {
	return keytable.ID{Counter: c.id, KeyHash: [2]uint64{h.first, h.second}}
}

// hashKey names whose quota a request draws on. A shared rule uses SHA-256,
// because every node must get the same hash.
func (r *Reservation) hashKey(rule *rule, request *Request) (h keyHash) {
	switch {
	case len(rule.per) == 0:
		return h
	case !rule.shared:
		for i := range rule.per {
			h.first = bits.RotateLeft64(h.first, 23)*31 ^ r.engine.naming.hash(rule.per[i].of(request))
		}
		return keyHash{h.first, 1}
	}
	r.hashInput = binary.BigEndian.AppendUint64(r.hashInput[:0], rule.id)
	for i := range rule.per {
		value := rule.per[i].of(request)
		r.hashInput = append(binary.BigEndian.AppendUint32(r.hashInput, uint32(len(value))), value...)
	}
	sum := sha256.Sum256(r.hashInput)
	return keyHash{binary.BigEndian.Uint64(sum[:8]), binary.BigEndian.Uint64(sum[8:])}
}
