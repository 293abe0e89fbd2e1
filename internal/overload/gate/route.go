package gate

import "github.com/adaptived/adaptived/internal/overload/law"

// Route is what one Gate knows of one route. Its zero value is ready for use.
type Route struct {
	law law.Route
	// The Gate's lock guards the rest. running is also counted in lane, which follows the law's.
	running running
	lane    law.Lane
}

func (r *Route) ofLaw() *law.Route {
	if r == nil {
		return nil
	}
	return &r.law
}

// running counts calls in flight by epoch, as slots does, so that those which never report back drop out.
type running struct {
	epoch uint16
	// byAge has the calls of this epoch, and of the one before.
	byAge [2]int
}

func (r *running) advance(epoch uint16) {
	switch epoch - r.epoch {
	case 0:
	case 1:
		r.byAge = [2]int{0, r.byAge[0]}
	default:
		r.byAge = [2]int{}
	}
	r.epoch = epoch
}

func (r *running) add(byAge [2]int, sign int) {
	r.byAge = [2]int{r.byAge[0] + sign*byAge[0], r.byAge[1] + sign*byAge[1]}
}

// end reports whether a call of that epoch was still counted.
func (r *running) end(epoch uint16) bool {
	age := r.epoch - epoch
	// An empty count means that the epoch's number has come round again.
	if age > 1 || r.byAge[age] == 0 {
		return false
	}
	r.byAge[age]--
	return true
}

func (r *running) total() int { return r.byAge[0] + r.byAge[1] }

// tally counts the calls of one lane that took the Gate's lock. While the limits
// are selective all do, but lane 0 may still have older ones, so it is what the others leave.
type tally struct {
	running running
	// These are since the last sample.
	admitted, succeeded int
}

// tallyLocked returns the tally of a route's lane, and takes its calls there if it has moved.
func (g *Gate) tallyLocked(r *Route) *tally {
	r.running.advance(g.epoch)
	if lane := r.law.Lane(); lane != r.lane {
		g.tallies[r.lane].running.add(r.running.byAge, -1)
		g.tallies[lane].running.add(r.running.byAge, 1)
		r.lane = lane
	}
	return &g.tallies[r.lane]
}

func (g *Gate) countStartLocked(t *callState) {
	if t.caller.weight == law.Light {
		t.mode.light.advance(g.epoch)
		t.mode.light.byAge[0]++
	}
	r := t.route
	lane := g.tallyLocked(r)
	r.running.byAge[0]++
	lane.running.byAge[0]++
	lane.admitted++
}

func (g *Gate) countEndLocked(t *callState, outcome Outcome) {
	lane := g.tallyLocked(t.route)
	if t.route.running.end(t.epoch) {
		lane.running.end(t.epoch)
	}
	if t.caller.weight == law.Light {
		t.mode.light.end(t.epoch)
	}
	if outcome == Success {
		lane.succeeded++
	}
}

func (g *Gate) nextEpochLocked() {
	g.slots.nextEpoch()
	g.epoch++
	g.slowStart.running.advance(g.epoch)
	for i := range g.tallies {
		g.tallies[i].running.advance(g.epoch)
	}
	for _, m := range g.modes {
		m.light.advance(g.epoch)
	}
}

// inFlightLocked counts the calls that hold a slot under a mode's limit.
func (g *Gate) inFlightLocked(m *mode) int {
	if m.lane > 0 {
		return g.tallies[m.lane].running.total()
	}
	calls := g.slots.inFlight()
	if g.adaptive.limits.Selective {
		for _, other := range g.tallies[1:] {
			calls -= other.running.total()
		}
	}
	// A call that is ending has left the pool's count before its lane's.
	return max(0, calls)
}
