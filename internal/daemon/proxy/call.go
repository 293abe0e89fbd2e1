package proxy

import (
	"bufio"
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/adapter/grpccode"
	"github.com/adaptived/adaptived/internal/adapter/linger"
	"github.com/adaptived/adaptived/internal/adapter/sse"
	"github.com/adaptived/adaptived/internal/adapter/tokens"
)

const (
	// An answer of unknown length that is still coming after streamAfter is a
	// stream. Until then it holds its slot: many servers send every answer in
	// chunks, and some send the headers before they do the work.
	streamAfter = time.Second
	// smallAnswer fits in net/http's buffer, so writing it never waits for the client.
	smallAnswer = 2048
)

var errTimeout = errors.New("the upstream did not answer in time")

// call is one request on its way to the upstream and back. It is the writer and
// the context that ReverseProxy is given.
type call struct {
	context.Context
	http.ResponseWriter
	server   *Server
	request  *http.Request
	decision adaptive.Decision
	// client bypasses the middleware's writer, which would take each flushed answer for a stream.
	client http.ResponseController
	// upload is nil unless the request's body is streamed.
	upload *upload
	clock  clock
	// deadline is the caller's own, or zero.
	deadline time.Time
	cancel   context.CancelCauseFunc
	// outlasted is the client's context if its end cancels the call only once the upstream has answered.
	outlasted context.Context

	// ownHeaders are the middleware's, which ReverseProxy clears after a 1xx.
	ownHeaders http.Header
	// addedLines backs the request headers that the proxy adds.
	addedLines [4]string
	added      int
	// rewritten says that ReverseProxy found the request fit to send.
	rewritten bool
	response  *http.Response
	answered  atomic.Bool
	small     bool
	tunnel    bool
	// stream follows an answer of unknown length. It is taken for a plain one if it ends before streamFrom.
	stream     atomic.Pointer[adaptive.Stream]
	streamFrom time.Time
	// relayed says that the answer has been passed on to its end.
	relayed bool

	// The transport may read the upload after the handler has returned.
	serving  sync.Mutex
	finished bool
}

type callKey struct{}

func callIn(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// forward serves a request that the limiter has let through.
func (s *Server) forward(w http.ResponseWriter, r *http.Request) {
	c := &call{ResponseWriter: w, server: s, request: r, decision: adaptivehttp.DecisionOf(w), deadline: grpcDeadline(r.Header)}
	if c.decision.HoldsSlots() && r.Context().Err() == nil {
		// Most services go on working when their client hangs up. If the call ended
		// then, hanging up would free a rule's slot for yet another job.
		c.outlasted = r.Context()
		c.Context, c.cancel = context.WithCancelCause(context.WithoutCancel(c.outlasted))
		defer context.AfterFunc(c.outlasted, c.clientLeft)()
	} else {
		c.Context, c.cancel = context.WithCancelCause(r.Context())
	}
	defer c.cancel(nil)
	if middleware, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		w = middleware.Unwrap()
	}
	c.client = *http.NewResponseController(w)
	if c.upload, _ = tokens.Original(r.Body).(*upload); c.upload != nil {
		c.upload.call = c
		_ = c.client.EnableFullDuplex() // both protocols have it
	}
	if header := w.Header(); len(header) > 0 {
		c.ownHeaders = maps.Clone(header)
	}
	c.clock.start(s.timeout, s.maxClientWait, func() { c.cancel(errTimeout) }, c.freeSlot)
	defer c.finish()
	// No one else reads r from here on, and a copy would be the call's largest allocation.
	*r = *r.WithContext(c)
	s.reverse.ServeHTTP(c, r)
	c.relayed = true
}

// clientLeft cancels a call whose answer has begun. Any other goes on until its
// answer, its timeout or the proxy's end.
func (c *call) clientLeft() {
	if c.answered.Load() {
		c.cancel(nil)
		return
	}
	stop := context.AfterFunc(c.server.lifetime, func() { c.cancel(nil) })
	context.AfterFunc(c.Context, func() { stop() })
}

// finish leaves the outcome to the middleware, unless the client's body broke, its
// deadline passed, or the answer is a gRPC error.
func (c *call) finish() {
	code, outcome, judged := grpcOutcome(c.response)
	if judged {
		c.decision.SetStatus(grpccode.HTTPStatus(code))
	}
	if c.upload.broken() != nil || c.pastDeadline() {
		c.decision.Answered(adaptive.Ignored)
	} else if judged && outcome != adaptive.Success {
		c.decision.Answered(outcome)
	}
	c.clock.stopTiming()
	if stream := c.stream.Load(); stream != nil {
		stream.Answered(c.streamOutcome())
	}
	if c.tunnel {
		c.server.tunnels.Done()
	}
	c.serving.Lock()
	defer c.serving.Unlock()
	c.finished = true
}

func (c *call) streamOutcome() adaptive.Outcome {
	switch {
	case c.Err() != nil:
		return adaptive.Ignored
	case !c.relayed:
		return adaptive.Failure
	case time.Now().Before(c.streamFrom):
		c.decision.Answered(adaptive.Success)
		return adaptive.Ignored
	}
	return adaptive.Success
}

func (c *call) pastDeadline() bool { return !c.deadline.IsZero() && !time.Now().Before(c.deadline) }

