package adaptivegrpc_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
	"github.com/adaptived/adaptived/internal/testkit/hiddenlimit"
)

// shopOf answers both methods with handle.
func shopOf(handle func(context.Context) error) shop {
	return shop{get: handle, follow: func(stream grpc.ServerStream) error { return handle(stream.Context()) }}
}

var bothKinds = map[string]func(context.Context, *grpc.ClientConn) error{
	"unary": func(ctx context.Context, conn *grpc.ClientConn) error { return get(ctx, conn) },
	"stream": func(ctx context.Context, conn *grpc.ClientConn) error {
		if err := follow(ctx, conn); !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	},
}

func TestAServersHiddenLimitIsFound(t *testing.T) {
	const refusal, length = "over the limit", 10 * time.Second
	for code, spec := range map[codes.Code]hiddenlimit.Spec{
		codes.ResourceExhausted: {Kind: hiddenlimit.Bucket, Limit: 100, Burst: 10, Latency: 5 * time.Millisecond},
		codes.Unavailable:       {Kind: hiddenlimit.AtOnce, Limit: 4, Latency: 40 * time.Millisecond},
	} {
		for kind, call := range bothKinds {
			synctest.Test(t, func(t *testing.T) {
				api := hiddenlimit.New(spec, length, 1)
				conn := shopOf(func(context.Context) error {
					if time.Sleep(100 * time.Microsecond); !api.Call().Accepted {
						return status.Error(code, refusal)
					}
					return nil
				}).serve(t, nil, inClient(newLimiter(t), adaptivegrpc.WithWaiting())...)
				score := hiddenlimit.Drive(t.Context(), spec, length, func(ctx context.Context) (bool, error) {
					if err := call(ctx, conn); status.Convert(err).Message() != refusal {
						return true, err
					}
					return false, nil
				})
				if !score.MeetsTarget() {
					t.Errorf("%s calls, %v, %v: %+v", kind, spec, code, score)
				}
			})
		}
	}
}

func TestAServersPushbackAndRetryInfoAreHonoured(t *testing.T) {
	const wait = 7 * time.Second
	for hint, refuse := range map[string]func(context.Context) error{
		"pushback": func(ctx context.Context) error {
			_ = grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", "7000"))
			return status.Error(codes.ResourceExhausted, "later")
		},
		"RetryInfo": func(context.Context) error {
			s, _ := status.New(codes.ResourceExhausted, "later").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)})
			return s.Err()
		},
	} {
		for kind, call := range bothKinds {
			synctest.Test(t, func(t *testing.T) {
				what := hint + ", " + kind + ": "
				conn := shopOf(refuse).serve(t, nil, inClient(newLimiter(t))...)
				_ = call(t.Context(), conn)
				err := call(t.Context(), conn)
				equal(t, what+"it matches ErrLimited", errors.Is(err, adaptive.ErrLimited), true)
				equal(t, what+"the delay", status.Convert(err).Details()[0].(*errdetails.RetryInfo).RetryDelay.AsDuration(), wait)
				another := metadata.AppendToOutgoingContext(t.Context(), "authorization", "bob")
				equal(t, what+"another caller's answer", status.Convert(call(another, conn)).Message(), "later")

				conn, start := shopOf(refuse).serve(t, nil, inClient(newLimiter(t), adaptivegrpc.WithWaiting())...), time.Now()
				_ = call(t.Context(), conn)
				equal(t, what+"a waiter's answer", status.Convert(call(t.Context(), conn)).Message(), "later")
				equal(t, what+"its wait", time.Since(start), wait)
			})
		}
	}
}

func TestAMessageThatIsTooLargeSetsNoPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, start := shop{}.serve(t, nil, inClient(newLimiter(t), adaptivegrpc.WithWaiting())...), time.Now()
		for range 20 {
			wantCode(t, get(t.Context(), conn, grpc.MaxCallSendMsgSize(-1)), codes.ResourceExhausted)
		}
		equal(t, "the wait", time.Since(start), 0)
	})
}

func TestALostConnectionIsAFailureThoughTheServerWasWell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, listener := newLimiter(t), bufconn.Listen(1<<16)
		var socket net.Conn
		conn := shop{}.serveOn(t, listener, nil, append(inClient(l), grpc.WithContextDialer(func(ctx context.Context, _ string) (_ net.Conn, err error) {
			socket, err = listener.DialContext(ctx)
			return socket, err
		}))...)
		must(t, get(t.Context(), conn))
		must(t, errors.Join(listener.Close(), socket.Close()))
		wantCode(t, get(t.Context(), conn), codes.Unavailable)
		wantCalls(t, l, adaptive.Calls{Admitted: 2, Succeeded: 1, Failed: 1})
	})
}

func TestAGatewaysPlain429IsALimit(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	gateway := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusTooManyRequests)
	})}
	gateway.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = gateway.Serve(listener) }()
	defer gateway.Close()
	l := newLimiter(t)
	conn := shop{}.serveOn(t, bufconn.Listen(1), nil, append(inClient(l), grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
		return net.Dial("tcp", listener.Addr().String())
	}))...)
	wantCode(t, get(t.Context(), conn), codes.Unavailable)
	equal(t, "the calls", l.Status().Calls, oneIgnored)
}
