// Package loadgen sends HTTP load, open loop: each request goes when
// it is due, whatever became of the ones before, and its latency counts from then.
//
// [Send] plays any load, and [Play] a scenario's calls against a model service.
// What the generator spends is taken from a CPU-bound service on the same cores;
// it spends least with GOMAXPROCS at 1.
package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/workload/model"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// The headers that carry a call's key, as a client's address, and its priority, a
// number from -1 to 2. Each is left out if it has its zero value.
const (
	KeyHeader      = "X-Forwarded-For"
	PriorityHeader = "X-Priority"
)

// Play sends calls of s, which are in order of time, to its replicas. Each of those
// has a loopback address such as 127.0.0.1:8080. It returns when all calls have
// ended, with the last result of each, or when ctx ends, with its error.
func Play(ctx context.Context, s scenario.Scenario, calls []scenario.Call, replicas ...string) (Run, error) {
	return Watch(ctx, s, calls, func(Result) {}, replicas...)
}

// PlayAs is [Play] for a service other than the model, which ask, unless it is nil, tells of each call's work.
func PlayAs(ctx context.Context, s scenario.Scenario, calls []scenario.Call, ask func(scenario.Call, *http.Request), replicas ...string) (Run, error) {
	return playCalls(ctx, s, calls, ask, func(Result) {}, replicas)
}

// Watch is [Play] that also tells ended of each result as it comes, one at a time.
func Watch(ctx context.Context, s scenario.Scenario, calls []scenario.Call, ended func(Result), replicas ...string) (Run, error) {
	return playCalls(ctx, s, calls, askModel, ended, replicas)
}

func playCalls(ctx context.Context, s scenario.Scenario, calls []scenario.Call, ask func(scenario.Call, *http.Request), ended func(Result), replicas []string) (Run, error) {
	s = s.WithDefaults()
	if err := checkPlayable(s, replicas); err != nil {
		return nil, err
	}
	transport := NewTransport()
	defer transport.CloseIdleConnections()
	run := make(Run, len(calls))
	idleLatency := func(i int) time.Duration { return s.Routes[calls[i].Route].Stream.FirstEvent(calls[i].Work) }
	outcome := func(i int, a Answer) Outcome { return classify(&s, a.Latency-idleLatency(i), a.Status, a.Err) }
	err := Send(ctx, transport, Load{
		// An empty User-Agent is not sent.
		Request: Request{Method: http.MethodGet, URL: "http://" + replicas[0], Header: http.Header{"User-Agent": {""}}},
		Count:   len(calls),
		Times:   func(i int) (due, timeout time.Duration) { return calls[i].At, idleLatency(i) + s.Patience },
		Streams: func(i int) bool { return s.Routes[calls[i].Route].Stream.EventEvery > 0 },
		Vary: func(i int, r *http.Request) {
			r.Method = cmp.Or(s.Routes[calls[i].Route].Method, r.Method)
			r.URL.Host = replicas[calls[i].Replica]
			r.URL.Path = strings.ReplaceAll(s.Routes[calls[i].Route].Path, "{id}", strconv.Itoa(i))
			identify(calls[i], r)
			if ask != nil {
				ask(calls[i], r)
			}
		},
		Retry: func(i, retries int, a Answer) (time.Duration, bool) {
			o := outcome(i, a)
			return scenario.RetryPause, o != Good && o != Late && s.Repeats(retries, o == Refused)
		},
		Ended: func(i int, a Answer) {
			run[i] = Result{Call: calls[i], Outcome: outcome(i, a), Latency: a.Latency, Lag: a.Lag}
			ended(run[i])
		},
	})
	if err != nil {
		return nil, err
	}
	return run, nil
}

func checkPlayable(s scenario.Scenario, replicas []string) error {
	if len(replicas) != len(s.Replicas) {
		return fmt.Errorf("got %d addresses for %d replicas", len(replicas), len(s.Replicas))
	}
	if slices.ContainsFunc(s.Routes, func(r scenario.Route) bool { return r.Direct }) {
		return errors.New("only the simulator can play a direct client")
	}
	for _, address := range replicas {
		if host, err := netip.ParseAddrPort(address); err != nil || !host.Addr().IsLoopback() {
			return fmt.Errorf("a replica is at %q: give a loopback address, such as 127.0.0.1:8080", address)
		}
	}
	return nil
}

func askModel(call scenario.Call, r *http.Request) {
	r.URL.RawQuery = string(model.AppendQuery(make([]byte, 0, 64), call))
}

func identify(call scenario.Call, r *http.Request) {
	if call.Key != 0 {
		r.Header.Set(KeyHeader, netip.AddrFrom4([4]byte{10, call.Group, byte(call.Key >> 8), byte(call.Key)}).String())
	}
	if call.Priority != 0 {
		r.Header.Set(PriorityHeader, strconv.Itoa(int(call.Priority)))
	}
}

func classify(s *scenario.Scenario, added time.Duration, status int, err error) Outcome {
	switch {
	case added >= s.Patience:
		return HungUp
	case err != nil:
		return Broken
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		return Refused
	case status != http.StatusOK:
		return Failed
	case added > s.Allowance:
		return Late
	}
	return Good
}
