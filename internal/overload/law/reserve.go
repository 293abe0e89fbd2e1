package law

import (
	"slices"
	"time"
)

const (
	// A light call is stuck once it has waited this part of its allowance, which leaves the rest
	// for a slot to come free. One alone may just be long.
	stuckShare, leastStuck = 0.4, 2
	// The ceiling is tried a step higher after this many of the other calls' latencies, and at least leastReserveWait.
	reserveLatencies, leastReserveWait = 3, 250 * time.Millisecond
	// Light calls may be stuck elsewhere, so the ceiling stays above this part of the limit.
	leastCeiling = 0.5
)

// reserve keeps a slot of the bottleneck free for light calls. With long calls in every
// slot the service is at its knee, yet a light call waits many times its own length.
// So a ceiling goes under the number of other calls whenever light ones are stuck, and
// climbs back by steps.
type reserve struct {
	// ceiling is as in Limits.
	ceiling int
	raiseAt time.Duration
}

// update returns the ceiling to go with the knee's limit.
func (v *reserve) update(o occupancy, now time.Duration, limit int) int {
	wait := max(leastReserveWait, reserveLatencies*o.longest)
	switch {
	// Far above the limit, the calls are a backlog that the limit is already working off.
	case o.stuck >= leastStuck && o.others <= 2*limit:
		if v.ceiling == 0 || o.others <= v.ceiling {
			v.ceiling = o.others - 1
		}
		v.ceiling, v.raiseAt = max(v.ceiling, MinConcurrency, int(leastCeiling*float64(limit))), now+wait
	case v.ceiling > 2*limit:
		v.ceiling = 0
	case v.ceiling > 0 && now > v.raiseAt:
		v.ceiling, v.raiseAt = v.ceiling+1+v.ceiling/8, now+wait/2
	}
	return v.ceiling
}

// occupancy describes the running calls of a lane that has light routes.
type occupancy struct {
	// stuck counts the light calls that are, and that no later one has passed.
	stuck int
	// others counts the calls that are not light, and longest is the most that they usually take.
	others  int
	longest time.Duration
}

func (p *scope) occupancy(c Config, lane Lane, now time.Duration) (o occupancy) {
	if !slices.ContainsFunc(p.judged(lane), func(r *Route) bool { return r.Weight() == Light }) {
		return o
	}
	passed, patience := false, seconds(stuckShare*c.Allowance.Seconds())
	for i := len(p.history.calls) - 1; i >= 0 && now-p.history.calls[i].At <= replayTime; i-- {
		switch call, r := &p.history.calls[i], p.history.calls[i].Route; {
		case r == nil || p.laneOf(r) != lane:
		case call.ended:
			passed = passed || r.Weight() == Light
		case r.Weight() != Light:
			o.others, o.longest = o.others+1, max(o.longest, r.evidence.usual)
		case !passed && r.hasBaseline() && now-call.At > r.evidence.usual+r.evidence.spread+patience:
			o.stuck++
		}
	}
	return o
}
