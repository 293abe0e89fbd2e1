package pace

import (
	"context"
	"time"
)

const (
	// A 503 that takes longer than slowestRefusal comes from work that failed or timed
	// out. It allows for a handshake with a server far away.
	slowestRefusal = 500 * time.Millisecond
	// A quota is followed once it is within quotaMargin calls, and twice those in
	// flight, of its end. Until then it costs nothing.
	quotaMargin = 8
)

// Ticket is how an admitted call reports to the Pacer. Call Answer at most once, and then End once.
type Ticket struct {
	// HeldBack says that the call was refused because of its server's limits.
	HeldBack bool

	destination *destination
	// scope is set once scoped is.
	scope  scope
	scoped bool
	turn   turn
	// attempt has only its time if the call has no turn.
	attempt attempt
}

// watches reports whether anything might hold the call back, and if so finds its scope.
func (t *Ticket) watches(ctx context.Context, call *Call) bool {
	if t.destination == nil || !t.destination.watched.Load() {
		return false
	}
	t.findScope(ctx, call)
	return true
}

func (t *Ticket) findScope(ctx context.Context, call *Call) {
	if !t.scoped {
		t.scope, t.scoped = t.destination.pacer.scopeOf(ctx, call), true
	}
}

func (t *Ticket) giveUpTurn() {
	if th := t.turn.throttle; th != nil {
		t.destination.mu.Lock()
		defer t.destination.mu.Unlock()
		th.endTurn(t.turn, t.destination.pacer.now())
		t.turn = turn{}
	}
}

// begin counts the call as sent, unless it must wait for a turn again.
func (t *Ticket) begin(ctx context.Context, call *Call) bool {
	d := t.destination
	if d == nil {
		return true
	}
	if !t.watches(ctx, call) || !d.pacer.config.Limiter.Terms(call.Request).Enforced {
		t.giveUpTurn()
		t.attempt.at = d.pacer.now()
		d.meter.begin(t.attempt.at)
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.pacer.now()
	f, paused := d.flowLocked(t.scope, false, now), d.pauses.holdOn(t.scope, now).cause != nil
	if th := t.turn.throttle; th != nil && (paused || t.turn.epoch != th.estimator.epoch) {
		th.endTurn(t.turn, now)
		t.turn = turn{}
	}
	if paused {
		return false
	}
	if f != nil && t.turn.throttle == nil {
		var ok bool
		if t.turn, ok = f.throttle.tryTurn(now); !ok {
			return false
		}
	}
	if d.meter.begin(now); f != nil {
		f.calls++
	}
	if t.attempt.at = now; t.turn.throttle != nil {
		th := t.turn.throttle
		t.attempt = th.estimator.send(now, t.turn.pressed)
	}
	return true
}

// Answer reports what the server said. It returns whether that was the refusal of a
// limit, which says nothing of the server's health.
func (t *Ticket) Answer(ctx context.Context, call *Call, a Answer) (limited bool) {
	d := t.destination
	if d == nil {
		return a.Kind == Limited
	}
	p := d.pacer
	now, others := p.now(), d.meter.others()
	a.RetryAfter, a.Quota.Reset = min(a.RetryAfter, LongestWait), min(a.Quota.Reset, LongestWait)
	if a.Kind == Accepted {
		d.meter.aliveUntil.Store(int64(now + longestSilence))
	} else if a.Refuses() {
		d.meter.unrefused.Add(-1)
	}
	runsLow := a.Quota.Reset > 0 && a.Quota.Remaining <= quotaMargin+2*others
	if !a.Refuses() && !runsLow && !d.watched.Load() {
		return false
	}
	t.findScope(ctx, call)
	p.sweep(now)
	limited = a.Kind == Limited || a.Kind == Unavailable && now-t.attempt.at <= slowestRefusal
	enforced := p.config.Limiter.Terms(call.Request).Enforced

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pauses.note(t.scope, a, now, &p.pauses); len(d.pauses) > 0 {
		d.watched.Store(true)
	}
	if th := t.turn.throttle; th != nil {
		t.turn.answered = true
		th.unanswered--
	}
	var f *flow
	if enforced {
		f = d.flowLocked(t.scope, limited || runsLow, now)
	}
	if f == nil {
		return a.Kind == Limited
	}
	th, sent := f.throttle, attempt{at: t.attempt.at}
	if th == t.turn.throttle {
		sent, others = t.attempt, th.unanswered
	}
	if runsLow {
		th.neededAt = now
	}
	return th.note(f, sent, a, limited, others, now)
}

// End reports that the call no longer occupies the server.
func (t *Ticket) End() {
	d := t.destination
	if d == nil {
		return
	}
	d.meter.inFlight.Add(-1)
	if th := t.turn.throttle; th != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		th.estimator.inFlight--
		th.endTurn(t.turn, d.pacer.now())
	}
}
