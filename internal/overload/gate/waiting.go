package gate

import (
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

func (g *Gate) waitingLocked() int { return g.adaptive.queue.length + g.strict.queue.length }

func (g *Gate) enqueueLocked(t *ticket, now time.Duration) {
	g.shares.addWaiting(t.caller, 1)
	if displaced := t.lane.queue.push(t, now); displaced != nil {
		g.resolveLocked(displaced, false)
	}
	g.publishQueuesLocked()
}

func (g *Gate) dequeueLocked(t *ticket) {
	t.lane.queue.remove(t)
	g.shares.addWaiting(t.caller, -1)
}

// serveQueuesLocked ends the waits that have lasted too long, and gives the
// free places to the other calls.
func (g *Gate) serveQueuesLocked(now time.Duration) {
	if g.waitingLocked() > 0 {
		inFlight := g.places.inFlight()
		for _, l := range g.lanes() {
			for t := l.queue.expired(now); t != nil; t = l.queue.expired(now) {
				admitted := g.mayOverdrawLocked(t, inFlight) && g.takeRateLocked(&t.claim, now)
				if admitted {
					g.admitLocked(t, now, inFlight)
					inFlight++
				}
				g.resolveLocked(t, admitted)
			}
		}
		g.fillPlacesLocked(now, inFlight)
	}
	g.publishQueuesLocked()
}

// mayOverdrawLocked reports whether a call that has waited in vain may go over
// the limit. Where calls are slow or places few, none may come free in time,
// though lesser calls hold them. Those repay the place, since no other call
// enters until the level is back under the limit. So they must be getting a
// fair part of the places, or the overdraft would just be a higher limit. Only a
// limit that guards latency is overdrawn: one for memory or a stall is firm.
func (g *Gate) mayOverdrawLocked(t *ticket, inFlight int) bool {
	limits := &t.lane.limits
	overdraft := int(2 * math.Sqrt(float64(limits.Concurrency)))
	return limits.Cause == law.Queueing && limits.Brake == 1 && inFlight < limits.Concurrency+overdraft &&
		g.holders.partBelow(t.rank.clearlyBelow()) >= 0.2
}

func (g *Gate) fillPlacesLocked(now time.Duration, inFlight int) {
	for open := g.lanes(); ; {
		var best *ticket
		for _, l := range open {
			if l != nil && l.queue.length > 0 && l.hasRoom(inFlight) {
				if t := l.queue.next(); best == nil || t.goesBefore(best) {
					best = t
				}
			}
		}
		switch {
		case best == nil:
			return
		case g.takeRateLocked(&best.claim, now):
			g.admitLocked(best, now, inFlight)
			g.resolveLocked(best, true)
			inFlight++
		case best.lane == open[0]:
			open[0] = nil
		default:
			open[1] = nil
		}
	}
}

// goesBefore orders the next calls of two lanes as one queue would.
func (t *ticket) goesBefore(other *ticket) bool {
	switch {
	case t.rank != other.rank:
		return t.rank > other.rank
	case t.lane.queue.lines[t.rank].overflowing || other.lane.queue.lines[t.rank].overflowing:
		return t.since > other.since
	}
	return t.since < other.since
}

// resolveLocked ends t's wait. From then on t is its caller's again.
func (g *Gate) resolveLocked(t *ticket, admitted bool) {
	if g.dequeueLocked(t); !admitted {
		g.shed[t.fate][t.caller.priority].Inc()
	}
	if g.config.Resolved != nil {
		g.config.Resolved(t.pass(), admitted)
		return
	}
	t.resolved <- admitted
}

func (g *Gate) publishQueuesLocked() {
	for _, l := range g.lanes() {
		if bar := uint32(l.queue.bar()); bar != l.queueBar.Load() {
			l.queueBar.Store(bar)
		}
	}
	if wanted := g.laneOf(&Call{}).binds.Load() || g.waitingLocked() > 0; wanted != g.placesWanted.Load() {
		g.placesWanted.Store(wanted)
	}
}
