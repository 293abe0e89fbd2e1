package routes

import (
	"cmp"
	"slices"
	"time"
)

const (
	// maxShown bounds the routes in a status, and maxCauses those named for one overload.
	maxShown, maxCauses = 200, 3
	// minCauseShare is the least work that a cause has, beside the greatest.
	minCauseShare = 0.25
)

// Status is one route's state. Rates and latencies are means over about 3 s.
type Status struct {
	Route string `json:"route"`
	// Outgoing says that the calls leave this process.
	Outgoing    bool    `json:"outgoing,omitempty"`
	OfferedQPS  float64 `json:"offered_qps"`
	AdmittedQPS float64 `json:"admitted_qps"`
	RefusedQPS  float64 `json:"refused_qps"`
	FailedQPS   float64 `json:"failed_qps"`
	InFlight    int     `json:"in_flight"`
	// BusyShare is the route's part of the time that all incoming calls spend in the
	// service, or that all outgoing ones take.
	BusyShare float64 `json:"busy_share"`
	// The latencies are in seconds, and 0 if they are unknown.
	Latency       float64 `json:"latency_seconds"`
	NoLoadLatency float64 `json:"no_load_latency_seconds"`
	// Overloading says that the route is a cause of the shedding that is going on.
	Overloading bool `json:"overloading"`
	// Totals is zero while the route has no lasting name.
	Totals Totals `json:"-"`
}

// Totals counts since a route was first seen.
type Totals struct {
	Admitted, Refused, Failed uint64
	BusySeconds               float64
}

// Tick updates the routes' rates, and forgets idle routes. Call it once a second.
func (t *Table) Tick() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for _, r := range t.routesLocked() {
		if used := r.tickLocked(now, t.tickedAt); used && r.node != nil {
			r.node.usedAt = now
		}
	}
	t.tickedAt = now
	t.forgetLocked(now)
}

// All returns every route.
func (t *Table) All() []*Route {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.routesLocked()
}

func (t *Table) routesLocked() []*Route {
	all := []*Route{t.other}
	for _, n := range append(slices.Clip(t.nodes), t.paths) {
		if r := n.route.Load(); r != nil {
			all = append(all, r)
		}
	}
	return all
}

// Causes names the routes that overload a pool, the worst first.
func (t *Table) Causes(pool *Pool) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.causesLocked(t.routesLocked(), pool) {
		names = append(names, r.Name())
	}
	return slices.Compact(names)
}

// causesLocked takes the routes whose load has grown or that have slowed down. Those
// include the ones that only queue behind another, so it keeps the ones that ask for
// the most work. It reads the counters afresh, since a surge is shed before the next tick.
func (t *Table) causesLocked(all []*Route, pool *Pool) []*Route {
	now, work := time.Now(), map[*Route]float64{}
	var causes []*Route
	for _, r := range all {
		if r.pool.Load() != pool {
			continue
		}
		latest := r.totals(now)
		from := &r.history[1]
		if from.at.IsZero() {
			from = &totals{at: t.tickedAt}
		}
		inFlight, offered := float64(latest.inFlight()), perSecond(latest.offered()-from.offered(), now.Sub(from.at))
		demand := offered * r.noLoad.Seconds()
		if r.noLoad == 0 {
			demand = inFlight
		}
		if max(inFlight, demand) > 2*r.usualBusy+2 || 2*latest.meanLatency(from) > 3*r.noLoad && r.noLoad > 0 {
			causes, work[r] = append(causes, r), demand
		} else if latest.counts[NoFeedback] > from.counts[NoFeedback] {
			// Such calls show nothing but their number.
			causes, work[r] = append(causes, r), offered*time.Microsecond.Seconds()
		}
	}
	slices.SortFunc(causes, func(a, b *Route) int { return cmp.Compare(work[b], work[a]) })
	causes = causes[:min(len(causes), maxCauses)]
	if i := slices.IndexFunc(causes, func(r *Route) bool { return work[r] < minCauseShare*work[causes[0]] }); i >= 0 {
		return causes[:i]
	}
	return causes
}

// Status returns the busiest routes, after any that overload. Routes that have the
// same name, because a word is hidden, make one row.
func (t *Table) Status() []Status {
	type rowID struct {
		name     string
		outgoing bool
	}
	t.mu.Lock()
	now, all := time.Now(), t.routesLocked()
	causes, rows, busy := map[*Pool][]*Route{}, map[rowID]*Status{}, map[bool]float64{}
	for _, r := range all {
		latest, pool := r.totals(now), r.pool.Load()
		if latest.offered() == 0 {
			continue
		}
		name, lasting := r.name(nil)
		id := rowID{name, pool != nil && pool.Outgoing}
		if rows[id] == nil {
			rows[id] = &Status{Route: name, Outgoing: id.outgoing}
		}
		if _, found := causes[pool]; !found && pool != nil && pool.Shedding.Load() {
			causes[pool] = t.causesLocked(all, pool)
		}
		rows[id].add(r, &latest, lasting)
		rows[id].Overloading = rows[id].Overloading || slices.Contains(causes[pool], r)
		busy[id.outgoing] += r.busy
	}
	t.mu.Unlock()

	sorted := make([]Status, 0, len(rows))
	for _, row := range rows {
		if row.BusyShare > 0 {
			row.BusyShare /= busy[row.Outgoing]
		}
		sorted = append(sorted, *row)
	}
	first := func(s *Status) int {
		if s.Overloading {
			return 0
		}
		return 1
	}
	slices.SortFunc(sorted, func(a, b Status) int {
		return cmp.Or(cmp.Compare(first(&a), first(&b)), cmp.Compare(b.OfferedQPS, a.OfferedQPS),
			cmp.Compare(b.Totals.Admitted, a.Totals.Admitted), cmp.Compare(a.Route, b.Route))
	})
	return sorted[:min(len(sorted), maxShown)]
}

// add leaves in BusyShare a number of calls in flight, for the caller to divide.
func (s *Status) add(r *Route, latest *totals, lasting bool) {
	to, from := &r.history[0], &r.history[rateTicks]
	elapsed := to.at.Sub(from.at)
	offered := perSecond(to.offered()-from.offered(), elapsed)
	// Of several routes in one row, the busiest gives the latencies.
	if offered >= s.OfferedQPS {
		s.Latency, s.NoLoadLatency = r.latency.Seconds(), r.noLoad.Seconds()
	}
	s.OfferedQPS += offered
	s.AdmittedQPS += perSecond(to.admitted()-from.admitted(), elapsed)
	s.RefusedQPS += perSecond(to.counts[Refused]-from.counts[Refused], elapsed)
	s.FailedQPS += perSecond(to.counts[Failed]-from.counts[Failed], elapsed)
	s.InFlight += latest.inFlight()
	s.BusyShare += r.busy
	if lasting {
		s.Totals.Admitted += latest.admitted()
		s.Totals.Refused += latest.counts[Refused]
		s.Totals.Failed += latest.counts[Failed]
		s.Totals.BusySeconds += r.busySeconds
	}
}
