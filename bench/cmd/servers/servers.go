package main

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// lockedPhase is the phase in which a server that locks has its orders locked.
const lockedPhase = 2

// server is a real server and its traffic. Its backend states only the capacity, for the score.
type server struct {
	scenario.Scenario
	program program
	// proxied puts adaptived in front of it. The others have the middleware.
	proxied bool
	locks   bool
	// ask tells the server of a call's work. It is nil if every call of a route takes as long.
	ask func(scenario.Call, *http.Request)
}

// servers cuts each phase to maxPhase, unless that is 0.
func servers(maxPhase time.Duration) []server {
	const ms = time.Millisecond
	// Every server has the warm-up, the length and the clients of a site.
	model, _ := scenario.Named("pool-hog")
	site := func(name string, slots int, routes ...scenario.Route) scenario.Scenario {
		return scenario.Scenario{
			Name: name, Phases: slices.Clone(model.Phases), Groups: model.Groups,
			Backends: []scenario.Backend{{Slots: []int{slots}}}, Routes: routes,
		}
	}
	users, orders := route("/users/{id}", ms, 200), route("/orders", ms, 20)
	users.Bystander, orders.Method = true, http.MethodPost

	python := site("gunicorn", gunicornWorkers, route("/work", 40*ms, 100, 600))
	loop := site("node", 1, route("/work", 5*ms, 100, 600))
	hog := site("postgres-hog", poolSize, users, route("/reports", reportWork, 3, 80))
	lock := site("postgres-lock", poolSize, users, route("/reports", reportWork, 3), orders)
	python.Target, loop.Target, hog.BystanderTarget, lock.BystanderTarget = 0.96, 0.92, 0.97, 0.90
	third := scenario.Phase{Duration: model.Phases[1].Duration / 3}
	lock.Phases = []scenario.Phase{model.Phases[0], third, third, third}

	all := []server{
		{Scenario: python, program: gunicorn, proxied: true},
		{Scenario: loop, program: node, proxied: true},
		{Scenario: hog, program: postgres},
		{Scenario: lock, program: postgres, locks: true},
	}
	for _, s := range all {
		s.cutPhases(maxPhase)
	}
	return all
}

// cut shortens a length to maxPhase, unless that is 0.
func cut(length, maxPhase time.Duration) time.Duration {
	return min(length, cmp.Or(maxPhase, math.MaxInt64))
}

func (s server) cutPhases(maxPhase time.Duration) {
	for i, p := range s.Phases {
		s.Phases[i].Duration = cut(p.Duration, maxPhase)
	}
}

func (s server) trials(limiters []contender.Limiter) (trials []trial) {
	for _, l := range limiters {
		trials = append(trials, trial{server: s, limiter: l})
	}
	return trials
}

func route(path string, work time.Duration, rates ...float64) scenario.Route {
	r := scenario.Route{Path: path}
	for _, rate := range rates {
		r.Loads = append(r.Loads, scenario.Load{Rate: rate, Work: work})
	}
	return r
}

// calls undoes the spread of the work for a server that cannot be told of it.
func (s server) calls() []scenario.Call {
	calls := s.Calls(1)
	if s.ask != nil {
		return calls
	}
	for i, c := range calls {
		calls[i].Work = s.Routes[c.Route].LoadIn(c.Phase).Work
	}
	return calls
}

// locked returns when the lock is taken and released, from the start of the run.
func (s server) locked() (from, to time.Duration) {
	for _, p := range s.Phases[:lockedPhase] {
		from += p.Duration
	}
	return from, from + s.Phases[lockedPhase].Duration
}
