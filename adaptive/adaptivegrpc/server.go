package adaptivegrpc

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/grpccode"
	"github.com/adaptived/adaptived/internal/adapter/identify"
)

// UnaryServerInterceptor runs the handler for the calls that l admits. A refusal
// has the trailer grpc-retry-pushback-ms, which is negative if no retry can pass.
//
// A code that blames the caller is a success, and a call whose caller has stopped
// waiting is ignored. A panic is a failure, and goes on. A call through l under
// the handler's context shares the handler's slot.
func UnaryServerInterceptor(l *adaptive.Limiter, options ...Option) grpc.UnaryServerInterceptor {
	in := newInterceptor(l, options)
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if in.skipsIncoming(ctx, info.FullMethod) {
			return handler(ctx, request)
		}
		var d adaptive.Decision
		within, err := in.admitIncoming(ctx, info.FullMethod, &d)
		if err != nil {
			return nil, err
		}
		d.Keep()
		outcome := adaptive.Failure
		defer func() { d.Done(outcome) }()
		if d.Fallback() != nil {
			defer d.WatchCaller(ctx, true)()
		}
		response, err := handler(within, request)
		outcome = serverOutcome(ctx, err)
		setStatus(ctx, &d, err)
		return response, err
	}
}

// StreamServerInterceptor is [UnaryServerInterceptor] for streams, each an
// [adaptive.Stream] with an event for each message sent. Unless the method's streams
// are known to work, one gives its adaptive slot back when it first sends, ends, or
// is 10 ms old, and its outcome is taken then. It holds its slots in concurrency rules until it ends.
func StreamServerInterceptor(l *adaptive.Limiter, options ...Option) grpc.StreamServerInterceptor {
	in := newInterceptor(l, options)
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
		if in.skipsIncoming(stream.Context(), info.FullMethod) {
			return handler(service, stream)
		}
		s := &serverStream{ServerStream: stream}
		if s.ctx, err = in.admitIncoming(stream.Context(), info.FullMethod, &s.decision); err != nil {
			return err
		}
		s.decision.Keep()
		s.events = s.decision.Stream(maxStreamSlotTime)
		outcome := adaptive.Failure
		defer func() { s.events.Done(outcome) }()
		err = handler(service, s)
		outcome = serverOutcome(s.ctx, err)
		setStatus(s.ctx, &s.decision, err)
		return err
	}
}

// setStatus lets rules refund by the call's code. One whose caller has gone got no answer.
func setStatus(ctx context.Context, d *adaptive.Decision, err error) {
	if ctx.Err() == nil {
		d.SetStatus(grpccode.HTTPStatus(status.Code(err)))
	}
}

// skipsIncoming reports a health check. Shedding one would turn an overload into restarts.
func (in *interceptor) skipsIncoming(ctx context.Context, method string) bool {
	if !identify.IsGRPCProbe(method) {
		return false
	}
	call := identify.Call{Path: method}
	call.Address, call.Peer = peerOf(ctx)
	return identify.ExemptsProbe(in.limiter, call, func(name string) []string { return metadata.ValueFromIncomingContext(ctx, name) })
}

// admitIncoming returns the context for the handler. It is a function of its own
// so that its frame does not deepen the handler's stack.
func (in *interceptor) admitIncoming(ctx context.Context, method string, d *adaptive.Decision) (_ context.Context, err error) {
	var r adaptive.Request
	if in.describe != nil {
		r = in.describe(ctx, method)
	} else {
		var buffer [identify.UsualLabels]adaptive.Label
		r = describe(ctx, in.limiter, method, buffer[:0])
	}
	nameRoute(&r, method)
	if *d, err = in.limiter.Admit(ctx, r); err != nil {
		return nil, refuse(ctx, d, err)
	}
	return in.limiter.Within(ctx, r, *d), nil
}

// nameRoute takes a method for a route, unless WithRequest has chosen another name.
func nameRoute(r *adaptive.Request, method string) {
	if r.Route == "" && r.Resource == method {
		r.Route = method
	}
}

// Describe describes an incoming call as the server interceptors do by default,
// and is always valid. The Identify of l's policy reads the peer's address, and
// metadata in place of headers.
func Describe(ctx context.Context, l *adaptive.Limiter, fullMethod string) adaptive.Request {
	return describe(ctx, l, fullMethod, nil)
}

func describe(ctx context.Context, l *adaptive.Limiter, method string, buffer []adaptive.Label) adaptive.Request {
	how, call := l.Identify(), identify.Call{Path: "/", Method: http.MethodPost}
	call.Address, call.Peer = peerOf(ctx)
	headers := func(name string) []string { return metadata.ValueFromIncomingContext(ctx, name) }
	if readsHost(how) {
		if authority := headers(":authority"); len(authority) > 0 {
			call.Host = authority[0]
		}
	}
	r := identify.Request(how, call, headers, buffer)
	r.Resource = identify.CutResource(method) // not cleaned as a path is: gRPC looks it up as it is
	return r
}

// readsHost spares most calls a copy of the authority.
func readsHost(how *adaptive.Identify) bool {
	for _, header := range how.LabelHeaders {
		if header == "Host" {
			return true
		}
	}
	return how.KeyHeader == "Host"
}

// unknownPeer is neither an address nor a Unix socket, so it is not trusted.
const unknownPeer = "unknown"

// peerOf returns a TCP peer's address, or any other peer's name.
func peerOf(ctx context.Context) (address netip.Addr, name string) {
	p, ok := peer.FromContext(ctx)
	if !ok || p.Addr == nil {
		return address, unknownPeer
	}
	if tcp, ok := p.Addr.(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr(), unknownPeer
	}
	return address, p.Addr.String()
}

type serverStream struct {
	grpc.ServerStream
	ctx      context.Context
	decision adaptive.Decision
	events   *adaptive.Stream
}

func (s *serverStream) Context() context.Context { return s.ctx }

// SendMsg reports first, since a send can wait for the client.
func (s *serverStream) SendMsg(message any) error {
	if s.events.Event(); !s.events.Holds() {
		s.decision.Answered(serverOutcome(s.ctx, nil))
	}
	return s.ServerStream.SendMsg(message)
}

// RecvMsg ignores a stream whose client sent what could not be read.
func (s *serverStream) RecvMsg(message any) error {
	err := s.ServerStream.RecvMsg(message)
	if err != nil && err != io.EOF { //nolint:errorlint // gRPC returns io.EOF itself
		s.decision.Answered(adaptive.Ignored)
	}
	return err
}
