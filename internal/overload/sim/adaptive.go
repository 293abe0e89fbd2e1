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
	// Unwatched makes calls that do not report back.
	Unwatched bool
}

// Gated plays calls through a gate.
func Gated(s scenario.Scenario, calls []scenario.Call, setup Setup, watcher Watcher) *scenario.Score {
	w := newRun(s, calls)
	a := &adaptive{run: w, unwatched: setup.Unwatched, queued: map[gate.Pass]*request{}}
	a.gate = gate.New(gate.Config{
		Law:      setup.Law,
		Seed:     1,
		Forget:   gate.DefaultForget,
		Clock:    func() time.Duration { return w.now },
		Wake:     func() { w.nextTick = min(w.nextTick, w.now+gate.TickInterval) },
		Resolved: a.resolved,
	})
	w.limiter, w.watcher, w.nextTick = a, watcher, 0
	return w.play(calls)
}

type adaptive struct {
	*run
	gate      *gate.Gate
	unwatched bool
	queued    map[gate.Pass]*request
	// shed holds the passes to give back once the gate is unlocked.
	shed []gate.Pass
}

func (a *adaptive) arrive(r *request) {
	var verdict gate.Verdict
	if call := (gate.Call{Key: r.KeyText(), Priority: r.Priority}); a.unwatched {
		verdict = a.gate.EnterUnwatched(call)
	} else {
		r.pass, verdict = a.gate.Enter(call)
	}
	switch verdict {
	case gate.Queued:
		a.queued[r.pass] = r
	case gate.Shed:
		a.refuse(r)
	default:
		a.serve(r)
	}
}

func (a *adaptive) resolved(pass gate.Pass, admitted bool) {
	r := a.queued[pass]
	delete(a.queued, pass)
	if admitted {
		a.serve(r)
	} else {
		a.shed = append(a.shed, pass)
		a.refuse(r)
	}
}

func (a *adaptive) done(r *request, outcome gate.Outcome) { r.pass.Done(outcome) }

func (a *adaptive) tick() {
	a.nextTick = a.now + a.gate.Tick(nil)
	for _, pass := range a.shed {
		pass.Done(gate.Ignored)
	}
	a.shed = a.shed[:0]
	if a.watcher.Ticked != nil {
		a.watcher.Ticked(a.now, a.gate)
	}
}
