package law

import (
	"slices"
	"testing"
	"time"
)

func TestRoutesAreWeighedByBusyTime(t *testing.T) {
	type load struct{ perSecond, millis time.Duration }
	for name, c := range map[string]struct {
		loads []load
		want  []Weight
	}{
		"one route":                {[]load{{500, 20}}, []Weight{Heavy}},
		"equal time, unlike calls": {[]load{{2500, 2}, {17, 300}}, []Weight{Heavy, Heavy}},
		"a hog":                    {[]load{{200, 2}, {33, 300}}, []Weight{Light, Heavy}},
		"a quarter of the time":    {[]load{{125, 20}, {375, 20}}, []Weight{Modest, Heavy}},
		"a rare route":             {[]load{{1, 100}, {250, 20}, {250, 20}}, []Weight{Light, Heavy, Heavy}},
	} {
		var routes []*Route
		for _, l := range c.loads {
			usual := l.millis * time.Millisecond
			routes = append(routes, &Route{calls: leastBaselineCalls, evidence: routeEvidence{usual: usual, work: l.perSecond * usual}})
		}
		weighRoutes(slices.Clone(routes))
		for i, r := range routes {
			if r.Weight() != c.want[i] {
				t.Errorf("%s: route %d weighs %d, want %d", name, i, r.Weight(), c.want[i])
			}
		}
	}
}

func TestTheReserveFreesASlotAndGivesItBack(t *testing.T) {
	const limit, latency = 12, 300 * time.Millisecond
	var v reserve
	if got := v.update(occupancy{stuck: 5, others: 40, longest: latency}, 0, limit); got != 0 {
		t.Errorf("a backlog set the ceiling to %d", got)
	}
	if got := v.update(occupancy{stuck: 5, others: 10, longest: latency}, 0, limit); got != 9 {
		t.Errorf("with light calls stuck behind 10, the ceiling is %d", got)
	}
	if got := v.update(occupancy{stuck: 5, others: 2, longest: latency}, 0, limit); got < limit/2 {
		t.Errorf("light calls that are stuck elsewhere took the ceiling to %d", got)
	}
	for now := time.Duration(0); now < 10*time.Second; now += 10 * time.Millisecond {
		v.update(occupancy{others: 9, longest: latency}, now, limit)
	}
	if v.ceiling != 0 {
		t.Errorf("after ten calm seconds the ceiling is %d", v.ceiling)
	}
}
