package loadgen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const ms = time.Millisecond

// Calls that claim this much work are answered in good time on any machine.
const ample = time.Minute

func serve(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL + "/work"
}

func addressOf(target string) string { return strings.Split(target, "/")[2] }

func play(t *testing.T, target string, calls ...scenario.Call) Run {
	run, err := Play(t.Context(), scenario.Scenario{}, calls, addressOf(target))
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func TestEachCallGetsItsOwnOutcome(t *testing.T) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Query().Get("phase"))
		if status == 0 || r.URL.Path != "/work" {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
	})
	want := map[int]Outcome{200: Good, 429: Refused, 503: Refused, 500: Failed, 400: Failed, 0: Broken}
	var calls []scenario.Call
	for status := range want {
		calls = append(calls, scenario.Call{Work: ample, Phase: status})
	}
	for i, r := range play(t, target, calls...) {
		if r.Call != calls[i] || r.Outcome != want[r.Phase] {
			t.Errorf("call %+v: got %+v, want outcome %d", calls[i], r, want[r.Phase])
		}
	}
}

func TestKeyAndPriorityGoInHeaders(t *testing.T) {
	got := make(chan string, 1)
	target := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		got <- r.Header.Get(KeyHeader) + "/" + r.Header.Get(PriorityHeader)
	})
	for want, call := range map[string]scenario.Call{"/": {Work: ample}, "10.1.0.7/-1": {Work: ample, Group: 1, Key: 7, Priority: -1}} {
		play(t, target, call)
		if headers := <-got; headers != want {
			t.Errorf("the headers are %q, want %q", headers, want)
		}
	}
}

func TestCallsGoToTheirReplicaAndRouteAndAreRetried(t *testing.T) {
	for retriesAll, want := range map[bool][]string{
		false: {"first /a/0", "first /a/0", "first /a/0", "second /b"},
		true:  {"first /a/0", "first /a/0", "first /a/0", "second /b", "second /b", "second /b"},
	} {
		seen := make(chan string, 10)
		replica := func(name string, status int) string {
			return addressOf(serve(t, func(w http.ResponseWriter, r *http.Request) {
				seen <- name + " " + r.URL.Path
				w.WriteHeader(status)
			}))
		}
		s := scenario.Scenario{Retries: 2, RetriesAll: retriesAll, Routes: []scenario.Route{{Path: "/a/{id}"}, {Path: "/b"}}, Replicas: make([]scenario.Replica, 2)}
		run, err := Play(t.Context(), s, []scenario.Call{{Work: ample}, {Work: ample, Route: 1, Replica: 1}},
			replica("first", http.StatusServiceUnavailable), replica("second", http.StatusInternalServerError))
		var got []string
		for len(seen) > 0 {
			got = append(got, <-seen)
		}
		if slices.Sort(got); err != nil || !slices.Equal(got, want) || run[0].Outcome != Refused || run[1].Outcome != Failed {
			t.Errorf("the replicas saw %q, want %q; the run is %+v, with error %v", got, want, run, err)
		}
	}
}

func TestCallsGoWhenDueWithoutWaitingForAnswers(t *testing.T) {
	calls := []scenario.Call{{Work: ample}, {At: 10 * ms, Work: ample}, {At: 50 * ms, Work: ample}}
	var arrived atomic.Int64
	all := make(chan struct{})
	run := play(t, serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == int64(len(calls)) {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
	}), calls...)
	for _, r := range run {
		if r.Outcome != Good || r.Lag < 0 || r.At+r.Latency < 50*ms {
			t.Errorf("got %+v, want it sent when due and answered after the last was", r)
		}
	}
}

func TestHangsUpWhenPatienceEnds(t *testing.T) {
	// The server cannot close until the handler has seen the hang-up.
	target := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if r := play(t, target, scenario.Call{Work: 50 * ms})[0]; r.Outcome != HungUp || r.Latency < 50*ms+scenario.Patience {
		t.Errorf("got %+v, want a hang-up after the work and the patience", r)
	}
}

func TestLatenessCountsAndIsReported(t *testing.T) {
	run := play(t, serve(t, func(http.ResponseWriter, *http.Request) {}), scenario.Call{At: -time.Second, Work: ample})
	if lag, behind := run.Lag(); !behind || lag < time.Second || run[0].Latency < lag {
		t.Errorf("a call due a second ago: lag %v, behind %v, latency %v", lag, behind, run[0].Latency)
	}
	if _, behind := (Run{{Lag: ms}}).Lag(); behind {
		t.Error("a lag of 1 ms counts as falling behind")
	}
}

