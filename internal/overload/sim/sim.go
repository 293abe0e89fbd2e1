// Package sim plays scenarios on fake time, through the real breakers, gate and
// control law. A run depends on nothing but its scenario and seed.
package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const never = time.Duration(math.MaxInt64)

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
	// Ticked hears of each step of each replica's control loop.
	Ticked func(now time.Duration, g *gate.Gate)
}

// limiter stands between the clients and the backends, in one replica. A request's
// Route is an index in the scenario's routes.
type limiter interface {
	// arrive answers a request, at once or later, with run.serve or run.refuse.
	arrive(r *request)
	// opened tells that the headers of a stream have gone out, and emitted that an event has.
	opened(r *request)
	emitted(r *request)
	// done ends a request that was served. With Setup.Proxy it may be called twice.
	done(r *request, outcome gate.Outcome)
	// tick first comes when run.tickBy asks for it, and returns the time until the next.
	tick() time.Duration
}

// run is the clients, replicas and backends of one play.
type run struct {
	scenario scenario.Scenario
	watcher  Watcher
	proxy    bool
	score    *scenario.Score
	random   *rand.Rand

	now    time.Duration
	events events
	live   int
	spare  []*request

	replicas []limiter
	// nextTick is when each replica ticks. An event in ticks at any other time is void.
	nextTick []time.Duration
	ticks    events

	phase    int
	phaseEnd time.Duration
	backends []backend
}

// newRun returns a run whose replicas have no limiter.
func newRun(s scenario.Scenario, calls []scenario.Call) *run {
	s = s.WithDefaults()
	w := &run{scenario: s, score: scenario.NewScore(s, calls), phaseEnd: s.Phases[0].Duration}
	// The calls differ with the seed, so their number makes the jitter differ too.
	w.random = rand.New(rand.NewPCG(uint64(len(calls)), 0))
	w.replicas = slices.Repeat([]limiter{unlimited{w}}, len(s.Replicas))
	w.nextTick = slices.Repeat([]time.Duration{never}, len(s.Replicas))
	for _, b := range s.Backends {
		w.backends = append(w.backends, backend{Backend: b})
	}
	return w
}

// play runs until every call has ended.
func (w *run) play(calls []scenario.Call) *scenario.Score {
	for len(calls) > 0 || w.live > 0 {
		arrival, tick := never, w.ticks.next()
		if len(calls) > 0 {
			arrival = calls[0].At
		}
		switch w.now = min(arrival, w.events.next(), tick, w.phaseEnd); w.now {
		case w.phaseEnd:
			w.nextPhase()
		case tick:
			w.tick(int(w.ticks.pop().id))
		case arrival:
			w.send(w.newRequest(calls[0], 0))
			calls = calls[1:]
		default:
			w.handle(w.events.pop())
		}
	}
	return w.score
}

func (w *run) handle(e event) {
	if e.id != e.request.id {
		return
	}
	switch e.kind {
	case retry:
		w.send(e.request)
	case finish:
		w.finish(e.request)
	case answer:
		w.answer(e.request)
	case hangUp:
		w.hangUp(e.request)
	case headers:
		w.open(e.request)
	case token:
		w.emitUntilDone(e.request)
	case pass:
		w.step(w.backendOf(e.request))
	}
}

func (w *run) limiterOf(r *request) limiter {
	if w.scenario.Routes[r.Route].Direct {
		return unlimited{w}
	}
	return w.replicas[r.Replica]
}

// tickBy makes a replica's next tick come no later than at.
func (w *run) tickBy(replica int, at time.Duration) {
	if at < w.nextTick[replica] {
		w.nextTick[replica] = at
		w.ticks.push(event{at: at, id: uint32(replica)})
	}
}

func (w *run) tick(replica int) {
	if w.nextTick[replica] != w.now {
		return
	}
	w.nextTick[replica] = never
	if wait := w.replicas[replica].tick(); wait != never {
		w.tickBy(replica, w.now+wait+w.jitter())
	}
}

// jitter draws how late the scheduler runs something that is due.
func (w *run) jitter() time.Duration {
	if w.scenario.Jitter == 0 {
		return 0
	}
	return time.Duration(w.random.ExpFloat64() * float64(w.scenario.Jitter))
}
