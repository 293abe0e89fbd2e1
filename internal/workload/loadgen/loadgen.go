// Package loadgen sends HTTP load, open loop: each request goes when
// it is due, whatever became of the ones before, and its latency counts from then.
//
// [Send] plays any load, and [Play] a scenario's calls against a model service.
// What the generator spends is taken from a CPU-bound service on the same cores;
// it spends least with GOMAXPROCS at 1.
package loadgen

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/adaptived/adaptived/internal/workload/model"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// The headers that carry a call's key and its priority, a number from -1 to 2.
// Each is left out if it has its zero value.
const (
	KeyHeader      = "X-Key"
	PriorityHeader = "X-Priority"
)

// Play sends calls, which are in order of time, to target, a URL such as
// http://127.0.0.1:8080/work. It returns when all have ended, with a result for
// each, or when ctx ends, with its error.
func Play(ctx context.Context, target string, calls []scenario.Call) (Run, error) {
	return Watch(ctx, target, calls, func(Result) {})
}

// Watch is [Play] that also tells ended of each result as it comes, one at a time.
func Watch(ctx context.Context, target string, calls []scenario.Call, ended func(Result)) (Run, error) {
	if err := checkLoopback(target); err != nil {
		return nil, err
	}
	transport := NewTransport()
	defer transport.CloseIdleConnections()
	run := make(Run, len(calls))
	err := Send(ctx, transport, Load{
		// An empty User-Agent is not sent.
		Request: Request{Method: http.MethodGet, URL: target, Header: http.Header{"User-Agent": {""}}},
		Count:   len(calls),
		Times:   func(i int) (due, timeout time.Duration) { return calls[i].At, calls[i].Work + scenario.Patience },
		Vary:    func(i int, r *http.Request) { describe(calls[i], r) },
		Ended: func(i int, a Answer) {
			run[i] = Result{Call: calls[i], Outcome: classify(a.Latency-calls[i].Work, a.Status, a.Err), Latency: a.Latency, Lag: a.Lag}
			ended(run[i])
		},
	})
	if err != nil {
		return nil, err
	}
	return run, nil
}

func checkLoopback(target string) error {
	if u, err := url.Parse(target); err == nil && u.Scheme == "http" && u.RawQuery == "" {
		if host, err := netip.ParseAddrPort(u.Host); err == nil && host.Addr().IsLoopback() {
			return nil
		}
	}
	return fmt.Errorf("target is %q: give a loopback URL without a query, such as http://127.0.0.1:8080/", target)
}

func describe(call scenario.Call, r *http.Request) {
	r.URL.RawQuery = string(model.AppendQuery(make([]byte, 0, 64), call))
	if call.Key != 0 {
		r.Header.Set(KeyHeader, call.KeyText())
	}
	if call.Priority != 0 {
		r.Header.Set(PriorityHeader, strconv.Itoa(int(call.Priority)))
	}
}

func classify(added time.Duration, status int, err error) Outcome {
	switch {
	case added >= scenario.Patience:
		return HungUp
	case err != nil:
		return Broken
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		return Refused
	case status != http.StatusOK:
		return Failed
	case added > scenario.Allowance:
		return Late
	}
	return Good
}
