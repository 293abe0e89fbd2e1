package gate

import (
	"context"
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

func (g *Gate) waitingLocked() int { return g.adaptive.queue.length + g.strict.queue.length }

func (g *Gate) enqueueLocked(t *callState, now time.Duration) {
	g.shares.addWaiting(t.caller, 1)
	t.maxWait = t.mode.queue.maxWait
	if displaced := t.mode.queue.push(t, now); displaced != nil {
		g.resolveLocked(displaced, false)
	}
	g.publishQueuesLocked()
}

func (g *Gate) dequeueLocked(t *callState) {
	t.mode.queue.remove(t)
	g.shares.addWaiting(t.caller, -1)
}

// serveQueuesLocked ends the waits that have lasted too long, and gives the
// free slots to the other calls.
func (g *Gate) serveQueuesLocked(now time.Duration) {
	if g.waitingLocked() > 0 {
		inFlight := g.limitedInFlightLocked()
		for _, m := range g.modes() {
			inFlight += g.resolveLateLocked(&m.queue, now, inFlight)
		}
		g.fillSlotsLocked(now, inFlight)
	}
	g.publishQueuesLocked()
}

// resolveLateLocked admits the late calls that may go over the limit, and returns
// their number. It sheds the others if the queue stands.
func (g *Gate) resolveLateLocked(q *queue, now time.Duration, inFlight int) (admitted int) {
	for under := ranks; ; {
		switch t := q.late(now, under); {
		case t == nil:
			return admitted
		case g.mayExceedLimitLocked(t, inFlight+admitted) && g.takeRateLocked(&t.admission, now):
			g.admitLocked(t, now, inFlight+admitted)
			g.resolveLocked(t, true)
			admitted++
		case q.drain.standing:
			q.drain.stand(now)
			g.resolveLocked(t, false)
		default:
			under = t.rank
		}
	}
}

// mayExceedLimitLocked reports whether a call that is late may go over
// the concurrency limit. Where calls are slow or slots few, none may come free in
// time although lower ranks hold them. The excess is temporary, since no other
// call enters until concurrency is back under the limit. It is allowed only while
// lower ranks get a fifth of the slots, or it would just be a higher limit; and
// only for a limit that guards latency, never one for memory or a stall.
func (g *Gate) mayExceedLimitLocked(t *callState, inFlight int) bool {
	limits := &t.mode.limits
	excess := int(2 * math.Sqrt(float64(limits.Concurrency)))
	return limits.Cause == law.Queueing && limits.Brake == 1 && inFlight < limits.Concurrency+excess &&
		g.admittedRanks.fractionBelow(t.rank.clearlyBelow()) >= 0.2
}

func (g *Gate) fillSlotsLocked(now time.Duration, inFlight int) {
	for open := g.modes(); ; {
		var best *callState
		for _, m := range open {
			if m != nil && m.queue.length > 0 && m.hasRoom(inFlight) {
				if t := m.queue.next(now); best == nil || t.goesBefore(best) {
					best = t
				}
			}
		}
		switch {
		case best == nil:
			return
		case g.takeRateLocked(&best.admission, now):
			g.admitLocked(best, now, inFlight)
			best.mode.queue.drain.movedAt = now
			g.resolveLocked(best, true)
			inFlight++
		case best.mode == open[0]:
			open[0] = nil
		default:
			open[1] = nil
		}
	}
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
		g.shed[t.disposition][t.caller.priority].Inc()
	}
	if g.config.Resolved != nil {
		g.config.Resolved(t.permit(), admitted)
		return
	}
	t.resolved <- admitted
}

// outOfTime fires once a late call has waited for half the time that ctx gave it,
// which leaves the rest for a fallback or a retry. With no deadline it never does.
func (t *callState) outOfTime(ctx context.Context) <-chan time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return nil
	}
	// A call of high rank may still be let over the limit at the first Tick after maxWait.
	wait := max(t.maxWait+TickInterval, time.Until(deadline)/2)
	if t.timer == nil {
		t.timer = time.NewTimer(wait)
	} else {
		t.timer.Reset(wait)
	}
	return t.timer.C
}

// shedWaiter refuses t, unless its wait has just ended.
func (g *Gate) shedWaiter(t *callState) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.queued {
		g.resolveLocked(t, false)
		g.publishQueuesLocked()
	}
}

func (g *Gate) publishQueuesLocked() {
	for _, m := range g.modes() {
		if cutoff := uint32(m.queue.cutoff()); cutoff != m.queueCutoff.Load() {
			m.queueCutoff.Store(cutoff)
		}
	}
	if wanted := g.modeOf(&Call{}).binds.Load() || g.waitingLocked() > 0; wanted != g.slotsWanted.Load() {
		g.slotsWanted.Store(wanted)
	}
}
