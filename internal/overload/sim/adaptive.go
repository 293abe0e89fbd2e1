package sim

import (
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// Adaptive plays calls through a gate with the default settings.
func Adaptive(s scenario.Scenario, calls []scenario.Call, watcher Watcher) *scenario.Score {
	return Gated(s, calls, Setup{Law: law.DefaultConfig()}, watcher)
}

// Setup is how a gate is set and called.
type Setup struct {
	Law law.Config
	// NoFeedback makes calls that do not report back.
	NoFeedback bool
}

// Gated plays calls through a gate.
func Gated(s scenario.Scenario, calls []scenario.Call, setup Setup, watcher Watcher) *scenario.Score {
	w := newRun(s, calls)
	a := &adaptive{run: w, noFeedback: setup.NoFeedback, queued: map[gate.Permit]*request{}}
	a.gate = gate.New(gate.Config{
		Law:          setup.Law,
		Seed:         1,
		LeaseTimeout: gate.DefaultLeaseTimeout,
		Clock:        func() time.Duration { return w.now },
		Wake:         func() { w.nextTick = min(w.nextTick, w.now+gate.TickInterval) },
		Resolved:     a.resolved,
	})
	w.limiter, w.watcher, w.nextTick = a, watcher, 0
	return w.play(calls)
}

type adaptive struct {
	*run
	gate       *gate.Gate
	noFeedback bool
	queued     map[gate.Permit]*request
	// shed holds the passes to give back once the gate is unlocked.
	shed []gate.Permit
}

func (a *adaptive) arrive(r *request) {
	var verdict gate.Verdict
	if call := (gate.Call{Key: r.KeyText(), Priority: r.Priority}); a.noFeedback {
		verdict = a.gate.EnterWithoutFeedback(call)
	} else {
		r.permit, verdict = a.gate.Enter(call)
	}
	switch verdict {
	case gate.Queued:
		a.queued[r.permit] = r
	case gate.Shed:
		a.refuse(r)
	default:
		a.serve(r)
	}
}

func (a *adaptive) resolved(permit gate.Permit, admitted bool) {
	r := a.queued[permit]
	delete(a.queued, permit)
	if admitted {
		a.serve(r)
	} else {
		a.shed = append(a.shed, permit)
		a.refuse(r)
	}
}

func (a *adaptive) done(r *request, outcome gate.Outcome) { r.permit.Done(outcome) }

func (a *adaptive) tick() {
	a.nextTick = a.now + a.gate.Tick(nil)
	for _, permit := range a.shed {
		permit.Done(gate.Ignored)
	}
	a.shed = a.shed[:0]
	if a.watcher.Ticked != nil {
		a.watcher.Ticked(a.now, a.gate)
	}
}
