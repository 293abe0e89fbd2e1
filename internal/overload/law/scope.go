package law

import (
	"slices"
	"time"
)

const (
	// attributionInterval spaces the looks at the history, each of which reads all of it.
	attributionInterval = 20 * time.Millisecond
	// A lane lets its routes go once none has been slow, and no limit has stood, for this long.
	releaseAfter = 2 * time.Second
)

// laneSet has a bit for each Lane.
type laneSet uint8

func (s laneSet) has(lane Lane) bool { return s>>lane&1 == 1 }

// scope says which routes each lane's knee learns from and its limit holds back. Lane 0
// has them all, until a delay is seen to be only some routes'. From then on a route
// that slows joins the lane that shares its delay, or has one of its own.
type scope struct {
	history     history
	attribution attribution
	// members are the routes that have been put in each lane.
	members [Lanes][]*Route
	// selective says that any has been.
	selective bool
	// parked has the lanes that are kept for a route which parks its calls.
	parked laneSet
	// hasStreams says that some route's streams hold their slots, or did.
	hasStreams bool

	judgedAt time.Duration
	slowAt   [Lanes]time.Duration
	// scratch keeps the memory of judged.
	scratch []*Route
}

func (p *scope) laneOf(r *Route) Lane {
	if !p.selective {
		return 0
	}
	return r.Lane()
}

// judged returns the routes of a lane that have evidence, until it is next called.
func (p *scope) judged(lane Lane) []*Route {
	p.scratch = p.scratch[:0]
	for _, r := range p.attribution.routes {
		if p.laneOf(r) == lane {
			p.scratch = append(p.scratch, r)
		}
	}
	return p.scratch
}

// judge looks at the history if that is due, and reports whether it was.
func (p *scope) judge(c Config, now time.Duration) (due bool) {
	if due = now-p.judgedAt >= attributionInterval; due {
		p.judgedAt = now
		p.attribution.judge(c, p.history.calls, now)
	}
	return due
}

// review moves routes between lanes, and returns the lanes that have changed.
// crowded says that more calls than usual are in flight, and limited where a limit stands.
func (p *scope) review(c Config, now time.Duration, crowded bool, limited laneSet) (changed laneSet) {
	if !crowded && limited == 0 && !p.selective || !p.judge(c, now) {
		return 0
	}
	if changed = p.park(now, limited); !p.selective {
		changed = p.narrow(now)
	} else {
		for lane := range Lane(Lanes) {
			if limited.has(lane) || slices.ContainsFunc(p.judged(lane), (*Route).slowed) {
				p.slowAt[lane] = now
			}
			if now-p.slowAt[lane] > releaseAfter {
				changed |= p.release(lane)
			} else {
				changed |= p.split(lane, now)
			}
		}
		for _, r := range p.attribution.routes {
			if r.Lane() == Spared && r.slowed() {
				changed |= p.join(r, p.laneFor(r, now), now)
			}
		}
		if p.selective = slices.ContainsFunc(p.members[:], func(routes []*Route) bool { return len(routes) > 0 }); !p.selective {
			changed |= 1
		}
	}
	p.measureWork(now)
	for lane := range Lane(Lanes) {
		weighRoutes(p.judged(lane))
	}
	return changed
}

// narrow leaves in a lane only the routes that have slowed, if one surely has a delay
// that the others, which would have shown it, did not have at the same time.
func (p *scope) narrow(now time.Duration) (changed laneSet) {
	routes := p.attribution.routes
	slow := slowest(routes)
	if slow == nil {
		return 0
	}
	p.attribution.hear(slow, p.history.calls, now)
	var others testimony
	for _, r := range routes {
		if !r.slowed() || r.evidence.testimony.clears() {
			others.add(r.evidence.testimony)
		}
	}
	// Streams hold their slots for too long to share a limit with plain calls for want of testimony.
	apart := p.hasStreams && !slices.ContainsFunc(routes, func(r *Route) bool { return r.HoldsStreams() && r.slowed() })
	if !others.clears() && !apart {
		return 0
	}
	to := p.emptyLane(slow)
	p.selective, changed = true, 1
	for _, r := range routes {
		if r.evidence.testimony.clears() {
			r.cleared |= 1 << to
		} else if r.slowed() {
			changed |= p.join(r, to, now)
		}
	}
	return changed
}

// slowest returns the route with the longest delay, if that is sure and there are others to compare it with.
func slowest(routes []*Route) (slow *Route) {
	for _, r := range routes {
		if len(routes) > 1 && r.surelySlowed() && (slow == nil || r.evidence.delay > slow.evidence.delay) {
			slow = r
		}
	}
	return slow
}

// split spares the members of a lane that surely do not share its delay.
func (p *scope) split(lane Lane, now time.Duration) (changed laneSet) {
	slow := slowest(p.judged(lane))
	if slow == nil {
		return 0
	}
	p.attribution.hear(slow, p.history.calls, now)
	p.members[lane] = slices.DeleteFunc(p.members[lane], func(r *Route) bool {
		if !r.evidence.testimony.clears() {
			return false
		}
		r.moveTo(Spared)
		r.cleared, changed = r.cleared|1<<lane, 1<<lane
		return true
	})
	return changed
}

// laneFor returns the first lane that may share a slowed route's delay, or else an empty
// one. With none left the route stays Spared.
func (p *scope) laneFor(r *Route, now time.Duration) Lane {
	p.attribution.hear(r, p.history.calls, now)
	for lane, members := range p.members {
		var theirs testimony
		for _, member := range members {
			theirs.add(member.evidence.testimony)
		}
		if len(members) > 0 && !(r.cleared | p.parked).has(Lane(lane)) && !theirs.clears() {
			return Lane(lane)
		}
	}
	return p.emptyLane(r)
}

// emptyLane returns a lane with no members for a route, or else Spared. One with a baseline
// takes lane 0 last: the rare routes there would blur its latencies, and be shed with it.
func (p *scope) emptyLane(r *Route) Lane {
	first := Lane(0)
	if r.hasBaseline() {
		first = 1
	}
	for i := range Lane(Lanes) {
		if lane := (first + i) % Lanes; len(p.members[lane]) == 0 {
			return lane
		}
	}
	return Spared
}

func (p *scope) join(r *Route, lane Lane, now time.Duration) (changed laneSet) {
	if lane == Spared {
		return 0
	}
	r.moveTo(lane)
	p.members[lane], p.slowAt[lane] = append(p.members[lane], r), now
	return 1 << lane
}

// release spares all the members of a lane.
func (p *scope) release(lane Lane) (changed laneSet) {
	for _, r := range p.members[lane] {
		r.moveTo(Spared)
		changed = 1 << lane
	}
	p.members[lane], p.parked = nil, p.parked&^changed
	if changed != 0 {
		for _, r := range p.attribution.routes {
			r.cleared &^= changed
		}
	}
	return changed
}

// widen puts every route in lane 0, and makes it Heavy.
func (p *scope) widen() (changed laneSet) {
	for _, r := range p.attribution.routes {
		r.setWeight(Heavy)
	}
	for lane := range Lane(Lanes) {
		changed |= p.release(lane)
	}
	if p.selective {
		p.selective, changed = false, changed|1
	}
	return changed
}