// whileServing calls use unless the connection is no longer this call's.
func (c *call) whileServing(use func()) bool {
	c.serving.Lock()
	defer c.serving.Unlock()
	if !c.finished {
		use()
	}
	return !c.finished
}

// freeSlot frees the slot of a call whose further time says nothing of the upstream.
func (c *call) freeSlot() {
	switch stream := c.stream.Load(); {
	case stream != nil && stream.Holds():
		// Only its first event is timed, and the upstream is still at work.
	case c.answered.Load():
		c.decision.Answered(adaptive.Success)
	default:
		c.decision.Answered(adaptive.Ignored)
	}
}

// answer is called when the upstream's headers arrive.
func (c *call) answer(r *http.Response) {
	c.server.upstream.outage.alive()
	if adaptivehttp.WasTurnedAway(r.Header) {
		c.decision.Answered(adaptive.Ignored)
	} else if r.StatusCode >= http.StatusInternalServerError {
		c.decision.Answered(adaptive.Failure)
	}
	c.response, c.small = r, r.ContentLength >= 0 && r.ContentLength <= smallAnswer
	c.answered.Store(true)
	if c.outlasted != nil && c.outlasted.Err() != nil {
		c.decision.Answered(adaptive.Ignored)
		c.cancel(nil)
	}
	switch {
	case r.StatusCode == http.StatusSwitchingProtocols:
		c.clock.stopTiming()
		return
	case r.ContentLength >= 0:
	case isEventStream(r.Header):
		c.clock.stopTiming()
		c.stream.Store(c.decision.Stream(0))
	default:
		c.clock.stopTiming()
		c.streamFrom = time.Now().Add(streamAfter)
		c.stream.Store(c.decision.Stream(streamAfter))
	}
	if len(r.Trailer) > 0 {
		delete(r.Header, "Content-Length") // HTTP/1 has trailers only after chunks
	}
	if c.prepareHeader(); r.Header["Content-Type"] == nil {
		c.Header()["Content-Type"] = nil // or net/http would guess one
	}
}

// fail answers a call that the upstream did not.
func (c *call) fail(err error) {
	if c.tunnel {
		return
	}
	c.prepareHeader()
	w := c.ResponseWriter
	timeout, _ := errors.AsType[net.Error](err)
	switch broken, cause := c.upload.broken(), context.Cause(c.Context); {
	case broken != nil:
		refuseBody(w, broken)
	case !c.rewritten:
		linger.Error(w, c.request, "the request's Upgrade header is malformed", http.StatusBadRequest)
	case cause != nil && !errors.Is(cause, errTimeout):
		// A client that only closed its sending half must not read a 200.
		panic(http.ErrAbortHandler)
	case c.pastDeadline():
		linger.Error(w, c.request, "the request's own timeout has passed", http.StatusGatewayTimeout)
	case lacksDescriptors(err):
		c.decision.Answered(adaptive.Ignored)
		c.server.logFailure(err)
		w.Header().Set("Retry-After", "1")
		linger.Error(w, c.request, "the proxy has too many connections", http.StatusServiceUnavailable)
	case cause != nil, timeout != nil && timeout.Timeout():
		c.server.logFailure(err)
		linger.Error(w, c.request, errTimeout.Error(), http.StatusGatewayTimeout)
	default:
		if errors.Is(err, errNoH2C) {
			c.decision.Answered(adaptive.Ignored)
		}
		c.server.logFailure(err)
		linger.Error(w, c.request, "the upstream gave no answer", http.StatusBadGateway)
	}
}

// prepareHeader is called before the final status is written.
func (c *call) prepareHeader() {
	header := c.Header()
	maps.Copy(header, c.ownHeaders)
	// The rest of an unread body must not be taken for the next request.
	if c.request.ProtoMajor == 1 && (!c.upload.complete() || c.server.draining.Load()) {
		header.Set("Connection", "close")
	}
}

func (c *call) Write(p []byte) (n int, err error) {
	if c.small {
		return c.ResponseWriter.Write(p)
	}
	if stream := c.stream.Load(); stream != nil && sse.HasEvent(p) {
		stream.Event()
	}
	err = c.toClient(func() error {
		n, err = c.ResponseWriter.Write(p)
		return err
	})
	return n, err
}

// FlushError is called by [http.ResponseController].
func (c *call) FlushError() error { return c.toClient(c.client.Flush) }

// toClient makes a write that may wait for the client.
func (c *call) toClient(write func() error) error {
	c.clock.awaitClient()
	defer c.clock.doneWithClient()
	// These fail only when the client has gone, which write reports.
	_ = c.client.SetWriteDeadline(time.Now().Add(stallTimeout))
	if err := write(); err != nil {
		c.decision.Answered(adaptive.Ignored)
		return err
	}
	_ = c.client.SetWriteDeadline(time.Time{})
	return nil
}

// Hijack is called by [http.ResponseController].
func (c *call) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c.Header().Del("Connection") // set while draining
	c.server.tunnels.Add(1)
	conn, buffered, err := http.NewResponseController(c.ResponseWriter).Hijack()
	if c.tunnel = err == nil; !c.tunnel {
		c.server.tunnels.Done()
		return nil, nil, err
	}
	context.AfterFunc(c.Context, func() { conn.Close() })
	return conn, buffered, nil
}
