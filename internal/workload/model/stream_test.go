package model

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// flushLog notes the time of each flush, and the data that it sent.
type flushLog struct {
	*httptest.ResponseRecorder
	start   time.Time
	flushes []string
}

func (f *flushLog) Flush() {
	data := strings.TrimSuffix(strings.TrimPrefix(f.Body.String(), "data: "), "\n\n")
	f.flushes = append(f.flushes, fmt.Sprint(time.Since(f.start).Milliseconds(), ":", data))
	f.Body.Reset()
}

func TestStreams(t *testing.T) {
	type visit struct {
		work, patience time.Duration
		fails          bool
		want           string
	}
	for _, test := range []struct {
		name   string
		kind   scenario.Service
		late   bool
		visits []visit
	}{
		{"headers come at once, and events with a slot", scenario.Pool, false, []visit{
			{work: 25, want: "200 [0: 10:token 20:token 25:[DONE]]"},
			{work: 20, want: "200 [1: 35:token 45:[DONE]]"},
			{work: 3, want: "200 [2: 48:[DONE]]"},
		}},
		{"late headers come with the first event", scenario.Pool, true, []visit{
			{work: 15, want: "200 [10:token 15:[DONE]]"},
			{work: 50, patience: 5, want: "503 []"},
			{work: 15, want: "200 [25:token 30:[DONE]]"},
		}},
		{"a hang-up leaves the queue but not a slot", scenario.Pool, false, []visit{
			{work: 15, patience: 5, want: "200 [0: 10:token 15:[DONE]]"},
			{work: 50, patience: 5, want: "200 [1:]"},
			{work: 5, want: "200 [2: 20:[DONE]]"},
		}},
		{"a failure has no last event", scenario.Ample, true, []visit{
			{work: 15, fails: true, want: "200 [10:token]"},
			{work: 5, fails: true, want: "500 []"},
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				service, start := New(scenario.Scenario{
					Service: test.kind, Phases: []scenario.Phase{{Slots: 1}},
					Routes: []scenario.Route{{Stream: scenario.Stream{EventEvery: 10 * ms, LateHeaders: test.late}}},
				}), time.Now()
				var clients sync.WaitGroup
				for i, v := range test.visits {
					clients.Go(func() {
						time.Sleep(time.Duration(i) * ms)
						ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(v.patience*ms, time.Hour))
						defer cancel()
						w, query := &flushLog{ResponseRecorder: httptest.NewRecorder(), start: start}, AppendQuery(nil, scenario.Call{Work: v.work * ms, Fails: v.fails})
						service.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/?"+string(query), nil))
						if got := fmt.Sprint(w.Code, w.flushes); got != v.want {
							t.Errorf("call %d: got %s, want %s", i, got, v.want)
						}
						if kind := w.Header().Get("Content-Type"); (kind == "text/event-stream") != (w.Code == http.StatusOK) {
							t.Errorf("call %d: a %d is of type %q", i, w.Code, kind)
						}
					})
				}
				clients.Wait()
			})
		})
	}
}
