// Package loadgen plays a scenario's calls against a model service, open loop:
// each is sent when it is due, whatever became of the ones before.
//
// It is not built on vegeta, which has one timeout for all requests where each
// call here needs its own, and spends a tenth to a fifth more CPU on each. The
// generator shares its cores with the service, so what it spends is taken from
// a CPU-bound one; a caller saves a further fifth with GOMAXPROCS at 1.
package loadgen

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/internal/model"
	"github.com/adaptived/adaptived/internal/scenario"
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
	address, path, err := parseTarget(target)
	if err != nil {
		return nil, err
	}
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	p := newPlayer(ctx, address, path, len(calls))
	defer p.client.CloseIdleConnections()

	run := make(Run, len(calls))
	var inFlight sync.WaitGroup
	due := time.NewTimer(0)
	defer due.Stop()
	for i, call := range calls {
		if wait := call.At - time.Since(p.start); wait > 0 {
			due.Reset(wait)
			select {
			case <-due.C:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			break
		}
		inFlight.Go(func() { run[i] = p.send(call) })
	}
	inFlight.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return run, nil
}

func parseTarget(target string) (address, path string, err error) {
	if u, err := url.Parse(target); err == nil && u.Scheme == "http" && u.RawQuery == "" {
		if host, err := netip.ParseAddrPort(u.Host); err == nil && host.Addr().IsLoopback() {
			return u.Host, u.EscapedPath(), nil
		}
	}
	return "", "", fmt.Errorf("target is %q: give a loopback URL without a query, such as http://127.0.0.1:8080/", target)
}

type player struct {
	client *fasthttp.HostClient
	path   string
	start  time.Time
}

func newPlayer(ctx context.Context, address, path string, maxConnections int) *player {
	return &player{path: path, start: time.Now(), client: &fasthttp.HostClient{
		Addr:                      address,
		MaxConns:                  maxConnections,
		MaxIdemponentCallAttempts: 1,
		ConnPoolStrategy:          fasthttp.LIFO,
		NoDefaultUserAgentHeader:  true,
		DialTimeout: func(address string, timeout time.Duration) (net.Conn, error) {
			return dial(ctx, address, timeout)
		},
	}}
}

func (p *player) send(call scenario.Call) Result {
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	uri := request.URI()
	uri.SetHost(p.client.Addr)
	uri.SetPath(p.path)
	uri.SetQueryStringBytes(model.AppendQuery(make([]byte, 0, 64), call))
	if call.Key != 0 {
		request.Header.Set(KeyHeader, call.KeyText())
	}
	if call.Priority != 0 {
		request.Header.Set(PriorityHeader, strconv.Itoa(int(call.Priority)))
	}

	due := p.start.Add(call.At)
	result := Result{Call: call, Lag: time.Since(due)}
	err := p.client.DoDeadline(request, response, due.Add(call.Work+scenario.Patience))
	result.Latency = time.Since(due)
	result.Outcome = classify(result.Latency-call.Work, response.StatusCode(), err)
	return result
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

// connection is closed at the end of its run, if not before.
type connection struct {
	net.Conn
	forget func() bool
}

func (c connection) Close() error {
	c.forget()
	return c.Conn.Close()
}

func dial(ctx context.Context, address string, timeout time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout, KeepAlive: -1}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	// Hang up with a reset: a surge of orderly closes would leave every local port in TIME_WAIT.
	_ = conn.(*net.TCPConn).SetLinger(0)
	return connection{Conn: conn, forget: context.AfterFunc(ctx, func() { conn.Close() })}, nil
}
