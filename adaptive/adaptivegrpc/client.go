package adaptivegrpc

import (
	"context"
	"runtime"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/identify"
	"github.com/adaptived/adaptived/internal/adapter/reply"
)

// UnaryClientInterceptor makes the calls that l admits. Each target has a control
// loop of its own, and is by default the call's key.
//
// A refusal is a status error that also matches [adaptive.ErrLimited],
// [adaptive.ErrOverloaded] or [adaptive.ErrBreakerOpen], and nothing is sent.
func UnaryClientInterceptor(l *adaptive.Limiter, options ...Option) grpc.UnaryClientInterceptor {
	in := newInterceptor(l, options)
	return func(ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if in.skipsOutgoing(conn.Target(), method) {
			return invoke(ctx, method, request, response, conn, options...)
		}
		d, err := in.admitOutgoing(ctx, conn.Target(), method)
		if err != nil {
			return err
		}
		d.Keep()
		outcome := adaptive.Failure
		defer func() { d.Done(outcome) }()
		err = invoke(ctx, method, request, response, conn, options...)
		outcome = in.clientOutcome(ctx, err)
		return err
	}
}

// StreamClientInterceptor is [UnaryClientInterceptor] for streams. A stream gives
// its adaptive slot back when it first receives, ends, or has been open for 10 ms,
// and its outcome is taken then. It holds its slots in concurrency rules until it
// ends, its context does, its connection is closed, or it is garbage collected.
func StreamClientInterceptor(l *adaptive.Limiter, options ...Option) grpc.StreamClientInterceptor {
	in := newInterceptor(l, options)
	return func(ctx context.Context, kind *grpc.StreamDesc, conn *grpc.ClientConn, method string, start grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		if in.skipsOutgoing(conn.Target(), method) {
			return start(ctx, kind, conn, method, options...)
		}
		d, err := in.admitOutgoing(ctx, conn.Target(), method)
		if err != nil {
			return nil, err
		}
		d.Keep()
		s, outcome := &clientStream{decision: &d}, adaptive.Failure
		defer func() {
			if s.opening == nil {
				d.Done(outcome)
			}
		}()
		finished := grpc.OnFinish(func(err error) { d.Done(in.clientOutcome(ctx, err)) })
		if s.ClientStream, err = start(ctx, kind, conn, method, append(slices.Clip(options), finished)...); err != nil {
			outcome = in.clientOutcome(ctx, err)
			return nil, err
		}
		s.opening = answerSoon(&d)
		runtime.AddCleanup(s, func(d *adaptive.Decision) { d.Done(adaptive.Ignored) }, &d)
		return s, nil
	}
}

// skipsOutgoing reports a health check, which is paced by its target.
func (in *interceptor) skipsOutgoing(target, method string) bool {
	return identify.IsGRPCProbe(method) && in.limiter.ExemptsProbe(method, target)
}

func (in *interceptor) admitOutgoing(ctx context.Context, target, method string) (adaptive.Decision, error) {
	r := adaptive.Request{Resource: identify.CutResource(method), Key: target[:min(len(target), adaptive.MaxKeyBytes)]}
	if in.describe != nil {
		r = in.describe(ctx, method)
	}
	nameRoute(&r, method)
	d, err := in.limiter.AdmitTo(ctx, target, r)
	if err != nil {
		return d, &refusal{reply.RefusalOf(d, err)}
	}
	return d, nil
}

// clientStream is held only by the caller, so that it can be collected while
// gRPC still holds the stream inside.
type clientStream struct {
	grpc.ClientStream
	decision *adaptive.Decision
	opening  *time.Timer
}

func (s *clientStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil {
		s.decision.Answered(adaptive.Success)
	}
	s.opening.Stop()
	// A caller that waits here has not abandoned the stream.
	runtime.KeepAlive(s)
	return err
}
