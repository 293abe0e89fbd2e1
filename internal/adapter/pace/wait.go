package pace

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// awaitTurn waits for as long as the call may, and returns what still holds it back.
func (t *Ticket) awaitTurn(ctx context.Context, call *Call) (hold, error) {
	if !t.watches(ctx, call) {
		return hold{}, nil
	}
	p := t.destination.pacer
	terms := p.config.Limiter.Terms(call.Request)
	p.sweep(p.now())
	for terms.Enforced {
		if err := ctx.Err(); err != nil {
			return hold{}, err
		}
		h, queuedAt, w := t.join(terms)
		switch {
		case w != nil:
			if h = t.waitInQueue(ctx, queuedAt, w, terms); t.turn.throttle != nil || h.cause != nil {
				return h, nil
			}
		case h.cause == nil || !p.config.Waiting || !p.waiters.take(maxWaiters):
			return h, nil
		default:
			sleep(ctx, h.wait)
			p.waiters.giveBack(1)
		}
	}
	return hold{}, nil
}

func sleep(ctx context.Context, wait time.Duration) {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// join takes a turn if there is one, or else a place in the queue if the call can wait for one.
func (t *Ticket) join(terms adaptive.Terms) (hold, *throttle, *waiter) {
	d, p := t.destination, t.destination.pacer
	d.mu.Lock()
	defer d.mu.Unlock()
	now := p.now()
	if h := d.pauses.holdOn(t.scope, now); h.cause != nil {
		return h, nil, nil
	}
	f := d.flowLocked(t.scope, false, now)
	if f == nil {
		return hold{}, nil, nil
	}
	th, ok := f.throttle, false
	if t.turn, ok = th.tryTurn(now); ok {
		return hold{}, nil, nil
	}
	wait := th.expectedWait(th.queue.ahead(terms.Priority, t.scope.key), now)
	if !p.config.Waiting && wait > terms.MaxWait || !p.waiters.take(maxWaiters) {
		return hold{th.cause, max(wait, terms.MaxWait)}, nil, nil
	}
	w := &waiter{scope: t.scope, priority: terms.Priority, left: make(chan struct{})}
	th.queue.push(w)
	th.serve(now)
	return hold{}, th, w
}

// waitInQueue returns a hold if the call's patience ran out.
func (t *Ticket) waitInQueue(ctx context.Context, th *throttle, w *waiter, terms adaptive.Terms) hold {
	d, p := t.destination, t.destination.pacer
	defer p.waiters.giveBack(1)
	var outOfTime <-chan time.Time
	if !p.config.Waiting {
		timer := time.NewTimer(terms.MaxWait)
		defer timer.Stop()
		outOfTime = timer.C
	}
	select {
	case <-w.left:
		t.turn = w.turn
		return hold{}
	case <-outOfTime:
	case <-ctx.Done():
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if t.turn = w.turn; w.element == nil {
		return hold{}
	}
	now := p.now()
	th.queue.remove(w)
	if th.serve(now); ctx.Err() != nil {
		return hold{}
	}
	return hold{th.cause, max(th.expectedWait(th.queue.length, now), terms.MaxWait)}
}
