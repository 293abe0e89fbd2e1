package adaptive

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/quota/match"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// bill is what the rules that match one call would charge it. Bills are reused.
type bill struct {
	limiter *Limiter
	// stripe is the bill's line in each ruleCounts.
	stripe uint32

	// config is what the bill was drawn under.
	config        *config
	items         []item
	local, shared []keytable.Charge
	// met has the family of each rule that matched, limited or not.
	met []uint64
	// now is read only if a schedule needs it.
	now time.Time
	// mayWait and holds say that some item's rule does.
	mayWait, holds bool
	// The shared charges have no results unless the store was asked, or has recalled them.
	askedStore, recalled bool
	// schedules has the matching rules whose limit may change with the time.
	schedules []schedule

	// found holds the matching rules, and then each rule's matching overrides.
	found []int32
	text  []byte
	// positions finds the charges past the first searchedCharges, in a call of several requests.
	positions map[keytable.ID]int
	several   bool

	lease lease
}

// item is one rule's limit on one request of the call.
type item struct {
	clause    *clause
	overrides []int32
	charge    int
	request   int
}

func (l *Limiter) newBill() *bill { return l.bills.Get().(*bill) }

func (b *bill) charges(r *plannedRule) *[]keytable.Charge {
	if r.shared {
		return &b.shared
	}
	return &b.local
}

func (b *bill) chargeOf(it *item) *keytable.Charge { return &(*b.charges(it.clause.rule))[it.charge] }

// draw lists the charges for a call's requests, less those of the rules that a
// call around it has met.
func (b *bill) draw(c *config, requests []Request, parent *parentCall) {
	b.items, b.local, b.shared, b.met, b.found = b.items[:0], b.local[:0], b.shared[:0], b.met[:0], b.found[:0]
	b.config, b.now, b.mayWait, b.holds = c, time.Time{}, false, false
	b.schedules, b.recalled = b.schedules[:0], false
	if b.several = len(requests) > 1; b.several {
		clear(b.positions)
	}
	for i := range requests {
		r := &requests[i]
		for _, position := range b.findRules(r) {
			if rule := c.rules[position]; parent == nil || !parent.met(rule) {
				b.add(rule, r, i)
			}
		}
	}
}

func (b *bill) findRules(r *Request) []int32 {
	index, start := b.config.ruleIndex, len(b.found)
	if found := b.find(index, r); len(r.Aliases) == 0 {
		return found
	}
	for _, alias := range r.Aliases {
		b.found = match.All(index, b.found, alias, r.Key, int8(r.Priority), r.Labels)
	}
	slices.Sort(b.found[start:])
	return slices.Compact(b.found[start:])
}

func (b *bill) find(index *match.Index, r *Request) []int32 {
	start := len(b.found)
	b.found = match.All(index, b.found, r.Resource, r.Key, int8(r.Priority), r.Labels)
	return b.found[start:]
}

func (b *bill) add(rule *plannedRule, r *Request, request int) {
	b.met = append(b.met, rule.family)
	var overrides []int32
	c, scheduled := &rule.clauses[0], false
	if rule.overrideIndex != nil {
		overrides = b.find(rule.overrideIndex, r)
		if scheduled = rule.scheduled && len(overrides) > 0; scheduled && b.now.IsZero() {
			b.now = time.Now()
		}
		c = rule.clauseAt(overrides, b.now)
	}
	if c.quota == nil && !scheduled {
		return
	}
	holder, cost := b.holder(rule, r), max(r.Cost, 1)
	if scheduled {
		b.schedules = append(b.schedules, schedule{rule: rule, overrides: overrides, holder: holder, cost: cost})
	}
	if c.quota == nil {
		return
	}
	role := keytable.Enforced
	if c.onLimit == Shadow {
		role = keytable.Optional
	}
	// It is filled in place: copying a struct that was just built stalls the processor.
	b.items = append(b.items, item{})
	it := &b.items[len(b.items)-1]
	it.clause, it.overrides, it.request = c, overrides, request
	it.charge = b.put(rule, c.track, holder, c.quota, cost, role)
	for i := range rule.tracks {
		if t := &rule.tracks[i]; t != c.track && t.quota != nil {
			b.put(rule, t, holder, t.quota, cost, keytable.Counted)
		}
	}
	b.mayWait, b.holds = b.mayWait || c.onLimit == Wait, b.holds || rule.holds
}

// put adds a charge and returns its position. Two requests of one call may draw
// on the same quota: their costs add up, and the stricter limit holds.
func (b *bill) put(rule *plannedRule, t *track, holder holder, quota *keytable.Limit, cost int, role keytable.Role) int {
	charges := b.charges(rule)
	if b.several {
		if i := b.position(*charges, holder.in(t)); i < len(*charges) {
			c := &(*charges)[i]
			if c.Cost += cost; role < c.Role || role == c.Role && slower(quota, c.Limit) {
				c.Limit, c.Role = quota, role
			}
			return i
		}
	}
	*charges = append(*charges, keytable.Charge{})
	c := &(*charges)[len(*charges)-1]
	c.ID.Counter, c.ID.KeyHash[0], c.ID.KeyHash[1] = t.family, holder.first, holder.second
	c.Group = t.group
	c.Limit, c.Cost, c.Role, c.OnOutage, c.Origin = quota, cost, role, rule.onOutage, t.origin
	return len(*charges) - 1
}

// searchedCharges is how many are quicker to search than to keep in a map.
const searchedCharges = 32

// position is where id's charge is, or else where it is about to be appended.
func (b *bill) position(charges []keytable.Charge, id keytable.ID) int {
	for i := range min(len(charges), searchedCharges) {
		if charges[i].ID == id {
			return i
		}
	}
	if len(charges) >= searchedCharges {
		if i, ok := b.positions[id]; ok {
			return i
		}
		if b.positions == nil {
			b.positions = map[keytable.ID]int{}
		}
		b.positions[id] = len(charges)
	}
	return len(charges)
}

