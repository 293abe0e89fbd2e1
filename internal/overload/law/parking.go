package law

import (
	"slices"
	"time"
)

const (
	// A route parks its calls if stallPile have been running for parkedAge. Until it has a
	// baseline leastParked are enough, if a later call has passed them or they fill a limit.
	parkedAge, leastParked = time.Second, 6
	// A route that is alone keeps its lane, and what the law has learned there, up to this many.
	lonePile = 1024
	// A route whose calls are known to take less than this is at work, or has slowed.
	parkedLatency = 5 * time.Second
)

// Long polls hold their slots and do nothing. Among other calls they would bury the knee under
// their number, or fill the limit. So a route that parks its calls has a lane to itself. That still
// has a law, since slow work and a hang look the same at first.

func (r *Route) mayPark() bool {
	return !r.HoldsStreams() && (!r.hasBaseline() || latencyOf(r.logLatency) >= parkedLatency.Seconds())
}

func (p *scope) parks(r *Route, limited laneSet) bool {
	e := &r.evidence
	if !r.mayPark() || e.old < leastParked {
		return false
	}
	running := 0
	for _, neighbour := range p.judged(p.laneOf(r)) {
		running += neighbour.evidence.running
	}
	if len(p.attribution.routes) == 1 {
		return e.old >= lonePile
	}
	fills := limited.has(p.laneOf(r)) && len(p.judged(p.laneOf(r))) > 1 && 2*e.old > running
	return e.old >= stallPile || !r.hasBaseline() && (e.passed >= leastParked || fills)
}

// park follows a look at the history, and returns the lanes that have changed. It leaves
// lane 0 to the routes that have no baseline.
func (p *scope) park(now time.Duration, limited laneSet) (changed laneSet) {
	for _, r := range p.attribution.routes {
		from := p.laneOf(r)
		if p.parked.has(from) || !p.parks(r, limited) {
			continue
		}
		to := 1 + Lane(slices.IndexFunc(p.members[1:], func(routes []*Route) bool { return len(routes) == 0 }))
		if to == 0 {
			break
		}
		if !p.selective && limited.has(0) {
			// The limit must go on holding the routes that it held.
			for _, other := range p.attribution.routes {
				p.join(other, 0, now)
			}
		}
		if from != Spared {
			p.members[from] = slices.DeleteFunc(p.members[from], func(member *Route) bool { return member == r })
			changed |= 1 << from
		}
		p.selective, p.parked = true, p.parked|1<<to
		changed |= p.join(r, to, now)
	}
	return changed
}

// countParked returns the calls in flight in parked lanes, and makes ordinary lanes of those that no longer are.
func (p *scope) countParked(s Sample) (calls int) {
	for lane := range Lane(Lanes) {
		if !p.parked.has(lane) {
			continue
		}
		if inFlight := s.Lanes[lane].InFlight; inFlight >= leastParked && slices.ContainsFunc(p.members[lane], (*Route).mayPark) {
			calls, p.slowAt[lane] = calls+inFlight, s.Now
		} else {
			p.parked &^= 1 << lane
		}
	}
	return calls
}
