package model

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const ms = time.Millisecond

func serviceWith(kind scenario.Service, slots ...int) http.Handler {
	s := scenario.Scenario{Service: kind}
	for _, n := range slots {
		s.Phases = append(s.Phases, scenario.Phase{Slots: n})
	}
	return New(s)
}

func ask(ctx context.Context, h http.Handler, query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/?"+query, nil))
	return w
}

func TestAnswers(t *testing.T) {
	type visit struct {
		call     scenario.Call
		patience time.Duration
		ends     time.Duration
		status   int
	}
	call := func(at, work time.Duration, phase int) scenario.Call {
		return scenario.Call{At: at * ms, Work: work * ms, Phase: phase}
	}
	for _, test := range []struct {
		name   string
		kind   scenario.Service
		slots  []int
		visits []visit
	}{
		{"the queue is first in first out", scenario.Pool, []int{2}, []visit{
			{call: call(0, 20, 0), ends: 20},
			{call: call(1, 50, 0), ends: 51},
			{call: call(2, 10, 0), ends: 30},
			{call: call(3, 5, 0), ends: 35},
			{call: call(90, 5, 0), ends: 95},
		}},
		{"a hang-up leaves the queue but not a slot", scenario.Pool, []int{1}, []visit{
			{call: call(0, 20, 0), patience: 5, ends: 20},
			{call: call(1, 50, 0), patience: 5, ends: 6, status: http.StatusServiceUnavailable},
			{call: call(2, 10, 0), ends: 30},
		}},
		{"slots follow the phase", scenario.Pool, []int{1, 3, 1}, []visit{
			{call: call(0, 20, 0), ends: 20},
			{call: call(1, 20, 0), ends: 25},
			{call: call(5, 30, 1), ends: 35},
			{call: call(6, 10, 2), ends: 45},
		}},
		{"a failure takes its time", scenario.Pool, []int{1}, []visit{
			{call: scenario.Call{Work: 2 * ms, Fails: true}, ends: 2, status: http.StatusInternalServerError},
		}},
		{"with no queue the excess is rejected", scenario.NoQueue, []int{1}, []visit{
			{call: call(0, 20, 0), ends: 20},
			{call: call(1, 20, 0), ends: 1, status: http.StatusServiceUnavailable},
			{call: call(21, 20, 0), ends: 41},
		}},
		{"a crowd thrashes", scenario.Thrashing, []int{1, 4}, []visit{
			{call: call(0, 50, 1), ends: 50},
			{call: call(1, 50, 1), ends: 51},
			{call: call(2, 50, 1), ends: 52},
			{call: call(3, 10, 0), ends: 83},
			{call: call(90, 10, 0), ends: 100},
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				service, start := serviceWith(test.kind, test.slots...), time.Now()
				var clients sync.WaitGroup
				for i, v := range test.visits {
					clients.Go(func() {
						time.Sleep(v.call.At)
						ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(v.patience*ms, time.Hour))
						defer cancel()
						got, want := ask(ctx, service, string(AppendQuery(nil, v.call))).Code, cmp.Or(v.status, http.StatusOK)
						if ended := time.Since(start); got != want || ended != v.ends*ms {
							t.Errorf("call %d: %d at %v, want %d at %v", i, got, ended, want, v.ends*ms)
						}
					})
				}
				clients.Wait()
			})
		})
	}
}

func TestRoutesReachTheirOwnBackends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service, start := New(scenario.Scenario{
			Phases: []scenario.Phase{{}},
			Routes: []scenario.Route{{}, {Backend: 1}},
			Backends: []scenario.Backend{
				{Slots: []int{1}, RunsAbandoned: true},
				{Service: scenario.Ample, Pause: scenario.Pause{Length: 70 * ms, Every: 100 * ms}},
			},
		}), time.Now()
		abandoned, cancel := context.WithCancel(t.Context())
		cancel()
		var clients sync.WaitGroup
		for i, c := range []struct {
			route      uint16
			work, ends time.Duration
		}{{0, 20, 20}, {0, 20, 40}, {1, 20, 22}, {1, 30, 103}} {
			clients.Go(func() {
				time.Sleep(time.Duration(i) * ms)
				w := ask(abandoned, service, string(AppendQuery(nil, scenario.Call{Route: c.route, Work: c.work * ms})))
				if ended := time.Since(start); w.Code != http.StatusOK || ended != c.ends*ms {
					t.Errorf("call %d: %d at %v, want 200 at %v", i, w.Code, ended, c.ends*ms)
				}
			})
		}
		clients.Wait()
	})
}

func TestLateWakeUpCostsNoCapacity(t *testing.T) {
	var p pool
	start := time.Now()
	var ends []time.Duration
	jobs := []*job{{arrived: start}, {arrived: start.Add(ms)}, {arrived: start.Add(41 * ms)}}
	for _, j := range jobs {
		j.work, j.started = 20*ms, make(chan struct{})
		p.join(j, 1)
	}
	for _, j := range jobs {
		ends = append(ends, j.ends.Sub(start))
		p.finish(j)
	}
	// The last arrived after its slot was due to be free, and gains nothing by it.
	if want := []time.Duration{20 * ms, 40 * ms, 61 * ms}; !slices.Equal(ends, want) {
		t.Errorf("jobs end at %v, want %v", ends, want)
	}
}

func TestBadQueryIsNamed(t *testing.T) {
	service := serviceWith(scenario.CPU, 1)
	for query, want := range map[string]string{
		"":                         `work is ""`,
		"work=-1s&phase=0":         `work is "-1s"`,
		"work=1h&phase=0":          `work is "1h"`,
		"work=1ms&phase=0&route=1": `route is "1"`,
		"work=1ms&phase=1":         `phase is "1"`,
		"work=1ms&phase=-1":        `phase is "-1"`,
	} {
		if w := ask(t.Context(), service, query); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%q: %d %q, want 400 with %s", query, w.Code, w.Body, want)
		}
	}
	if w := ask(t.Context(), service, "work=1ms&phase=0"); w.Code != http.StatusOK {
		t.Errorf("a good query got %d", w.Code)
	}
}

// BenchmarkComputeMillisecond shows the calibration: on one CPU it should take 1,000,000 ns.
func BenchmarkComputeMillisecond(b *testing.B) {
	c := calibrate()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			_ = c.do(b.Context(), new(answer), ms, 0)
		}
	})
}