// slower reports whether q allows less than other over time, or at once.
func slower(q, other *keytable.Limit) bool {
	a, b := q.Spec(), other.Spec()
	return float64(a.Limit)*float64(max(b.Period, 1)) < float64(b.Limit)*float64(max(a.Period, 1))
}

// holder is the Holder of a [keytable.ID]. Unlike an array, it is passed in registers.
type holder struct{ first, second uint64 }

func (h holder) in(t *track) keytable.ID {
	return keytable.ID{Counter: t.family, KeyHash: [2]uint64{h.first, h.second}}
}

// holder names whose quota r draws on. Every node must agree on a shared rule's.
func (b *bill) holder(rule *plannedRule, r *Request) (h holder) {
	switch {
	case len(rule.per) == 0:
		return h
	case !rule.shared:
		for i := range rule.per {
			h.first = bits.RotateLeft64(h.first, 23)*31 ^ maphash.String(b.limiter.seed, rule.per[i].of(r))
		}
		return holder{h.first, 1}
	}
	b.text = binary.BigEndian.AppendUint64(b.text[:0], rule.family)
	for i := range rule.per {
		value := rule.per[i].of(r)
		b.text = append(binary.BigEndian.AppendUint32(b.text, uint32(len(value))), value...)
	}
	sum := sha256.Sum256(b.text)
	return holder{binary.BigEndian.Uint64(sum[:8]), binary.BigEndian.Uint64(sum[8:])}
}

// take makes every charge or none, as of at unless that is zero. The local rules
// go first, so that what they refuse never reaches the store.
func (b *bill) take(ctx context.Context, at time.Time, way route) (ok bool) {
	l := b.limiter
	// A place that was taken and given back would keep others out for a round trip to the store.
	if way.unwatched && b.holds {
		for i := range b.items {
			it := &b.items[i]
			b.chargeOf(it).DryRun = it.clause.rule.holds
		}
	}
	// The store asks again for every place that it refuses, and a flood of such
	// calls would keep the local rules filled meanwhile. They are charged there last.
	storeFirst := !way.onlyLooks && at.IsZero() && b.mayLackSharedPlace()
	switch {
	case way.onlyLooks || storeFirst:
		ok = b.lookLocally()
	case at.IsZero():
		ok = len(b.local) == 0 || l.keys.Take(b.local)
	default:
		ok = l.keys.TakeAt(at, b.local)
	}
	if b.askedStore = ok && len(b.shared) > 0; !b.askedStore {
		return ok
	}
	for i := range b.shared {
		b.shared[i].DeadlineFallback = way.hurried
	}
	if way.onlyLooks {
		return l.settings.store.Peek(ctx, b.shared)
	}
	if ok = l.settings.store.Take(ctx, b.shared); !ok {
		// The store freed no place, and a wake for one would bring this very call straight back.
		l.keys.Refund(b.local)
		l.queues.wakeFor(b, false)
	} else if storeFirst {
		if ok = l.keys.Take(b.local); !ok {
			b.giveBack(false)
		}
	}
	return ok
}

// mayLackSharedPlace goes by what the store last heard. It is false if no local rule is at stake.
func (b *bill) mayLackSharedPlace() bool {
	if !b.holds || len(b.local) == 0 || len(b.shared) == 0 {
		return false
	}
	b.limiter.settings.store.Recall(b.shared)
	for i := range b.shared {
		if c := &b.shared[i]; !c.Result.OK && c.Role == keytable.Enforced && c.Limit.Spec().Algorithm == Concurrency {
			return true
		}
	}
	return false
}

func (b *bill) lookLocally() (ok bool) {
	b.askedStore = false
	return b.limiter.keys.PeekAt(time.Now(), b.local)
}

// giveBack refunds every charge, or only the places in concurrency rules.
func (b *bill) giveBack(placesOnly bool) {
	l := b.limiter
	if placesOnly {
		for _, charges := range [...][]keytable.Charge{b.local, b.shared} {
			for i := range charges {
				charges[i].Made = charges[i].Made && charges[i].Limit.Spec().Algorithm == Concurrency
			}
		}
	}
	l.keys.Refund(b.local)
	if b.askedStore {
		l.settings.store.Refund(b.shared)
	}
	l.queues.wakeFor(b, b.askedStore)
}

// refuses reports whether the item turned the call away.
func (b *bill) refuses(it *item) bool {
	c := b.chargeOf(it)
	return !c.Result.OK && it.clause.onLimit != Shadow && (b.askedStore || b.recalled || !it.clause.rule.shared)
}

// refusal is why some items turned a call away.
type refusal struct {
	// by keeps the call away for longest, and is nil if none refused.
	by   *item
	wait time.Duration
	// unanimous says that all that refuse the call would do the same with it.
	unanimous bool
}

// refusal is for a call that will come back, or else for one that waits.
func (b *bill) refusal(items []item, waits bool) refusal {
	r := refusal{unanimous: true}
	for i := range items {
		it := &items[i]
		if !b.refuses(it) {
			continue
		}
		r.unanimous = r.unanimous && (r.by == nil || r.by.clause.onLimit == it.clause.onLimit)
		if wait := b.retryAfter(it, waits); r.by == nil || wait > r.wait {
			r.by, r.wait = it, wait
		}
	}
	return r
}

func (r refusal) asks(o OnLimit) bool { return r.by != nil && r.unanimous && r.by.clause.onLimit == o }

func (b *bill) count(it *item, result ruleResult) {
	counts := it.clause.rule.counts
	counts[b.stripe%uint32(len(counts))].of[result].Add(1)
}
