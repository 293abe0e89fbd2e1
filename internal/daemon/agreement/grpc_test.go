package agreement

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"path"
	"strings"
	"testing"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
	"github.com/adaptived/adaptived/internal/daemon/envoy"
	"github.com/adaptived/adaptived/internal/daemon/sidecar/sidecartest"
)

func connect(t *testing.T, serve func(net.Listener) error, options ...grpc.DialOption) *grpc.ClientConn {
	dial := serveInMemory(serve)
	conn, err := grpc.NewClient("passthrough:///shop", append(options, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// shop serves method as a unary call, and any other as a stream.
func shop(t *testing.T, method string, options ...grpc.ServerOption) func(net.Listener) error {
	reply := func(context.Context, any) (any, error) { return new(emptypb.Empty), nil }
	server := grpc.NewServer(append(options, grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		return stream.SendMsg(new(emptypb.Empty))
	}))...)
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "shop", Methods: []grpc.MethodDesc{{
		MethodName: path.Base(method),
		Handler: func(_ any, ctx context.Context, _ func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			return intercept(ctx, nil, &grpc.UnaryServerInfo{FullMethod: method}, reply)
		},
	}}}, nil)
	t.Cleanup(server.Stop)
	return server.Serve
}

func askServer(t *testing.T, serve func(net.Listener) error, r adaptive.Request) ruling {
	sent, trailer, header := metadata.MD{}, metadata.MD{}, http.Header{}
	for name, values := range headersOf(r) {
		sent.Set(name, values...)
	}
	err := connect(t, serve).Invoke(metadata.NewOutgoingContext(t.Context(), sent), r.Resource, new(emptypb.Empty), new(emptypb.Empty), grpc.Trailer(&trailer))
	if err != nil && status.Code(err) != codes.ResourceExhausted {
		t.Fatal(err)
	}
	for name, values := range trailer {
		header.Set(name, values[0])
	}
	return rulingOf(err == nil, header)
}

// withCost leaves the default description unless r has a cost, which no metadata gives.
func withCost(l *adaptive.Limiter, r adaptive.Request) adaptivegrpc.Option {
	if r.Cost == 0 {
		return nil
	}
	return adaptivegrpc.WithRequest(func(ctx context.Context, method string) adaptive.Request {
		described := adaptivegrpc.Describe(ctx, l, method)
		described.Cost = r.Cost
		return described
	})
}

func askUnaryServer(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	return askServer(t, shop(t, r.Resource, grpc.UnaryInterceptor(adaptivegrpc.UnaryServerInterceptor(daemon.Limiter, withCost(daemon.Limiter, r)))), r)
}

func askStreamServer(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	return askServer(t, shop(t, "", grpc.StreamInterceptor(adaptivegrpc.StreamServerInterceptor(daemon.Limiter, withCost(daemon.Limiter, r)))), r)
}

func describedAs(r adaptive.Request) adaptivegrpc.Option {
	return adaptivegrpc.WithRequest(func(context.Context, string) adaptive.Request { return r })
}

func askUnaryClient(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	conn := connect(t, shop(t, ""), grpc.WithUnaryInterceptor(adaptivegrpc.UnaryClientInterceptor(daemon.Limiter, describedAs(r))))
	return rulingOfStatus(t, conn.Invoke(t.Context(), r.Resource, new(emptypb.Empty), new(emptypb.Empty)))
}

func askStreamClient(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	conn := connect(t, shop(t, ""), grpc.WithStreamInterceptor(adaptivegrpc.StreamClientInterceptor(daemon.Limiter, describedAs(r))))
	stream, err := conn.NewStream(t.Context(), new(grpc.StreamDesc), r.Resource)
	if err == nil {
		err = stream.RecvMsg(new(emptypb.Empty))
	}
	return rulingOfStatus(t, err)
}

func rulingOfStatus(t *testing.T, err error) ruling {
	if err == nil {
		return ruling{decision: "allow"}
	}
	s := status.Convert(err)
	if s.Code() != codes.ResourceExhausted || !errors.Is(err, adaptive.ErrLimited) {
		t.Fatal(err)
	}
	_, rule, _ := strings.Cut(strings.TrimSuffix(s.Message(), `"`), `"`)
	got := ruling{decision: "refuse", rule: rule}
	for _, detail := range s.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			got.retryAfter = secondsUp(retry.GetRetryDelay().AsDuration())
		}
	}
	return got
}

func askEnvoy(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	server := envoy.NewServer(daemon.Limiter, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { _ = server.Shutdown(context.Background()) })
	entries := []*ratelimit.RateLimitDescriptor_Entry{{Key: "resource", Value: r.Resource}, {Key: "key", Value: r.Key}, {Key: "priority", Value: r.Priority.String()}}
	for _, label := range r.Labels {
		entries = append(entries, &ratelimit.RateLimitDescriptor_Entry{Key: label.Name, Value: label.Value})
	}
	response, err := rls.NewRateLimitServiceClient(connect(t, server.Serve)).ShouldRateLimit(t.Context(), &rls.RateLimitRequest{
		Domain: "shop", Descriptors: []*ratelimit.RateLimitDescriptor{{Entries: entries}}, HitsAddend: uint32(r.Cost),
	})
	if err != nil {
		t.Fatal(err)
	}
	header := http.Header{}
	for _, added := range response.GetResponseHeadersToAdd() {
		header.Add(added.GetKey(), added.GetValue())
	}
	return rulingOf(response.GetOverallCode() == rls.RateLimitResponse_OK, header)
}
