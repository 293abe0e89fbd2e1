// Package model is a scenario's service as an http.Handler. Each request says
// how much work it is, so a client knows when an idle service would answer.
package model

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const maxWork = 10 * time.Minute

// AppendQuery appends the query string that asks for c.
func AppendQuery(query []byte, c scenario.Call) []byte {
	query = strconv.AppendInt(append(query, "work="...), int64(c.Work), 10)
	query = strconv.AppendInt(append(query, "ns&phase="...), int64(c.Phase), 10)
	if c.Fails {
		query = append(query, "&fail"...)
	}
	return query
}

// worker does one call's work. It fails only if the call was abandoned before
// the work began.
type worker interface {
	do(ctx context.Context, work time.Duration, slots int) error
}

type service struct {
	phases []scenario.Phase
	worker worker
}

// New returns the service of s. It has the slots of the phase that the latest
// request names. It answers 200, or 500 to a call that is to fail, 503 to one
// that hung up in the queue, and 400 to a query that it cannot read.
func New(s scenario.Scenario) http.Handler {
	var w worker
	switch s.Service {
	case scenario.Pool:
		w = new(pool)
	case scenario.Thrashing:
		w = new(thrasher)
	case scenario.CPU:
		w = calibrate()
	}
	return service{phases: s.Phases, worker: w}
}

func (s service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call, err := s.parse(r.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if err := s.worker.do(r.Context(), call.Work, s.phases[call.Phase].Slots); err != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
	} else if call.Fails {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (s service) parse(query url.Values) (scenario.Call, error) {
	work, err := time.ParseDuration(query.Get("work"))
	if err != nil || work < 0 || work > maxWork {
		return scenario.Call{}, fmt.Errorf("work is %q: give a duration from 0s to %v", query.Get("work"), maxWork)
	}
	phase, err := strconv.Atoi(query.Get("phase"))
	if err != nil || phase < 0 || phase >= len(s.phases) {
		return scenario.Call{}, fmt.Errorf("phase is %q: give a number from 0 to %d", query.Get("phase"), len(s.phases)-1)
	}
	return scenario.Call{Work: work, Phase: phase, Fails: query.Has("fail")}, nil
}

// thrasher has no queue: the more calls it holds, the longer each takes.
type thrasher struct{ calls atomic.Int64 }

func (t *thrasher) do(_ context.Context, work time.Duration, slots int) error {
	defer t.calls.Add(-1)
	time.Sleep(scenario.ThrashedWork(work, int(t.calls.Add(1)), slots))
	return nil
}
