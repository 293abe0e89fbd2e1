package sim

import (
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// rejectionTime is how long a full backend with no queue takes to say so.
const rejectionTime = 100 * time.Microsecond

// backend is the state of one of a scenario's backends.
type backend struct {
	scenario.Backend
	// working counts the requests being worked on, and queue holds those that wait in a pool.
	working int
	queue   []event

	// These serve a Batching backend. stepping says that a pass is under way.
	batch, spareBatch, joining []*request
	stepping                   bool
}

// serve hands an admitted request to its backend. It never calls the limiter,
// which may hold a lock.
func (w *run) serve(r *request) {
	r.admitted = true
	if stream := w.streamOf(r); stream.EventEvery > 0 && !stream.LateHeaders {
		w.events.push(r.event(headers, w.now))
	}
	switch b := w.backendOf(r); {
	case b.Service == scenario.Thrashing || b.working < b.SlotsIn(w.phase):
		w.begin(b, r)
	case b.Service == scenario.NoQueue:
		r.rejected = true
		w.events.push(r.event(answer, w.now+rejectionTime))
	default:
		waiting := r.event(hangUp, max(w.now, r.deadline))
		b.queue = append(b.queue, waiting)
		if r.leavesQueue = !b.RunsAbandoned; r.leavesQueue {
			w.events.push(waiting)
		}
	}
}

func (w *run) backendOf(r *request) *backend { return &w.backends[w.scenario.Routes[r.Route].Backend] }

func (w *run) begin(b *backend, r *request) {
	b.working++
	r.leavesQueue = false
	if b.Service == scenario.Batching {
		w.join(b, r)
		return
	}
	work := r.Work
	if b.Service == scenario.Thrashing {
		work = scenario.ThrashedWork(work, b.working, b.SlotsIn(w.phase))
	}
	if r.left = work; w.streamOf(r).EventEvery > 0 {
		w.awaitToken(r)
	} else {
		w.events.push(r.event(finish, b.Pause.End(w.now, work)))
	}
}

func (w *run) streamOf(r *request) scenario.Stream { return w.scenario.Routes[r.Route].Stream }

func (w *run) awaitToken(r *request) {
	work := w.streamOf(r).FirstEvent(r.left)
	r.left -= work
	w.events.push(r.event(token, w.backendOf(r).Pause.End(w.now, work)))
}

func (w *run) emitUntilDone(r *request) {
	if w.emit(r); r.left > 0 && r.begun {
		w.awaitToken(r)
	} else {
		w.finish(r)
	}
}

func (w *run) finish(r *request) {
	b := w.backendOf(r)
	b.working--
	w.fillSlots(b)
	if late := w.jitter(); late > 0 {
		w.events.push(r.event(answer, w.now+late))
	} else {
		w.answer(r)
	}
}

func (w *run) fillSlots(b *backend) {
	for ; len(b.queue) > 0 && b.working < b.SlotsIn(w.phase); b.queue = b.queue[1:] {
		if next := b.queue[0]; next.id == next.request.id {
			w.begin(b, next.request)
		}
	}
}

func (w *run) nextPhase() {
	if w.phase == len(w.scenario.Phases)-1 {
		w.phaseEnd = never
		return
	}
	w.phase++
	w.phaseEnd += w.scenario.Phases[w.phase].Duration
	for i := range w.backends {
		w.fillSlots(&w.backends[i])
	}
}
