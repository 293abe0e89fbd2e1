package loadgen

import (
	"context"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/internal/workload/model"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// script is a transport that answers 200 at once, and then sends one part a second.
type script []string

func (s script) RoundTrip(r *http.Request) (*http.Response, error) {
	body, w := io.Pipe()
	context.AfterFunc(r.Context(), func() { w.CloseWithError(r.Context().Err()) })
	go func() {
		defer w.Close()
		for _, part := range s {
			select {
			case <-time.After(time.Second):
				_, _ = io.WriteString(w, part)
			case <-r.Context().Done():
				return
			}
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func TestAStreamIsTimedByItsFirstEventAndMustEndWhole(t *testing.T) {
	const event, last, timeout = "data: a\n\n", "data: [DONE]\n\n", 2500 * ms
	for name, test := range map[string]struct {
		parts   script
		latency time.Duration
		whole   bool
	}{
		"it may outlast the timeout":   {script{event, event, event, last}, time.Second, true},
		"the last may be the first":    {script{"data:[DONE]\r\n\r\n"}, time.Second, true},
		"a comment is no event":        {script{": ping\n\n", event, last}, 2 * time.Second, true},
		"half an event is none":        {script{"data: a\n", "\n", last}, 2 * time.Second, true},
		"the first event is too late":  {script{": ping\n\n", ": ping\n\n", event, last}, timeout, false},
		"it lacks the last event":      {script{event, event}, time.Second, false},
		"the last event is cut short":  {script{event, "data: [DONE]\n"}, time.Second, false},
		"it goes on for far too long":  {append(slices.Repeat(script{event}, 1000), last), time.Second, false},
		"it is a plain answer instead": {script{"ok"}, time.Second, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got Answer
				err := Send(t.Context(), test.parts, Load{
					Request: Request{Method: http.MethodGet, URL: "http://127.0.0.1"}, Count: 1,
					Times:   func(int) (_, _ time.Duration) { return 0, timeout },
					Streams: func(int) bool { return true },
					Ended:   func(_ int, a Answer) { got = a },
				})
				if err != nil || got.Latency != test.latency || (got.Status == http.StatusOK) != test.whole || (got.Err == nil) != test.whole {
					t.Errorf("got %+v and error %v, want a latency of %v and whole = %v", got, err, test.latency, test.whole)
				}
			})
		})
	}
}

func TestPlaysTheModelsStreams(t *testing.T) {
	s := scenario.Scenario{
		Service: scenario.Ample, Phases: []scenario.Phase{{}}, Allowance: ample,
		Routes: []scenario.Route{{Path: "/stream", Stream: scenario.Stream{EventEvery: ms}}, {Path: "/plain"}},
	}
	calls := []scenario.Call{{Work: 3 * ms}, {Work: 3 * ms, Fails: true}, {Work: 3 * ms, Phase: 1}, {Route: 1}}
	run, err := Play(t.Context(), s, calls, addressOf(serve(t, model.New(s).ServeHTTP)))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []Outcome{Good, Broken, Failed, Good} {
		if run[i].Outcome != want {
			t.Errorf("got %+v, want outcome %d", run[i], want)
		}
	}
}

func TestAStreamsPatienceDoesNotGrowWithItsWork(t *testing.T) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	s := scenario.Scenario{Patience: 10 * ms, Routes: []scenario.Route{{Path: "/", Stream: scenario.Stream{EventEvery: ms}}}}
	if run, err := Play(t.Context(), s, []scenario.Call{{Work: time.Hour}}, addressOf(target)); err != nil || run[0].Outcome != HungUp {
		t.Errorf("got %+v and error %v, want a hang-up", run, err)
	}
}
