package sim

import (
	"time"

	"github.com/adaptived/adaptived/internal/circuit"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// request is one attempt at a call.
type request struct {
	scenario.Call
	retries int
	// deadline is when its client hangs up.
	deadline time.Duration

	permit        gate.Permit
	breakerPermit circuit.Permit
	stream        gate.Stream
	// left is the work that a stream has yet to do.
	left time.Duration
	// opened is set once a stream's headers have gone out, and begun once its client has had an event.
	opened, begun bool

	// admitted is set once it has passed the limiter, and rejected if its backend had no room.
	admitted, rejected bool
	// leavesQueue is set while it waits in a queue that it would leave on a hang-up.
	leavesQueue bool
	// clientGone is set once its client has had an answer or hung up.
	clientGone bool
	// id tells a request from an earlier one that had the same memory.
	id uint32
}

func (r *request) event(kind eventKind, at time.Duration) event {
	return event{at: at, kind: kind, request: r, id: r.id}
}

func (w *run) send(r *request) {
	// Most runs can spare this event: a hang-up that changes nothing is noticed with the answer.
	if w.scenario.RetriesAll || w.proxy {
		w.events.push(r.event(hangUp, r.deadline))
	}
	w.limiterOf(r).arrive(r)
}

func (w *run) refuse(r *request) {
	w.tellClient(r, Refused)
	w.recycle(r)
}

func (w *run) open(r *request) {
	if !r.opened {
		r.opened = true
		w.limiterOf(r).opened(r)
	}
}

// emit sends an event, unless the client has hung up before the first.
func (w *run) emit(r *request) {
	if r.begun = r.begun || w.now <= r.deadline; r.begun {
		w.open(r)
		w.limiterOf(r).emitted(r)
		w.tellClient(r, Answered)
	}
}

func (w *run) answer(r *request) {
	switch {
	case w.now > r.deadline && !r.begun:
		w.end(r, HungUp, gate.Ignored)
	case r.Fails || r.rejected:
		w.end(r, Failed, gate.Failure)
	default:
		w.end(r, Answered, gate.Success)
	}
}

func (w *run) hangUp(r *request) {
	if r.leavesQueue {
		w.end(r, HungUp, gate.Ignored)
	} else if !r.begun && (w.scenario.RetriesAll || w.proxy) {
		if w.tellClient(r, HungUp); w.proxy && r.admitted {
			w.limiterOf(r).done(r, gate.Ignored)
		}
	}
}

func (w *run) end(r *request, fate Fate, outcome gate.Outcome) {
	w.tellClient(r, fate)
	w.limiterOf(r).done(r, outcome)
	w.recycle(r)
}

// tellClient scores a request's fate and schedules its retry, unless its client has gone.
func (w *run) tellClient(r *request, fate Fate) {
	if r.clientGone {
		return
	}
	r.clientGone = true
	if w.watcher.Ended != nil {
		w.watcher.Ended(r.Call, fate, w.now-r.At)
	}
	if fate == Answered {
		w.score.Answered(r.Call, w.now-r.At)
	} else if w.scenario.Repeats(r.retries, fate == Refused || fate == Failed && r.rejected) {
		call := r.Call
		call.At = w.now + scenario.RetryPause
		w.events.push(w.newRequest(call, r.retries+1).event(retry, call.At))
	}
}

func (w *run) newRequest(call scenario.Call, retries int) (r *request) {
	w.live++
	if last := len(w.spare) - 1; last < 0 {
		r = new(request)
	} else {
		r, w.spare = w.spare[last], w.spare[:last]
	}
	r.Call, r.retries, r.deadline = call, retries, call.At+w.scenario.IdleLatency(call)+w.scenario.Patience
	return r
}

func (w *run) recycle(r *request) {
	w.live--
	*r = request{id: r.id + 1}
	w.spare = append(w.spare, r)
}
