package gate

import "github.com/adaptived/adaptived/internal/overload/law"

// sparedCalls counts the calls that passed a selective limit by. The Gate's lock guards it.
type sparedCalls struct {
	// slots has these calls a second time, on its first stripe, and in the same epochs.
	slots slots
	// These are since the last sample.
	admitted, succeeded int
}

func (e *sparedCalls) end(epoch uint16, outcome Outcome) {
	if e.slots.free(&e.slots.stripes[0], epoch, outcome); outcome == Success {
		e.succeeded++
	}
}

func (e *sparedCalls) handOver(s *law.Sample) {
	s.Spared.InFlight, s.Spared.Admitted, s.Spared.Succeeded = e.slots.inFlight(), e.admitted, e.succeeded
	e.admitted, e.succeeded = 0, 0
}

// enterSpared admits a call whose route has no part in the overload.
func (g *Gate) enterSpared(route *law.Route, c *Call) Permit {
	t := g.callStates.Get().(*callState)
	t.route, t.admission = route, admission{caller: caller{priority: c.priority()}, spared: true}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wakeLocked()
	g.admitLocked(t, g.clock.nowLocked(), g.limitedInFlightLocked())
	g.spared.slots.stripes[0].take()
	g.spared.admitted++
	return t.permit()
}

// limitedInFlightLocked counts the calls that hold a slot under the concurrency limit.
func (g *Gate) limitedInFlightLocked() int {
	if !g.adaptive.limits.Selective {
		return g.slots.inFlight()
	}
	// A call that is ending has left the first count before the second.
	return max(0, g.slots.inFlight()-g.spared.slots.inFlight())
}
