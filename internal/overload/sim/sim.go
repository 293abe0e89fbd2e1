// Package sim plays scenarios on fake time, through the real gate and the real
// control law. A run depends on nothing but its scenario and seed.
package sim

import (
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const (
	never = time.Duration(math.MaxInt64)
	// retryPause is how long an impatient client waits, whatever it was told.
	retryPause = 100 * time.Millisecond
)

// Fate is what became of a request.
type Fate uint8

// The fates.
const (
	Answered Fate = iota
	Failed
	Refused
	HungUp
)

// Watcher hears of a run as it goes. Either function may be nil.
type Watcher struct {
	// Ended hears of each request. The call's At is that of this attempt.
	Ended func(call scenario.Call, fate Fate, latency time.Duration)
	// Ticked hears of each step of the control loop.
	Ticked func(now time.Duration, g *gate.Gate)
}

// request is one attempt at a call.
type request struct {
	scenario.Call
	retries int
	permit  gate.Permit
	// waiting is set while it is in a pool's queue.
	waiting bool
	// id tells a request from an earlier one that had the same memory.
	id uint32
}

func (r *request) deadline() time.Duration { return r.At + r.Work + scenario.Patience }

// limiter stands between the clients and the service. It answers each arrival,
// at once or later, with run.serve or run.refuse.
type limiter interface {
	arrive(r *request)
	done(r *request, outcome gate.Outcome)
	// tick does what is due at run.nextTick.
	tick()
}

// run is the clients and the service of one play.
type run struct {
	scenario scenario.Scenario
	limiter  limiter
	watcher  Watcher
	score    *scenario.Score

	now, nextTick time.Duration
	events        events
	live          int
	spare         []*request

	phase    int
	phaseEnd time.Duration
	// working counts the requests being worked on, and queue holds those that wait in a pool.
	working int
	queue   []event
}

func newRun(s scenario.Scenario, calls []scenario.Call) *run {
	return &run{scenario: s, score: scenario.NewScore(s, calls), nextTick: never, phaseEnd: s.Phases[0].Duration}
}

// play runs until every call has ended.
func (w *run) play(calls []scenario.Call) *scenario.Score {
	for len(calls) > 0 || w.live > 0 {
		arrival := never
		if len(calls) > 0 {
			arrival = calls[0].At
		}
		switch w.now = min(arrival, w.events.next(), w.nextTick, w.phaseEnd); w.now {
		case w.phaseEnd:
			w.nextPhase()
		case w.nextTick:
			w.limiter.tick()
		case arrival:
			w.limiter.arrive(w.newRequest(calls[0]))
			calls = calls[1:]
		default:
			w.handle(w.events.pop())
		}
	}
	return w.score
}

func (w *run) handle(e event) {
	r := e.request
	switch {
	case e.id != r.id:
	case e.kind == retry:
		w.limiter.arrive(r)
	case e.kind == finish:
		w.finish(r)
	case r.waiting:
		w.end(r, HungUp, gate.Ignored)
	}
}

func (w *run) refuse(r *request) {
	w.report(r, Refused)
	if r.retries == w.scenario.Retries {
		w.recycle(r)
		return
	}
	r.retries++
	r.At = w.now + retryPause
	w.events.push(event{at: r.At, kind: retry, request: r, id: r.id})
}

func (w *run) end(r *request, fate Fate, outcome gate.Outcome) {
	if w.report(r, fate); fate == Answered {
		w.score.Answered(r.Call, w.now-r.At)
	}
	w.limiter.done(r, outcome)
	w.recycle(r)
}

func (w *run) report(r *request, fate Fate) {
	if w.watcher.Ended != nil {
		w.watcher.Ended(r.Call, fate, w.now-r.At)
	}
}

func (w *run) newRequest(call scenario.Call) *request {
	w.live++
	if len(w.spare) == 0 {
		return &request{Call: call}
	}
	r := w.spare[len(w.spare)-1]
	w.spare = w.spare[:len(w.spare)-1]
	r.Call = call
	return r
}

func (w *run) recycle(r *request) {
	w.live--
	*r = request{id: r.id + 1}
	w.spare = append(w.spare, r)
}
