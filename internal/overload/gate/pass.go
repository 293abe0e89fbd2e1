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

// ticket is the reusable record of one call.
type ticket struct {
	// generation changes when the call is done, which disarms every copy of its Pass.
	generation atomic.Uint64
	// excused is one more than the last generation that was excused.
	excused atomic.Uint64
	gate    *Gate
	stripe  *stripe

	claim
	era    uint16
	placed bool
	// timing is the number of a timed call, or 0.
	timing uint64
	level  int
	// since is when the call began to wait, and then when it was admitted.
	since time.Duration

	// These serve a call that waits.
	fate         Fate
	older, newer *ticket
	queued       bool
	resolved     chan bool
}

func (t *ticket) take(priority uint8) {
	// Normal calls are counted as the rest, which spares most calls this add.
	if priority != normalPriority {
		t.stripe.admitted[priority].Add(1)
	}
	t.era, t.placed = t.stripe.take(), true
}

func (t *ticket) pass() Pass { return Pass{t, t.generation.Load()} }

// Pass is one call's hold on the Gate. It may be copied. The zero Pass holds nothing.
type Pass struct {
	ticket     *ticket
	generation uint64
}

// Live reports whether the call has yet to be done.
func (p Pass) Live() bool { return p.ticket != nil && p.ticket.generation.Load() == p.generation }

// Excuse notes that a failure of the call would not be its own doing.
func (p Pass) Excuse() {
	if p.Live() {
		p.ticket.excused.Store(p.generation + 1)
	}
}

// Excused reports whether Excuse was called on any copy of p.
func (p Pass) Excused() bool { return p.ticket != nil && p.ticket.excused.Load() == p.generation+1 }

// In reports whether g issued p.
func (p Pass) In(g *Gate) bool { return p.ticket != nil && p.ticket.gate == g }

// Done frees the call's place. Only the first Done, on any copy of p, has an
// effect and returns true.
func (p Pass) Done(outcome Outcome) bool {
	t := p.ticket
	if t == nil || !t.generation.CompareAndSwap(p.generation, p.generation+1) {
		return false
	}
	g := t.gate
	if t.placed {
		t.placed = false
		g.places.free(t.stripe, t.era, outcome)
		if t.timing != 0 || t.charged || g.placesWanted.Load() {
			g.doneLocked(t, outcome)
		}
	}
	g.tickets.Put(t)
	return true
}

func (g *Gate) doneLocked(t *ticket, outcome Outcome) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wakeLocked()
	now := g.clock.nowLocked()
	if t.timing != 0 {
		g.timings.ended = append(g.timings.ended, law.End{Number: t.timing, Level: t.level, Latency: now - t.since, Succeeded: outcome == Success})
	}
	// The threshold is built from successes. If failures were charged to it, a
	// service that fails half its calls would be throttled down to the floor.
	// Only the strict lane keeps the charge.
	if t.charged && outcome != Success {
		g.adaptive.rate.refund(t.since)
	}
	t.timing, t.charged = 0, false
	g.serveQueuesLocked(now)
}

// Wait blocks a Queued call until it is admitted or shed, or until ctx ends.
// Unless it is admitted, p is spent.
func (p Pass) Wait(ctx context.Context) (admitted bool, err error) {
	t := p.ticket
	select {
	case admitted = <-t.resolved:
	case <-ctx.Done():
		if t.gate.leaveQueue(t) {
			err = ctx.Err()
		} else {
			// The verdict came first, and has been counted.
			admitted = <-t.resolved
		}
	}
	if !admitted {
		p.Done(Ignored)
	}
	return admitted, err
}

// leaveQueue removes t, unless its wait has just ended.
func (g *Gate) leaveQueue(t *ticket) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !t.queued {
		return false
	}
	g.dequeueLocked(t)
	g.publishQueuesLocked()
	return true
}
