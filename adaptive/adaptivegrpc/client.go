package adaptivegrpc

import (
	"context"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/identify"
	"github.com/adaptived/adaptived/internal/adapter/pace"
	"github.com/adaptived/adaptived/internal/adapter/reply"
)

// UnaryClientInterceptor makes the calls that l admits. Each target has a control
// loop of its own, and is by default the call's key.
//
// Calls are paced to the limit that a server's RESOURCE_EXHAUSTED or quick UNAVAILABLE
// reveals, and follow its pushback and RetryInfo. Nothing is retried.
//
// A refusal is a status error that also matches [adaptive.ErrLimited],
// [adaptive.ErrOverloaded] or [adaptive.ErrBreakerOpen], and nothing is sent; but see [WithWaiting].
func UnaryClientInterceptor(l *adaptive.Limiter, options ...Option) grpc.UnaryClientInterceptor {
	c := newClient(l, options)
	trailers := sync.Pool{New: func() any { return new(trailerOption) }}
	return func(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if c.skips(conn.Target(), method) {
			return invoke(ctx, method, request, response, conn, options...)
		}
		call := c.callOf(ctx, conn.Target(), method)
		d, ticket, err := c.admit(ctx, &call)
		if err != nil {
			return err
		}
		outcome, t := adaptive.Failure, trailers.Get().(*trailerOption)
		defer func() {
			d.Done(outcome)
			ticket.End()
		}()
		err = invoke(ctx, method, request, response, conn, t.after(options)...)
		setStatus(ctx, &d, err)
		outcome = c.outcome(ctx, err, ticket.Answer(ctx, &call, answerOf(err, t.trailer)))
		t.reset()
		trailers.Put(t)
		return err
	}
}

// trailerOption asks gRPC for a call's trailer. It is reused, to spare each call two allocations.
type trailerOption struct {
	trailer metadata.MD
	options []grpc.CallOption
}

func (t *trailerOption) after(options []grpc.CallOption) []grpc.CallOption {
	t.options = append(append(t.options[:0], options...), grpc.Trailer(&t.trailer))
	return slices.Clip(t.options)
}

func (t *trailerOption) reset() {
	t.trailer = nil
	clear(t.options)
}

// StreamClientInterceptor is [UnaryClientInterceptor] for streams. A stream gives
// its adaptive slot back when it first receives, ends, or has been open for 10 ms,
// and its outcome is taken then. It holds its slots in concurrency rules until it
// ends, its context does, its connection is closed, or it is garbage collected.
func StreamClientInterceptor(l *adaptive.Limiter, options ...Option) grpc.StreamClientInterceptor {
	c := newClient(l, options)
	return func(ctx context.Context, kind *grpc.StreamDesc, conn *grpc.ClientConn, method string, start grpc.Streamer, options ...grpc.CallOption) (_ grpc.ClientStream, err error) {
		if c.skips(conn.Target(), method) {
			return start(ctx, kind, conn, method, options...)
		}
		o := &openStream{client: c, ctx: ctx, call: c.callOf(ctx, conn.Target(), method)}
		if o.decision, o.ticket, err = c.admit(ctx, &o.call); err != nil {
			return nil, err
		}
		s := &clientStream{open: o}
		defer func() {
			if s.opening == nil {
				o.end(adaptive.Failure)
			}
		}()
		options = append(slices.Clip(options), grpc.Trailer(&o.trailer), grpc.OnFinish(o.finish))
		if s.ClientStream, err = start(ctx, kind, conn, method, options...); err != nil {
			o.finish(err)
			return nil, err
		}
		s.opening = answerSoon(&o.decision)
		runtime.AddCleanup(s, func(o *openStream) { o.end(adaptive.Ignored) }, o)
		return s, nil
	}
}

type client struct {
	*interceptor
	pacer *pace.Pacer
}

func newClient(l *adaptive.Limiter, options []Option) *client {
	in := newInterceptor(l, options)
	return &client{in, pace.New(pace.Config{Limiter: l, Waiting: in.waiting, CredentialsIn: credentialsIn})}
}

// skips reports a health check, which is paced by its target.
func (c *client) skips(target, method string) bool {
	return identify.IsGRPCProbe(method) && c.limiter.ExemptsProbe(method, target)
}

func (c *client) callOf(ctx context.Context, target, method string) pace.Call {
	r := adaptive.Request{Resource: identify.CutResource(method), Method: http.MethodPost, Key: target[:min(len(target), adaptive.MaxKeyBytes)]}
	if c.describe != nil {
		r = c.describe(ctx, method)
	}
	nameRoute(&r, method)
	return pace.Call{Destination: target, Request: r, Method: method}
}

func (c *client) admit(ctx context.Context, call *pace.Call) (adaptive.Decision, pace.Ticket, error) {
	d, ticket, err := c.pacer.Admit(ctx, call)
	if err == nil {
		d.Keep()
		return d, ticket, nil
	}
	if ticket.HeldBack {
		c.limiter.Excuse(ctx)
	}
	return d, ticket, &refusal{Refusal: reply.RefusalOf(d, err), serverAsked: ticket.HeldBack}
}

// outcome judges a call. If the server refused it, a failure of the call that made it is not counted either.
func (c *client) outcome(ctx context.Context, err error, limited bool) adaptive.Outcome {
	if limited || err != nil && wasRefused(err) {
		c.limiter.Excuse(ctx)
		return adaptive.Ignored
	}
	return outcomeOf(err)
}

// openStream is what an admitted stream holds.
type openStream struct {
	client   *client
	ctx      context.Context
	call     pace.Call
	decision adaptive.Decision
	ticket   pace.Ticket
	trailer  metadata.MD
	// answered and ended let each of the Ticket's methods be called once.
	answered, ended sync.Once
}

// answer tells the Pacer the stream's first news.
func (o *openStream) answer(err error, trailer metadata.MD) (limited bool) {
	o.answered.Do(func() { limited = o.ticket.Answer(o.ctx, &o.call, answerOf(err, trailer)) })
	return limited
}

func (o *openStream) finish(err error) {
	setStatus(o.ctx, &o.decision, err)
	o.end(o.client.outcome(o.ctx, err, o.answer(err, o.trailer)))
}

func (o *openStream) end(outcome adaptive.Outcome) {
	o.decision.Done(outcome)
	// Nothing may be answered after its end.
	o.answered.Do(func() {})
	o.ended.Do(o.ticket.End)
}

// clientStream is held only by the caller, so that it can be collected while
// gRPC still holds the stream inside.
type clientStream struct {
	grpc.ClientStream
	open    *openStream
	opening *time.Timer
}

func (s *clientStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil {
		s.open.answer(nil, nil)
		s.open.decision.Answered(adaptive.Success)
	}
	s.opening.Stop()
	// A caller that waits here has not abandoned the stream.
	runtime.KeepAlive(s)
	return err
}
