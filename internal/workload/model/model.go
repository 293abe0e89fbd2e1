// Package model is a scenario's service as an http.Handler. Each request says
// how much work it is, so a client knows when an idle service would answer.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const maxWork = 10 * time.Minute

// AppendQuery appends the query string that asks for c.
func AppendQuery(query []byte, c scenario.Call) []byte {
	query = strconv.AppendInt(append(query, "work="...), int64(c.Work), 10)
	query = strconv.AppendInt(append(query, "ns&phase="...), int64(c.Phase), 10)
	if c.Route != 0 {
		query = strconv.AppendInt(append(query, "&route="...), int64(c.Route), 10)
	}
	if c.Fails {
		query = append(query, "&fail"...)
	}
	return query
}

// worker does one call's work, through its answer's perform. It fails only if the work never began.
type worker interface {
	do(ctx context.Context, a *answer, work time.Duration, slots int) error
}

type service struct {
	scenario scenario.Scenario
	// workers has one for each backend.
	workers []worker
	// start returns the time of the first request, from which pauses count.
	start func() time.Time
}

// New returns the service of s, which all its replicas share. It has the slots of
// the phase that the latest request names. It answers 200, or 500 to a call that is
// to fail, 503 to one that found no room or hung up in the queue, and 400 to a query
// that it cannot read. A route that streams answers in server-sent events.
func New(s scenario.Scenario) http.Handler {
	built := service{scenario: s.WithDefaults(), start: sync.OnceValue(time.Now)}
	for _, b := range built.scenario.Backends {
		built.workers = append(built.workers, newWorker(b.Service, clock{b.Pause, built.start}))
	}
	return built
}

func newWorker(kind scenario.Service, c clock) worker {
	switch kind {
	case scenario.Pool:
		return &pool{clock: c}
	case scenario.CPU:
		return calibrate()
	}
	return &unqueued{clock: c, rejects: kind == scenario.NoQueue}
}

func (s service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call, err := s.parse(r.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.start()
	ctx, i := r.Context(), s.scenario.Routes[call.Route].Backend
	backend := &s.scenario.Backends[i]
	if backend.RunsAbandoned {
		ctx = context.WithoutCancel(ctx)
	}
	a := &answer{w: w, stream: s.scenario.Routes[call.Route].Stream}
	a.arrive()
	switch err := s.workers[i].do(ctx, a, call.Work, backend.SlotsIn(call.Phase)); {
	case err != nil:
		a.end(http.StatusServiceUnavailable)
	case call.Fails:
		a.end(http.StatusInternalServerError)
	default:
		a.end(http.StatusOK)
	}
}

func (s service) parse(query url.Values) (scenario.Call, error) {
	work, err := time.ParseDuration(query.Get("work"))
	if err != nil || work < 0 || work > maxWork {
		return scenario.Call{}, fmt.Errorf("work is %q: give a duration from 0s to %v", query.Get("work"), maxWork)
	}
	phase, err := index("phase", query.Get("phase"), len(s.scenario.Phases))
	if err != nil {
		return scenario.Call{}, err
	}
	route, err := index("route", cmp.Or(query.Get("route"), "0"), len(s.scenario.Routes))
	return scenario.Call{Work: work, Phase: phase, Route: uint16(route), Fails: query.Has("fail")}, err
}

func index(name, text string, count int) (int, error) {
	i, err := strconv.Atoi(text)
	if err != nil || i < 0 || i >= count {
		return 0, fmt.Errorf("%s is %q: give a number from 0 to %d", name, text, count-1)
	}
	return i, nil
}

// clock is a backend's time, which stands still in its pauses.
type clock struct {
	pause scenario.Pause
	start func() time.Time
}

// end returns when work that begins at a time is done.
func (c clock) end(begins time.Time, work time.Duration) time.Time {
	if c.pause.Length == 0 {
		return begins.Add(work)
	}
	return c.start().Add(c.pause.End(begins.Sub(c.start()), work))
}

// spend sleeps through work that begins at a time.
func (c clock) spend(a *answer, begins time.Time, work time.Duration) {
	a.perform(work, func(done time.Duration) { time.Sleep(time.Until(c.end(begins, done))) })
}

var errFull = errors.New("every slot is taken")

// unqueued is a backend with no queue. With more calls than slots it rejects the
// excess, or else thrashes. An ample one never has that many.
type unqueued struct {
	clock   clock
	rejects bool
	calls   atomic.Int64
}

func (u *unqueued) do(_ context.Context, a *answer, work time.Duration, slots int) error {
	defer u.calls.Add(-1)
	calls := int(u.calls.Add(1))
	if u.rejects && calls > slots {
		return errFull
	}
	u.clock.spend(a, time.Now(), scenario.ThrashedWork(work, calls, slots))
	return nil
}
