package adaptivegrpc_test

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/signals"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// noSignals keeps the test machine's load out of the results.
type noSignals struct{}

func (noSignals) Read() signals.Reading { return signals.Reading{} }

const openFor = time.Hour

// newLimiter's breakers open at the first failure, and stay open.
func newLimiter(t *testing.T, options ...adaptive.Option) *adaptive.Limiter {
	t.Helper()
	l, err := adaptive.New(append([]adaptive.Option{
		adaptive.WithSignals(noSignals{}),
		adaptive.WithLogger(slog.New(slog.DiscardHandler)),
		adaptive.WithBreaker(breaker.Settings{MinRequests: 1, OpenFor: openFor}),
	}, options...)...)
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

func withRule(r adaptive.Rule) adaptive.Option {
	r.Name = "r"
	return adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{r}})
}

func oneAtOnce() adaptive.Option {
	return withRule(adaptive.Rule{Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1)})
}

const unaryMethod, streamMethod = "/shop.Shop/Get", "/shop.Shop/Follow"

// shop is the service under test. A nil handler answers at once.
type shop struct {
	get    func(context.Context) error
	follow func(grpc.ServerStream) error
}

func (s shop) register(server *grpc.Server) {
	healthpb.RegisterHealthServer(server, health.NewServer())
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "shop.Shop",
		Methods: []grpc.MethodDesc{{MethodName: "Get", Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			request := new(emptypb.Empty)
			if err := decode(request); err != nil {
				return nil, err
			}
			if intercept == nil {
				return s.handleGet(ctx, request)
			}
			return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: unaryMethod}, s.handleGet)
		}}},
		Streams: []grpc.StreamDesc{{StreamName: "Follow", ServerStreams: true, ClientStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
			if s.follow == nil {
				return nil
			}
			return s.follow(stream)
		}}},
	}, nil)
}

func (s shop) handleGet(ctx context.Context, request any) (any, error) {
	if s.get == nil {
		return request, nil
	}
	return request, s.get(ctx)
}

// serve joins a server and a client in memory, so that time can be fake.
func (s shop) serve(t *testing.T, serverOptions []grpc.ServerOption, clientOptions ...grpc.DialOption) *grpc.ClientConn {
	listener := bufconn.Listen(1 << 16)
	return s.serveOn(t, listener, serverOptions, append(clientOptions, dialing(listener))...)
}

func dialing(listener *bufconn.Listener) grpc.DialOption {
	return grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })
}

func (s shop) serveOn(t *testing.T, listener net.Listener, serverOptions []grpc.ServerOption, clientOptions ...grpc.DialOption) *grpc.ClientConn {
	server := grpc.NewServer(append(serverOptions, grpc.WaitForHandlers(true))...)
	s.register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), append(clientOptions, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func inServer(l *adaptive.Limiter, options ...adaptivegrpc.Option) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.UnaryInterceptor(adaptivegrpc.UnaryServerInterceptor(l, options...)),
		grpc.StreamInterceptor(adaptivegrpc.StreamServerInterceptor(l, options...)),
	}
}

func inClient(l *adaptive.Limiter, options ...adaptivegrpc.Option) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithUnaryInterceptor(adaptivegrpc.UnaryClientInterceptor(l, options...)),
		grpc.WithStreamInterceptor(adaptivegrpc.StreamClientInterceptor(l, options...)),
	}
}

type connect func(shop, *adaptive.Limiter, ...adaptivegrpc.Option) *grpc.ClientConn

// onBothSides runs a test on fake time, with the interceptors in the server and then in the client.
func onBothSides(t *testing.T, test func(*testing.T, connect)) {
	for _, side := range []string{"server", "client"} {
		t.Run(side, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, func(s shop, l *adaptive.Limiter, options ...adaptivegrpc.Option) *grpc.ClientConn {
					if side == "server" {
						return s.serve(t, inServer(l, options...))
					}
					return s.serve(t, nil, inClient(l, options...)...)
				})
			})
		})
	}
}

func get(ctx context.Context, conn *grpc.ClientConn, options ...grpc.CallOption) error {
	return conn.Invoke(ctx, unaryMethod, new(emptypb.Empty), new(emptypb.Empty), options...)
}

func open(ctx context.Context, conn *grpc.ClientConn) (grpc.ClientStream, error) {
	return conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, streamMethod)
}

// follow returns a stream's first news: nil for a message, or io.EOF, or its error.
func follow(ctx context.Context, conn *grpc.ClientConn) error {
	stream, err := open(ctx, conn)
	if err != nil {
		return err
	}
	return stream.RecvMsg(new(emptypb.Empty))
}

// outlastsDeadline does not return ctx's error: gRPC also cancels ctx at the
// deadline, and either timer may fire first.
func outlastsDeadline(ctx context.Context) error {
	<-ctx.Done()
	return context.DeadlineExceeded
}

func idle(stream grpc.ServerStream) error {
	<-stream.Context().Done()
	return stream.Context().Err()
}

var (
	oneSuccess = adaptive.Calls{Admitted: 1, Succeeded: 1}
	oneFailure = adaptive.Calls{Admitted: 1, Failed: 1}
	oneIgnored = adaptive.Calls{Admitted: 1, Ignored: 1}
)

func wantCalls(t *testing.T, l *adaptive.Limiter, want adaptive.Calls) {
	t.Helper()
	synctest.Wait()
	if s := l.Status(); s.Calls != want || s.InFlight != 0 {
		t.Errorf("calls are %+v with %d in flight, want %+v with none", s.Calls, s.InFlight, want)
	}
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("the error is %v, want %v", err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}