func sendOne(t *testing.T, transport http.RoundTripper, request Request, timeout time.Duration) (answer Answer) {
	err := Send(t.Context(), transport, Load{
		Request: request, Count: 1,
		Times: func(int) (_, _ time.Duration) { return 0, timeout },
		Ended: func(_ int, a Answer) { answer = a },
	})
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func TestSendsTheRequestAsGivenAndFollowsNoRedirect(t *testing.T) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Seen", fmt.Sprint(r.Method, " ", r.Host, r.URL, " ", string(body), " ", slices.Sorted(maps.Keys(r.Header))))
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	})
	transport := NewTransport()
	defer transport.CloseIdleConnections()
	a := sendOne(t, transport, Request{Method: "PUT", URL: target + "?a=b", Body: []byte("text"), Header: http.Header{"Host": {"shop"}, "X-A": {"1"}}}, ample)
	if want := "PUT shop/work?a=b text [Content-Length User-Agent X-A]"; a.Status != http.StatusFound || a.Header.Get("Seen") != want {
		t.Errorf("got %+v, want a 302 that saw %s", a, want)
	}
}

func TestAUserInTheURLIsSentUnlessAHeaderAuthorizes(t *testing.T) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Seen", r.Header.Get("Authorization")) })
	target = strings.Replace(target, "//", "//ada:secret@", 1)
	for want, header := range map[string]http.Header{"Basic YWRhOnNlY3JldA==": nil, "Bearer x": {"Authorization": {"Bearer x"}}} {
		if a := sendOne(t, NewTransport(), Request{Method: "GET", URL: target, Header: header}, ample); a.Header.Get("Seen") != want {
			t.Errorf("got %+v, want the server to see %s", a, want)
		}
	}
}

func TestDeadlineCoversTheBody(t *testing.T) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	a := sendOne(t, NewTransport(), Request{Method: "GET", URL: target + "?token=secret"}, 100*ms)
	if a.Status != 0 || a.Latency < 100*ms || strings.Contains(a.Err.Error(), "secret") {
		t.Errorf("got %+v", a)
	}
}

func TestConnectionIsReused(t *testing.T) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Client", r.RemoteAddr) })
	transport := NewTransport()
	defer transport.CloseIdleConnections()
	client := func() string {
		return sendOne(t, transport, Request{Method: "GET", URL: target}, ample).Header.Get("Client")
	}
	// net/http drops a connection if its writer is 50 ms late to report, as on a loaded machine.
	const calls = 20
	clients := map[string]bool{}
	for range calls {
		clients[client()] = true
	}
	if len(clients) > calls/2 || clients[""] {
		t.Errorf("%d calls in turn came from %v", calls, clients)
	}
}

func TestCancelEndsTheRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	target := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if _, err := Play(ctx, scenario.Scenario{}, []scenario.Call{{Work: time.Hour}, {At: time.Hour}}, addressOf(target)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}

func TestScenariosStayOnLoopback(t *testing.T) {
	for target, ok := range map[string]bool{
		"127.0.0.1:80": true, "[::1]:80": true,
		"": false, "http://127.0.0.1:80": false, "127.0.0.1": false, "192.0.2.1:80": false,
	} {
		if err := checkPlayable(scenario.Scenario{}.WithDefaults(), []string{target}); (err == nil) != ok {
			t.Errorf("%q: got %v, want accepted = %v", target, err, ok)
		}
	}
}

func TestClassifyByAddedDelay(t *testing.T) {
	s := scenario.Scenario{}.WithDefaults()
	for _, test := range []struct {
		added time.Duration
		err   error
		want  Outcome
	}{
		{scenario.Allowance, nil, Good},
		{scenario.Allowance + 1, nil, Late},
		{scenario.Patience, nil, HungUp},
		{scenario.Patience, io.EOF, HungUp},
		{0, io.EOF, Broken},
	} {
		if got := classify(&s, test.added, http.StatusOK, test.err); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestRunAddsUp(t *testing.T) {
	result := func(at time.Duration, o Outcome, latency time.Duration) Result {
		return Result{Call: scenario.Call{At: at, Work: 10 * ms}, Outcome: o, Latency: latency}
	}
	run := Run{result(0, Good, 10*ms), result(ms, Late, 210*ms), result(2*ms, Refused, 0), result(3*ms, Refused, 0)}
	score := run.Score(scenario.Scenario{Phases: []scenario.Phase{{Duration: time.Second, Slots: 1}}})
	if score.Goodput() != 0.25 || score.AddedDelay(1) != 200*ms {
		t.Errorf("goodput %v and worst delay %v, want 0.25 and 200ms", score.Goodput(), score.AddedDelay(1))
	}
	if part := run.Between(ms, 3*ms); len(part) != 2 || part.Count(Refused) != 1 {
		t.Errorf("from 1 ms to 3 ms: %+v", part)
	}
}
