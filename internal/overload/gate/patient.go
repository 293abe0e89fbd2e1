package gate

import (
	"math"
	"slices"
	"time"
)

// Forever is the Patience of a call that waits until its context ends.
const Forever = time.Duration(math.MaxInt64)

// startsSlowlyLocked reports whether slow start holds a patient call back.
func (g *Gate) startsSlowlyLocked(m *mode) bool {
	return m.limits.Concurrency == 0 && !g.slowStart.hasRoom() && !g.stopped
}

// joinBacklogLocked reports whether t may wait. It may displace another call.
func (g *Gate) joinBacklogLocked(t *callState, now time.Duration) bool {
	t.beginWait(now)
	b := &t.mode.backlog
	if b.push(t); b.length > MaxBacklog {
		surplus := b.surplus()
		if surplus == t {
			g.dequeueLocked(t)
			return false
		}
		g.resolveLocked(surplus, false)
	}
	g.publishQueuesLocked()
	return true
}

// nextPatientLocked returns the patient call that may take a free slot of m, or nil.
// Its rank is as of now, for comparison with the calls of the queue.
func (g *Gate) nextPatientLocked(m *mode) *callState {
	t := m.backlog.next()
	if t == nil || g.startsSlowlyLocked(m) {
		return nil
	}
	t.rank = g.shares.rank(t.caller)
	return t
}

// followRoutesLocked moves patient calls to the lanes that their routes are in now.
// They may wait far longer than a lane lasts.
func (g *Gate) followRoutesLocked() {
	for _, m := range g.modes {
		if m == &g.strict || m.backlog.length == 0 {
			continue
		}
		g.heads = slices.AppendSeq(g.heads[:0], m.backlog.heads())
		for _, t := range g.heads {
			for f := t.flow; t != nil && g.modeOfRoute(t.route) != m; t = f.oldest {
				m.backlog.remove(t)
				t.mode = g.modeOfRoute(t.route)
				t.mode.backlog.push(t)
			}
		}
	}
}

func (g *Gate) modeOfRoute(r *Route) *mode {
	if !g.adaptive.limits.Selective {
		return &g.adaptive
	}
	return g.laneMode(r.ofLaw().Lane())
}
