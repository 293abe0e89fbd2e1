package sim

import (
	"time"

	"github.com/adaptived/adaptived/internal/circuit"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// breakerTickInterval is that of a real limiter's upkeep.
const breakerTickInterval = time.Second

// Adaptive plays calls through replicas with the default settings.
func Adaptive(s scenario.Scenario, calls []scenario.Call, watcher Watcher) *scenario.Score {
	return Gated(s, calls, Setup{Law: law.DefaultConfig()}, watcher)
}

// Setup is how a gate is set and called.
type Setup struct {
	Law law.Config
	// NoFeedback makes calls that do not report back.
	NoFeedback bool
	// Proxy ends a call for the limiter as soon as its client hangs up, while the
	// backend may work on. Without it the limiter waits for the handler, as middleware does.
	Proxy bool
}

// Gated plays calls through a breaker for each route and a gate, in each replica.
func Gated(s scenario.Scenario, calls []scenario.Call, setup Setup, watcher Watcher) *scenario.Score {
	w := newRun(s, calls)
	w.watcher, w.proxy = watcher, setup.Proxy
	for i, replica := range w.scenario.Replicas {
		w.replicas[i] = newAdaptive(w, i, setup)
		w.tickBy(i, replica.Joins)
	}
	return w.play(calls)
}

// adaptive is one replica's limiter. It takes a call through the layers that adaptive.Limiter does.
type adaptive struct {
	*run
	scenario.Replica
	noFeedback bool

	// breakers has one for each route.
	breakers        []*circuit.Circuit
	nextBreakerTick time.Duration

	gate   *gate.Gate
	routes []gate.Route
	queued map[gate.Permit]*request
	// shed holds the permits to give back once the gate is unlocked.
	shed []gate.Permit
}

func newAdaptive(w *run, replica int, setup Setup) *adaptive {
	a := &adaptive{run: w, Replica: w.scenario.Replicas[replica], noFeedback: setup.NoFeedback, queued: map[gate.Permit]*request{}}
	a.routes = make([]gate.Route, len(w.scenario.Routes))
	config, _ := circuit.NewConfig(circuit.Settings{}) // the defaults are valid
	config.Clock = a.wallClock
	for _, route := range w.scenario.Routes {
		a.breakers = append(a.breakers, circuit.New(config, func() string { return route.Path }))
	}
	a.gate = gate.New(gate.Config{
		Law:          setup.Law,
		Seed:         uint64(1 + replica),
		LeaseTimeout: gate.DefaultLeaseTimeout,
		Clock:        a.uptime,
		WallClock:    a.wallClock,
		Wake:         func() { w.tickBy(replica, max(w.now, a.Joins)+gate.TickInterval) },
		Resolved:     a.resolved,
	})
	return a
}

func (a *adaptive) uptime() time.Duration { return max(0, a.now-a.Joins) }

func (a *adaptive) wallClock() time.Duration { return a.now + a.ClockAhead }

func (a *adaptive) arrive(r *request) {
	call := gate.Call{Key: r.KeyText(), Priority: r.Priority}
	var closed bool
	if r.breakerPermit, _, closed = a.breakers[r.Route].Allow(call.Key); !closed {
		a.refuse(r)
		return
	}
	var verdict gate.Verdict
	if a.noFeedback {
		r.breakerPermit.Done(circuit.Ignored)
		verdict = a.gate.EnterWithoutFeedback(call)
	} else {
		r.permit, verdict = a.gate.EnterOn(&a.routes[r.Route], call)
	}
	if verdict == gate.Queued {
		a.queued[r.permit] = r
	} else {
		a.decided(r, verdict != gate.Shed)
	}
}

func (a *adaptive) resolved(permit gate.Permit, admitted bool) {
	r := a.queued[permit]
	delete(a.queued, permit)
	if !admitted {
		a.shed = append(a.shed, permit)
	}
	a.decided(r, admitted)
}

func (a *adaptive) decided(r *request, admitted bool) {
	if admitted {
		a.serve(r)
	} else {
		r.breakerPermit.Done(circuit.Ignored)
		a.refuse(r)
	}
}

func (a *adaptive) opened(r *request) {
	if r.stream = a.gate.Stream(r.permit, &a.routes[r.Route]); !r.stream.Holds || r.breakerPermit.IsProbe() {
		a.release(r, gate.Success)
	}
}

func (a *adaptive) emitted(r *request) { r.stream.Event() }

func (a *adaptive) done(r *request, outcome gate.Outcome) {
	r.stream.End(outcome == gate.Success)
	a.release(r, outcome)
}

func (a *adaptive) release(r *request, outcome gate.Outcome) {
	r.permit.Done(outcome)
	r.breakerPermit.Done(outcome)
}

func (a *adaptive) tick() time.Duration {
	next := a.gate.Tick(nil)
	for _, permit := range a.shed {
		permit.Done(gate.Ignored)
	}
	a.shed = a.shed[:0]
	if a.now >= a.nextBreakerTick {
		a.nextBreakerTick = a.now + breakerTickInterval
		for _, b := range a.breakers {
			b.Tick()
		}
	}
	if a.watcher.Ticked != nil {
		a.watcher.Ticked(a.now, a.gate)
	}
	return next
}
