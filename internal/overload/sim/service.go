package sim

import (
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func (w *run) slots() int { return w.scenario.Phases[w.phase].Slots }

// serve hands an admitted request to the service.
func (w *run) serve(r *request) {
	if w.scenario.Service == scenario.Thrashing || w.working < w.slots() {
		w.begin(r)
		return
	}
	r.waiting = true
	waiting := event{at: r.deadline(), kind: hangUp, request: r, id: r.id}
	w.queue = append(w.queue, waiting)
	w.events.push(waiting)
}

func (w *run) begin(r *request) {
	w.working++
	r.waiting = false
	work := r.Work
	if w.scenario.Service == scenario.Thrashing {
		work = scenario.ThrashedWork(work, w.working, w.slots())
	}
	w.events.push(event{at: w.now + work, kind: finish, request: r, id: r.id})
}

func (w *run) finish(r *request) {
	w.working--
	w.fillSlots()
	switch {
	case w.now > r.deadline():
		w.end(r, HungUp, gate.Ignored)
	case r.Fails:
		w.end(r, Failed, gate.Failure)
	default:
		w.end(r, Answered, gate.Success)
	}
}

func (w *run) fillSlots() {
	for ; len(w.queue) > 0 && w.working < w.slots(); w.queue = w.queue[1:] {
		if next := w.queue[0]; next.id == next.request.id {
			w.begin(next.request)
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
	w.fillSlots()
}
