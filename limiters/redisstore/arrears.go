package redisstore

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// maxArrears bounds the keys in arrears, and so what a node sends when Redis returns.
const maxArrears = 100_000

// arrears is what this node has admitted alone, and Redis has yet to count. At
// the bound, what further keys spend is never counted.
type arrears struct {
	most int
	// keys is the size of byID.
	keys atomic.Int64

	mu sync.Mutex
	// byID has a debt for each period of a rule.
	byID map[keytable.ID][]debt
}

type debt struct {
	quota *keytable.Limit
	cost  int
	// nodes shared the quota at the latest charge. Its time is at, and by
	// lapses nothing of the node's share is spent. Both are Redis's, in microseconds.
	nodes      int
	at, lapses int64
}

// owed is the part of the cost that the quota has not yet given back.
func (d *debt) owed(now int64) int {
	if now >= d.lapses {
		return 0
	}
	if s := d.quota.Spec(); s.Algorithm.IsBucket() && s.Limit > 0 {
		level := float64(d.lapses-now) * 1000 / float64(s.Period) * float64(s.Limit) / float64(d.nodes)
		return int(min(float64(d.cost), math.Ceil(level)))
	}
	return d.cost
}

// add notes one rule's part in a call that passed. Only in an outage do its
// results show how much of the earlier calls still counts.
func (a *arrears) add(id keytable.ID, charges []keytable.Charge, at time.Time, inOutage bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	debts, known := a.byID[id]
	if !known && len(a.byID) >= a.most {
		return
	}
	now := at.UnixMicro()
	if len(debts) != len(charges) || slices.ContainsFunc(charges, func(c keytable.Charge) bool { return debtFor(debts, c.Limit) == nil }) {
		debts = rearranged(debts, charges, now)
		if a.byID == nil {
			a.byID = map[keytable.ID][]debt{}
		}
		a.byID[id] = debts
		a.keys.Store(int64(len(a.byID)))
	}
	for i := range charges {
		c := &charges[i]
		if !c.Made {
			continue
		}
		d, nodes := debtFor(debts, c.Limit), c.Receipt.Weight
		cost := min(d.owed(now)+c.Cost, maxCount)
		// A window that only counts does not show how far over its limit it is.
		overflows := c.Role == keytable.Counted && c.Result.Remaining == 0
		if s := c.Limit.Spec(); inOutage && s.Algorithm == ratelimit.SlidingWindowAlgorithm && !overflows {
			inWindow := (min(s.Limit, maxCount)+nodes-1)/nodes - c.Result.Remaining
			if c.Role == keytable.Counted {
				inWindow += c.Cost
			}
			cost = min(cost, max(inWindow, c.Cost))
		}
		*d = debt{quota: c.Limit, cost: cost, nodes: nodes, at: now, lapses: now + c.Reset.Microseconds()}
	}
}

func debtFor(debts []debt, q *keytable.Limit) *debt {
	for i := range debts {
		if debts[i].quota.Spec().Period == q.Spec().Period {
			return &debts[i]
		}
	}
	return nil
}

// rearranged returns a debt for each charge. A new period starts from the largest of the old.
func rearranged(old []debt, charges []keytable.Charge, now int64) []debt {
	debts := make([]debt, len(charges))
	for i := range charges {
		if d := debtFor(old, charges[i].Limit); d != nil {
			debts[i] = *d
		} else if len(old) > 0 {
			debts[i] = slices.MaxFunc(old, func(a, b debt) int { return a.owed(now) - b.owed(now) })
		}
		debts[i].quota = charges[i].Limit
	}
	return debts
}

// forgive takes a refund off the arrears. What has been paid stays spent.
func (a *arrears) forgive(e *entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if d := debtFor(a.byID[e.key.id], e.Limit); d != nil {
		d.cost = max(d.cost-e.Cost, 0)
	}
}

func owing(debts []debt, now int64) bool {
	return slices.ContainsFunc(debts, func(d debt) bool { return d.owed(now) > 0 })
}

// collect removes about so many debts, and shows each rule's to pay.
func (a *arrears) collect(at time.Time, most int, pay func([]keytable.Charge)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := at.UnixMicro()
	charges := make([]keytable.Charge, 0, maxPeriods)
	for id, debts := range a.byID {
		if most <= 0 {
			break
		}
		delete(a.byID, id)
		if most -= len(debts); !owing(debts, now) {
			continue
		}
		charges = charges[:0]
		group := id.Counter
		for _, d := range debts {
			charges = append(charges, keytable.Charge{Limit: d.quota, ID: id, Group: group, Cost: d.owed(now), Receipt: keytable.Receipt{At: d.at}})
			id.Counter++
		}
		pay(charges)
	}
	if a.keys.Store(int64(len(a.byID))); len(a.byID) == 0 {
		a.byID = nil
	}
}

// sweep makes room by dropping the keys that owe nothing.
func (a *arrears) sweep(at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now := at.UnixMicro(); len(a.byID) > a.most/2 {
		maps.DeleteFunc(a.byID, func(_ keytable.ID, debts []debt) bool { return !owing(debts, now) })
		a.keys.Store(int64(len(a.byID)))
	}
}
