package loadgen

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
)

// maxInFlight bounds the requests that wait for an answer. At the bound the
// next ones go out late, which shows in their Lag.
const maxInFlight = 10_000

const (
	connectTimeout = 5 * time.Second
	// sequenceHeader is where vegeta numbers its requests, from 0.
	sequenceHeader = "X-Vegeta-Seq"
)

// Request is what is sent.
type Request = vegeta.Target

// Load is a number of requests, each with a time of its own.
type Load struct {
	Request Request
	Count   int
	// Times says when request i is due, from the start and in order, and how
	// long after that it is given up.
	Times func(i int) (due, timeout time.Duration)
	// Vary, if set, changes request i before it is sent.
	Vary func(i int, r *http.Request)
	// Ended hears of one request at a time. It must not block.
	Ended func(i int, a Answer)
}

// Answer is what came of one request.
type Answer struct {
	// Latency runs from when the request was due, so it includes Lag, the time
	// by which the generator sent it late.
	Latency, Lag time.Duration
	// Status is 0 if no whole answer came. Err then says why, without the URL.
	Status int
	Header http.Header
	Err    error
}

// NewTransport returns a transport for [Send] that keeps its connections between
// loads. It uses no proxy, and HTTP/2 only where TLS offers it.
func NewTransport() *http.Transport {
	dialer := &net.Dialer{Timeout: connectTimeout, KeepAlive: -1}
	return &http.Transport{
		MaxIdleConnsPerHost: maxInFlight,
		TLSHandshakeTimeout: connectTimeout,
		DisableCompression:  true,
		ForceAttemptHTTP2:   true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if tcp, ok := conn.(*net.TCPConn); ok {
				// Hang up with a reset: a surge of orderly closes would leave every local port in TIME_WAIT.
				_ = tcp.SetLinger(0)
			}
			return conn, err
		},
	}
}

// Send plays load and follows no redirect. It returns when every request has
// ended, or when ctx ends, with its error.
func Send(ctx context.Context, transport http.RoundTripper, load Load) error {
	s := &sender{ctx: ctx, transport: transport, load: load, flights: make([]atomic.Pointer[flight], load.Count), start: time.Now(), timer: time.NewTimer(0)}
	defer s.timer.Stop()
	attacker := vegeta.NewAttacker(
		vegeta.Client(&http.Client{Transport: s}), vegeta.Redirects(vegeta.NoFollow),
		vegeta.MaxBody(0), vegeta.MaxWorkers(maxInFlight))
	for result := range attacker.Attack(vegeta.NewStaticTargeter(load.Request), s, 0, "") {
		i := int(result.Seq)
		due, _ := load.Times(i)
		lag := result.Timestamp.Sub(s.start) - due
		answer := Answer{Lag: lag, Latency: lag + result.Latency, Status: int(result.Code), Header: result.Headers}
		if f := s.flights[i].Swap(nil); f != nil {
			f.release()
			answer.Err = f.err
		}
		if answer.Status == 0 && answer.Err == nil {
			// vegeta's own text for it would quote the URL.
			answer.Err = errUnreadable
		}
		if ctx.Err() == nil {
			load.Ended(i, answer)
		}
	}
	return ctx.Err()
}

var errUnreadable = errors.New("the answer was cut short or malformed")

// sender is the pacer and the round tripper of one attack.
type sender struct {
	ctx       context.Context
	transport http.RoundTripper
	load      Load
	start     time.Time
	timer     *time.Timer
	flights   []atomic.Pointer[flight]
}

// flight is a request that has been sent. Its deadline stands until its body has been read.
type flight struct {
	release context.CancelFunc
	err     error
}

// Pace does the waiting itself, since vegeta's sleep cannot be interrupted.
func (s *sender) Pace(_ time.Duration, sent uint64) (wait time.Duration, stop bool) {
	if sent >= uint64(s.load.Count) {
		return 0, true
	}
	due, _ := s.load.Times(int(sent))
	if wait := due - time.Since(s.start); wait > 0 {
		s.timer.Reset(wait)
		select {
		case <-s.timer.C:
		case <-s.ctx.Done():
		}
	}
	return 0, s.ctx.Err() != nil
}

// Rate completes [vegeta.Pacer]. An attack never calls it.
func (*sender) Rate(time.Duration) float64 { return 0 }

// RoundTrip gives each request its own deadline, where vegeta has one timeout
// for all. It also varies it, as a Targeter is not told which request it makes.
func (s *sender) RoundTrip(r *http.Request) (*http.Response, error) {
	i, err := strconv.Atoi(r.Header.Get(sequenceHeader))
	if err != nil {
		return nil, err
	}
	due, timeout := s.load.Times(i)
	ctx, release := context.WithDeadline(s.ctx, s.start.Add(due+timeout))
	// Nobody else holds the header or the URL, so a shallow copy will do.
	r = r.WithContext(ctx)
	delete(r.Header, sequenceHeader)
	if s.load.Vary != nil {
		s.load.Vary(i, r)
	}
	response, err := s.transport.RoundTrip(r)
	s.flights[i].Store(&flight{release, err})
	return response, err
}
