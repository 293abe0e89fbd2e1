package gate

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/overload/law"
)

// Outcome is how a call ended.
type Outcome = breaker.Outcome

// The outcomes.
const (
	Success = breaker.Success
	Failure = breaker.Failure
	Ignored = breaker.Ignored

	outcomes = Ignored + 1
)

// callState is the reusable record of one call.
type callState struct {
	// generation changes when the call is done, which makes every copy of its Permit stale.
	generation atomic.Uint64
	// excused is the generation that Excuse last marked, plus one so that 0 means none.
	excused      atomic.Uint64
	gate         *Gate
	stripe       *stripe
	stripeNumber uint32

	admission
	route     *Route
	epoch     uint16
	holdsSlot bool
	// tracked says that the call was admitted under the Gate's lock. Only then are
	// admission and the fields that follow its own, and not an earlier call's.
	tracked bool
	// timing is the number of a timed call, or 0.
	timing      uint64
	concurrency int
	// since is when the call began to wait, and then when it was admitted.
	since time.Duration

	// These serve a call that waits.
	disposition  Disposition
	patience     time.Duration
	older, newer *callState
	queued       bool
	resolved     chan bool
	maxWait      time.Duration
	timer        *time.Timer
	// flow is set if the call joined a backlog, which charged it estimate when it was admitted.
	flow     *flow
	estimate time.Duration
}

func (t *callState) beginWait(now time.Duration) {
	if t.since = now; t.resolved == nil {
		t.resolved = make(chan bool, 1)
	}
}

func (t *callState) take(priority uint8) {
	// The count of normal calls is derived from the total, which spares most calls this add.
	if priority != normalPriority {
		t.stripe.admitted[priority].Add(1)
	}
	t.epoch, t.holdsSlot = t.stripe.take(), true
}

func (t *callState) permit() Permit { return Permit{t, t.generation.Load()} }

// Permit is how an admitted or queued call reports back to the Gate. It may be copied. The zero Permit holds nothing.
type Permit struct {
	callState  *callState
	generation uint64
}

// Live reports whether the call has yet to be done.
func (p Permit) Live() bool {
	return p.callState != nil && p.callState.generation.Load() == p.generation
}

// Excuse notes that a call nested in this one was refused, so a failure of this
// one says nothing of the service's health.
func (p Permit) Excuse() {
	if p.Live() {
		p.callState.excused.Store(p.generation + 1)
	}
}

// Excused reports whether Excuse was called on any copy of p.
func (p Permit) Excused() bool {
	return p.callState != nil && p.callState.excused.Load() == p.generation+1
}

// Stripe returns a number that calls on other cores seldom have. p must not be zero.
func (p Permit) Stripe() uint32 { return p.callState.stripeNumber }

// In reports whether g issued p.
func (p Permit) In(g *Gate) bool { return p.callState != nil && p.callState.gate == g }

// Done frees the call's slot. Only the first Done, on any copy of p, has an
// effect and returns true.
func (p Permit) Done(outcome Outcome) bool {
	_, first := p.DoneTimed(outcome)
	return first
}

// DoneTimed is Done, and also returns the call's latency if it was timed, or else 0.
func (p Permit) DoneTimed(outcome Outcome) (latency time.Duration, first bool) {
	t := p.callState
	if t == nil || !t.generation.CompareAndSwap(p.generation, p.generation+1) {
		return 0, false
	}
	g := t.gate
	if t.holdsSlot {
		t.holdsSlot = false
		g.slots.free(t.stripe, t.epoch, outcome)
		if t.tracked || g.slotsWanted.Load() {
			latency = g.doneLocked(t, outcome)
		}
	}
	g.callStates.Put(t)
	return latency, true
}

func (g *Gate) doneLocked(t *callState, outcome Outcome) (latency time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wakeLocked()
	now := g.clock.nowLocked()
	if t.tracked {
		latency = g.settleLocked(t, now, outcome)
	}
	g.serveQueuesLocked(now)
	return latency
}

// settleLocked closes the accounts of a tracked call, and returns its latency if it was timed.
func (g *Gate) settleLocked(t *callState, now time.Duration, outcome Outcome) (latency time.Duration) {
	busy := now - t.since
	if t.timing != 0 {
		latency = g.timings.end(t, now, law.End{Succeeded: outcome == Success})
	}
	if t.caller.known && t.caller.weight == law.Heavy {
		g.shares.observe(t.caller, busy)
	}
	if t.flow != nil {
		t.flow.settle(t.estimate, busy)
	}
	if t.patience > 0 {
		g.slowStart.end(now, t.epoch, outcome)
	}
	// The threshold is built from successes. If failures were charged to it, a
	// service that fails half its calls would be throttled down to the floor.
	// Only the strict mode keeps the charge.
	if t.charged && outcome != Success {
		g.adaptive.rate.refund(t.since)
	}
	if t.route != nil {
		g.countEndLocked(t, outcome)
	}
	t.tracked = false
	return latency
}

// Wait blocks a Queued call until it is admitted or shed, or until ctx ends.
// Unless it is admitted, p is then done.
func (p Permit) Wait(ctx context.Context) (admitted bool, err error) {
	t := p.callState
	for outOfTime, waits := t.outOfTime(ctx), true; waits; {
		select {
		case admitted = <-t.resolved:
			waits = false
		case <-outOfTime:
			t.gate.hurry(t)
		case <-ctx.Done():
			if waits = false; t.gate.leaveQueue(t) {
				err = ctx.Err()
			} else {
				// The verdict came first, and has been counted.
				admitted = <-t.resolved
			}
		}
	}
	if t.timer != nil {
		t.timer.Stop()
	}
	if !admitted {
		p.Done(Ignored)
	}
	return admitted, err
}

// leaveQueue removes t, unless its wait has just ended.
func (g *Gate) leaveQueue(t *callState) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !t.queued {
		return false
	}
	g.dequeueLocked(t)
	g.publishQueuesLocked()
	return true
}
