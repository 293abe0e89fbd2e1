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

// maxUnsyncedKeys bounds what a node sends when Redis returns.
const maxUnsyncedKeys = 100_000

// unsyncedUsage is what the local fallback has admitted, and Redis has yet to count. At the
// bound, what further keys spend is never counted.
type unsyncedUsage struct {
	most int
	// keys is the size of byID.
	keys atomic.Int64
	// changed says that the state file is behind.
	changed atomic.Bool

	mu sync.Mutex
	// byID has a cost for each period of a rule.
	byID map[keytable.ID][]pendingCost
}

type pendingCost struct {
	limit *keytable.Limit
	cost  int
	// nodes shared the quota at the latest charge, which was made at at. By expires the node's
	// share is all back. Both are Redis's times, in microseconds.
	nodes       int
	at, expires int64
}

// outstanding is the part of the cost that the quota has not yet given back.
func (p *pendingCost) outstanding(now int64) int {
	if now >= p.expires {
		return 0
	}
	if s := p.limit.Spec(); s.Algorithm.IsBucket() && s.Limit > 0 {
		level := float64(p.expires-now) * 1000 / float64(s.Period) * float64(s.Limit) / float64(p.nodes)
		return int(min(float64(p.cost), math.Ceil(level)))
	}
	return p.cost
}

// add notes one rule's part in a call that passed. Only in an outage do its
// results show how much of the earlier calls still counts.
func (u *unsyncedUsage) add(id keytable.ID, charges []keytable.Charge, at time.Time, inOutage bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	costs, known := u.byID[id]
	if !known && len(u.byID) >= u.most {
		return
	}
	u.changed.Store(true)
	now := at.UnixMicro()
	if len(costs) != len(charges) || slices.ContainsFunc(charges, func(c keytable.Charge) bool { return costFor(costs, c.Limit) == nil }) {
		costs = rearranged(costs, charges, now)
		if u.byID == nil {
			u.byID = map[keytable.ID][]pendingCost{}
		}
		u.byID[id] = costs
		u.keys.Store(int64(len(u.byID)))
	}
	for i := range charges {
		c := &charges[i]
		if !c.Made {
			continue
		}
		p, nodes := costFor(costs, c.Limit), c.Receipt.Weight
		cost := min(p.outstanding(now)+c.Cost, maxCount)
		// A window that only counts does not show how far over its limit it is.
		overflows := c.Role == keytable.Counted && c.Result.Remaining == 0
		if s := c.Limit.Spec(); inOutage && s.Algorithm == ratelimit.SlidingWindowAlgorithm && !overflows {
			inWindow := (min(s.Limit, maxCount)+nodes-1)/nodes - c.Result.Remaining
			if c.Role == keytable.Counted {
				inWindow += c.Cost
			}
			cost = min(cost, max(inWindow, c.Cost))
		}
		*p = pendingCost{limit: c.Limit, cost: cost, nodes: nodes, at: now, expires: now + c.Reset.Microseconds()}
	}
}

func costFor(costs []pendingCost, q *keytable.Limit) *pendingCost {
	for i := range costs {
		if costs[i].limit.Spec().Period == q.Spec().Period {
			return &costs[i]
		}
	}
	return nil
}

// rearranged returns a pendingCost for each charge. A new period starts from the largest of the old.
func rearranged(old []pendingCost, charges []keytable.Charge, now int64) []pendingCost {
	costs := make([]pendingCost, len(charges))
	for i := range charges {
		if p := costFor(old, charges[i].Limit); p != nil {
			costs[i] = *p
		} else if len(old) > 0 {
			costs[i] = slices.MaxFunc(old, func(a, b pendingCost) int { return a.outstanding(now) - b.outstanding(now) })
		}
		costs[i].limit = charges[i].Limit
	}
	return costs
}

// refund takes back a cost that has not been sent yet. What has been sent stays spent.
func (u *unsyncedUsage) refund(e *entry) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if p := costFor(u.byID[e.key.id], e.Limit); p != nil {
		p.cost = max(p.cost-e.Cost, 0)
		u.changed.Store(true)
	}
}

func anyOutstanding(costs []pendingCost, now int64) bool {
	return slices.ContainsFunc(costs, func(p pendingCost) bool { return p.outstanding(now) > 0 })
}

// drain removes about so many costs, and passes each rule's to send.
func (u *unsyncedUsage) drain(at time.Time, most int, send func([]keytable.Charge)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	now := at.UnixMicro()
	u.changed.Store(true)
	charges := make([]keytable.Charge, 0, maxPeriods)
	for id, costs := range u.byID {
		if most <= 0 {
			break
		}
		delete(u.byID, id)
		if most -= len(costs); !anyOutstanding(costs, now) {
			continue
		}
		charges = charges[:0]
		group := id.Counter
		for _, p := range costs {
			charges = append(charges, keytable.Charge{Limit: p.limit, ID: id, Group: group, Cost: p.outstanding(now), Receipt: keytable.Receipt{At: p.at}})
			id.Counter++
		}
		send(charges)
	}
	if u.keys.Store(int64(len(u.byID))); len(u.byID) == 0 {
		u.byID = nil
	}
}

// sweep makes room by dropping the keys with nothing outstanding.
func (u *unsyncedUsage) sweep(at time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if now := at.UnixMicro(); len(u.byID) > u.most/2 {
		maps.DeleteFunc(u.byID, func(_ keytable.ID, costs []pendingCost) bool { return !anyOutstanding(costs, now) })
		u.keys.Store(int64(len(u.byID)))
	}
}
