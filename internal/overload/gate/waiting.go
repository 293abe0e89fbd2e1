package gate

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

func (g *Gate) waitingLocked() (calls int) {
	for _, m := range g.modes {
		calls += m.queue.length + m.backlog.length
	}
	return calls
}

// outrankedLocked reports whether a call of a higher rank waits.
func (g *Gate) outrankedLocked(r rank) bool {
	return slices.ContainsFunc(g.modes, func(m *mode) bool { return m.queue.occupied>>r > 1 })
}

func (g *Gate) enqueueLocked(t *callState, now time.Duration) {
	g.shares.addWaiting(t.caller, 1)
	t.maxWait = t.mode.queue.maxWait
	if displaced := t.mode.queue.push(t, now); displaced != nil {
		g.resolveLocked(displaced, false)
	}
	g.publishQueuesLocked()
}

func (g *Gate) dequeueLocked(t *callState) {
	if t.flow != nil {
		t.mode.backlog.remove(t)
		return
	}
	t.mode.queue.remove(t)
	g.shares.addWaiting(t.caller, -1)
}

// serveQueuesLocked ends the waits that have lasted too long, and gives the
// free slots to the other calls.
func (g *Gate) serveQueuesLocked(now time.Duration) {
	if g.waitingLocked() > 0 {
		for _, m := range g.modes {
			g.resolveLateLocked(m, now)
		}
		g.fillSlotsLocked(now)
	}
	g.publishQueuesLocked()
}

// resolveLateLocked admits the late calls that may go over the limit. It sheds the others if the queue stands.
func (g *Gate) resolveLateLocked(m *mode, now time.Duration) {
	for q, under := &m.queue, ranks; ; {
		t := q.late(now, under)
		if t == nil {
			return
		}
		switch inFlight := g.inFlightLocked(m); {
		case m.mayExceed(t.rank, inFlight) && g.takeRateLocked(&t.admission, now):
			g.admitLocked(t, now, inFlight)
			g.resolveLocked(t, true)
		case q.drain.standing:
			q.drain.stand(now)
			g.resolveLocked(t, false)
		default:
			under = t.rank
		}
	}
}

// mayExceed reports whether a call that is late may go over the concurrency limit.
// Where calls are slow or slots few, none may come free in time although lower ranks
// hold them. The excess is temporary, since no other call enters until concurrency
// is back under the limit. It is allowed only while lower ranks get a fifth of the
// slots, or it would just be a higher limit.
func (m *mode) mayExceed(r rank, inFlight int) bool {
	excess := int(2 * math.Sqrt(float64(m.limits.Concurrency)))
	return m.guardsLatency() && inFlight < m.limits.Concurrency+excess && m.admittedRanks.fractionBelow(r.clearlyBelow()) >= 0.2
}

func (g *Gate) fillSlotsLocked(now time.Duration) {
	// spent has a bit for each mode whose next call has found no token.
	for spent := 0; ; {
		var best *callState
		var from, bestInFlight int
		for i, m := range g.modes {
			t := g.nextLocked(m, now)
			if t == nil || spent>>i&1 == 1 {
				continue
			}
			if inFlight := g.inFlightLocked(m); m.hasRoom(inFlight) && (best == nil || t.goesBefore(best)) {
				best, from, bestInFlight = t, i, inFlight
			}
		}
		switch {
		case best == nil:
			return
		case g.takeRateLocked(&best.admission, now):
			g.admitLocked(best, now, bestInFlight)
			best.mode.queue.drain.movedAt = now
			g.resolveLocked(best, true)
		default:
			spent |= 1 << from
		}
	}
}

// nextLocked returns the call that is to have m's next slot, or nil. Between equals
// it is the one that cannot wait.
func (g *Gate) nextLocked(m *mode, now time.Duration) *callState {
	patient := g.nextPatientLocked(m)
	if m.queue.length == 0 {
		return patient
	}
	if t := m.queue.next(now); patient == nil || t.rank >= patient.rank {
		return t
	}
	return patient
}

// goesBefore orders the next calls of two modes as one queue would.
func (t *callState) goesBefore(other *callState) bool {
	switch {
	case t.rank != other.rank:
		return t.rank > other.rank
	case t.mode.queue.byRank[t.rank].overflowing || other.mode.queue.byRank[t.rank].overflowing:
		return t.since > other.since
	}
	return t.since < other.since
}

// resolveLocked ends t's wait. From then on t is its caller's again.
func (g *Gate) resolveLocked(t *callState, admitted bool) {
	if g.dequeueLocked(t); !admitted {
		g.countShed(t.mode, t.disposition, t.caller.priority)
	}
	if g.config.Resolved != nil {
		g.config.Resolved(t.permit(), admitted)
		return
	}
	t.resolved <- admitted
}

// outOfTime fires at the end of a call's patience, or once it has waited for half the
// time that ctx gave it, which leaves the rest for the work, a fallback or a retry.
func (t *callState) outOfTime(ctx context.Context) <-chan time.Time {
	wait := Forever
	if deadline, ok := ctx.Deadline(); ok {
		wait = time.Until(deadline) / 2
	}
	if t.patience > 0 {
		wait = min(wait, t.patience)
	} else {
		// A call of high rank may still be let over the limit at the first Tick after maxWait.
		wait = max(wait, t.maxWait+TickInterval)
	}
	if wait == Forever {
		return nil
	}
	if t.timer == nil {
		t.timer = time.NewTimer(wait)
	} else {
		t.timer.Reset(wait)
	}
	return t.timer.C
}

// hurry is for a call that is out of time. One that only slow start holds back is
// admitted. Any other is refused, unless it waits for ever.
func (g *Gate) hurry(t *callState) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch now := g.clock.nowLocked(); {
	case !t.queued:
	case t.mode.limits.Cause == law.Open:
		g.admitLocked(t, now, g.inFlightLocked(t.mode))
		g.resolveLocked(t, true)
	case t.patience != Forever:
		g.resolveLocked(t, false)
	}
	g.publishQueuesLocked()
}

func (g *Gate) publishQueuesLocked() {
	for _, m := range g.modes {
		if cutoff := uint32(m.queue.cutoff()); cutoff != m.queueCutoff.Load() {
			m.queueCutoff.Store(cutoff)
		}
	}
	if wanted := g.modeOf(&Call{}).binds.Load() || g.waitingLocked() > 0; wanted != g.slotsWanted.Load() {
		g.slotsWanted.Store(wanted)
	}
}
