package adaptivegrpc_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
)

func TestOnlyTheServicesOwnFaultsAreFailures(t *testing.T) {
	onBothSides(t, func(t *testing.T, connect connect) {
		for code := codes.OK; code <= codes.Unauthenticated; code++ {
			want := oneSuccess
			switch code {
			case codes.Unknown, codes.DeadlineExceeded, codes.Internal, codes.Unavailable, codes.DataLoss:
				want = oneFailure
			case codes.Canceled, codes.ResourceExhausted:
				want = oneIgnored
			}
			err := status.Error(code, "as asked")
			s := shop{get: func(context.Context) error { return err }, follow: func(grpc.ServerStream) error { return err }}
			unary, streaming := newLimiter(t), newLimiter(t)
			wantCode(t, get(t.Context(), connect(s, unary)), code)
			wantCalls(t, unary, want)
			_ = follow(t.Context(), connect(s, streaming))
			wantCalls(t, streaming, want)
		}
	})
}

func TestACancellationIsNotAFailure(t *testing.T) {
	onBothSides(t, func(t *testing.T, connect connect) {
		l := newLimiter(t)
		conn := connect(shop{get: func(ctx context.Context) error {
			<-ctx.Done()
			return errors.New("the database's own word for it")
		}}, l)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		wantCode(t, get(ctx, conn), codes.Canceled)
		wantCalls(t, l, oneIgnored)
	})
}

func TestRefusalsHaveTheUsualCodes(t *testing.T) {
	onBothSides(t, func(t *testing.T, connect connect) {
		closed := connect(shop{}, newLimiter(t, withRule(adaptive.Rule{Limit: adaptive.Per(0, time.Second)})))
		wantCode(t, get(t.Context(), closed), codes.ResourceExhausted)
		wantCode(t, follow(t.Context(), closed), codes.ResourceExhausted)

		broken := connect(shop{get: func(context.Context) error { return errors.New("broken") }}, newLimiter(t))
		wantCode(t, get(t.Context(), broken), codes.Unknown)
		wantCode(t, get(t.Context(), broken), codes.Unavailable)

		narrow := connect(shop{}, newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMaxQPS(10)))
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			err = get(t.Context(), narrow)
		}
		wantCode(t, err, codes.Unavailable)

		invalid := connect(shop{}, newLimiter(t), nil, adaptivegrpc.WithRequest(func(context.Context, string) adaptive.Request {
			return adaptive.Request{Key: strings.Repeat("k", adaptive.MaxKeyBytes+1)}
		}))
		wantCode(t, get(t.Context(), invalid), codes.InvalidArgument)
	})
}

func TestHealthChecksAreExemptUnlessNamed(t *testing.T) {
	onBothSides(t, func(t *testing.T, connect connect) {
		for pattern, want := range map[string]codes.Code{"*": codes.OK, healthpb.Health_Check_FullMethodName: codes.ResourceExhausted} {
			l := newLimiter(t, withRule(adaptive.Rule{Match: adaptive.Match{Resource: []string{pattern}}, Limit: adaptive.Per(0, time.Second)}))
			client := healthpb.NewHealthClient(connect(shop{}, l))
			_, err := client.Check(t.Context(), new(healthpb.HealthCheckRequest))
			wantCode(t, err, want)
			watch, err := client.Watch(t.Context(), new(healthpb.HealthCheckRequest))
			must(t, err)
			_, err = watch.Recv()
			must(t, err)
		}
	})
}

func TestAPanicIsAFailureAndGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, ctx := shop{}.serve(t, nil), t.Context()
		for _, call := range []func(*adaptive.Limiter){
			func(l *adaptive.Limiter) {
				_, _ = adaptivegrpc.UnaryServerInterceptor(l)(ctx, nil, new(grpc.UnaryServerInfo), func(context.Context, any) (any, error) { panic("boom") })
			},
			func(l *adaptive.Limiter) {
				_ = adaptivegrpc.StreamServerInterceptor(l)(nil, streamIn{ctx: ctx}, new(grpc.StreamServerInfo), func(any, grpc.ServerStream) error { panic("boom") })
			},
			func(l *adaptive.Limiter) {
				_ = adaptivegrpc.UnaryClientInterceptor(l)(ctx, "", nil, nil, conn,
					func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { panic("boom") })
			},
			func(l *adaptive.Limiter) {
				_, _ = adaptivegrpc.StreamClientInterceptor(l)(ctx, nil, conn, "",
					func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, ...grpc.CallOption) (grpc.ClientStream, error) {
						panic("boom")
					})
			},
		} {
			l := newLimiter(t)
			func() {
				defer func() { equal(t, "the panic", recover(), any("boom")) }()
				call(l)
			}()
			wantCalls(t, l, oneFailure)
		}
	})
}

// streamIn is a stream that has only a context.
type streamIn struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamIn) Context() context.Context { return s.ctx }

func TestAStreamHoldsOnlyItsSlotsInRules(t *testing.T) {
	talks := func(stream grpc.ServerStream) error {
		return errors.Join(stream.SendMsg(new(emptypb.Empty)), idle(stream))
	}
	onBothSides(t, func(t *testing.T, connect connect) {
		for _, c := range []struct {
			handler func(grpc.ServerStream) error
			opening time.Duration
		}{{talks, 0}, {idle, 10 * time.Millisecond}} {
			l := newLimiter(t, oneAtOnce())
			conn := connect(shop{follow: c.handler}, l)
			ctx, cancel := context.WithCancel(t.Context())
			stream, err := open(ctx, conn)
			must(t, err)
			go func() {
				for stream.RecvMsg(new(emptypb.Empty)) == nil {
					continue
				}
			}()
			time.Sleep(c.opening)
			wantCalls(t, l, oneSuccess)

			time.Sleep(5 * time.Minute)
			wantCode(t, get(t.Context(), conn), codes.ResourceExhausted)
			cancel()
			synctest.Wait()
			must(t, get(t.Context(), conn))
		}
	})
}

func TestACrowdOfIdleStreamsIsNoOverload(t *testing.T) {
	onBothSides(t, func(t *testing.T, connect connect) {
		l := newLimiter(t)
		conn := connect(shop{follow: idle, get: func(context.Context) error { time.Sleep(time.Millisecond); return nil }}, l)
		steadily := func() {
			for range 150 {
				must(t, get(t.Context(), conn))
				time.Sleep(20 * time.Millisecond)
			}
		}
		steadily()
		ctx, cancel := context.WithCancel(t.Context())
		var streams sync.WaitGroup
		for range 3 {
			for range 200 {
				streams.Go(func() { wantCode(t, follow(ctx, conn), codes.Canceled) })
			}
			time.Sleep(15 * time.Second)
		}
		steadily()
		cancel()
		streams.Wait()
		wantCalls(t, l, adaptive.Calls{Admitted: 900, Succeeded: 900})
	})
}
