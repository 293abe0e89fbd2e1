package loadgen

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"
)

// maxInFlight bounds the requests that wait for an answer. At the bound the
// next ones go out late, which shows in their Lag.
const maxInFlight = 10_000

const connectTimeout = 5 * time.Second

// Request is what is sent. A Host header replaces the URL's host in the request,
// and a user in the URL is sent as basic authentication.
type Request struct {
	Method, URL string
	Header      http.Header
	Body        []byte
}

func (r Request) build() (*http.Request, error) {
	request, err := http.NewRequest(r.Method, r.URL, bytes.NewReader(r.Body))
	if err != nil {
		// err would quote the URL, which may hold a secret.
		return nil, errors.New("the method or the URL is malformed")
	}
	maps.Copy(request.Header, r.Header)
	request.Host = cmp.Or(r.Header.Get("Host"), request.Host)
	if user := request.URL.User; user != nil && r.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	return request, nil
}

// Load is a number of requests, each with a time of its own.
type Load struct {
	Request Request
	Count   int
	// Times says when request i is due, from the start and in order, and how
	// long after that it is given up.
	Times func(i int) (due, timeout time.Duration)
	// Vary, if set, changes request i before it is sent.
	Vary func(i int, r *http.Request)
	// Streams, if set, says whether request i is answered in server-sent events. Its
	// timeout and its latency are then those of the first event.
	Streams func(i int) bool
	// Retry, if set, says whether request i is sent again after so many retries, and how soon.
	Retry func(i, retries int, a Answer) (pause time.Duration, again bool)
	// Ended hears of the last answer to one request at a time. It must not block.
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
	template, err := load.Request.build()
	if err != nil {
		return err
	}
	s := sender{transport: transport, load: load, template: template, start: time.Now()}
	// Workers are reused, since a new goroutine for each request would have to grow its stack.
	var workers sync.WaitGroup
	started, next := 0, make(chan int)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for i := range load.Count {
		due, _ := load.Times(i)
		if wait := due - time.Since(s.start); wait > 0 {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			break
		}
		select {
		case next <- i:
		default:
			if started < maxInFlight {
				started++
				workers.Go(func() { s.work(ctx, next) })
			}
			next <- i
		}
	}
	close(next)
	workers.Wait()
	return ctx.Err()
}

// sender is what the workers of one load share.
type sender struct {
	transport http.RoundTripper
	load      Load
	template  *http.Request
	start     time.Time
	// reporting is held around load.Ended.
	reporting sync.Mutex
}

// work sends each request whose number it receives.
func (s *sender) work(ctx context.Context, next <-chan int) {
	for i := range next {
		answer := s.send(ctx, i)
		if ctx.Err() == nil {
			s.reporting.Lock()
			s.load.Ended(i, answer)
			s.reporting.Unlock()
		}
	}
}

// send returns the last answer to request i. The latency of a retry counts from when that was due.
func (s *sender) send(ctx context.Context, i int) Answer {
	due, timeout := s.load.Times(i)
	dueAt := s.start.Add(due)
	for retries := 0; ; retries++ {
		answer := s.attempt(ctx, i, dueAt, timeout)
		if s.load.Retry == nil || ctx.Err() != nil {
			return answer
		}
		pause, again := s.load.Retry(i, retries, answer)
		if !again {
			return answer
		}
		dueAt = time.Now().Add(pause)
		time.Sleep(pause)
	}
}

// attempt sends request i once, and times its answer.
func (s *sender) attempt(ctx context.Context, i int, due time.Time, timeout time.Duration) (a Answer) {
	lag := time.Since(due)
	var answered time.Time
	if s.load.Streams != nil && s.load.Streams(i) {
		a, answered = s.stream(ctx, i, due.Add(timeout))
	} else {
		ctx, cancel := context.WithDeadline(ctx, due.Add(timeout))
		defer cancel()
		a = s.roundTrip(ctx, i, discard)
	}
	if answered.IsZero() {
		answered = time.Now()
	}
	a.Lag, a.Latency = lag, answered.Sub(due)
	return a
}

var errUnreadable = errors.New("the answer was cut short or malformed")

// roundTrip sends request i and has read take in the answer.
func (s *sender) roundTrip(ctx context.Context, i int, read func(*http.Response) (whole bool)) Answer {
	request := s.template.Clone(ctx)
	request.Body, _ = request.GetBody() // a body in memory gives no error
	if s.load.Vary != nil {
		s.load.Vary(i, request)
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return Answer{Err: err}
	}
	defer response.Body.Close()
	if !read(response) {
		return Answer{Err: errUnreadable}
	}
	return Answer{Status: response.StatusCode, Header: response.Header}
}

func discard(response *http.Response) (whole bool) {
	_, err := io.Copy(io.Discard, response.Body)
	return err == nil
}
