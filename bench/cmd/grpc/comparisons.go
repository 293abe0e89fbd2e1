package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
	"github.com/adaptived/adaptived/bench/internal/paired"
	"github.com/adaptived/adaptived/internal/daemon/envoy"
	"github.com/adaptived/adaptived/signals"
)

type comparison struct {
	name, beside string
	// start returns our side, and then the other.
	start func(*testbed) [2]paired.Caller
}

func comparisons() []comparison {
	empty := constant{answer: &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}}
	nothing := []*rls.RateLimitRequest{{}}
	bare := func(bed *testbed) paired.Caller { return ask(bed.connect(bed.serve(empty)), nothing) }
	return []comparison{
		{"nothing (the noise)", "an empty handler", func(bed *testbed) [2]paired.Caller { return [2]paired.Caller{bare(bed), bare(bed)} }},
		{"server interceptor", "an empty handler", func(bed *testbed) [2]paired.Caller {
			address := bed.serve(empty, grpc.UnaryInterceptor(adaptivegrpc.UnaryServerInterceptor(bed.limiter())))
			return [2]paired.Caller{ask(bed.connect(address), nothing), bare(bed)}
		}},
		{"client interceptor", "an empty handler", func(bed *testbed) [2]paired.Caller {
			client := bed.connect(bed.serve(empty), grpc.WithUnaryInterceptor(adaptivegrpc.UnaryClientInterceptor(bed.limiter())))
			return [2]paired.Caller{ask(client, nothing), bare(bed)}
		}},
		{"Envoy service", "a constant OK", func(bed *testbed) [2]paired.Caller {
			return [2]paired.Caller{ask(bed.connect(bed.serveEnvoy()), users()), ask(bed.connect(bed.serve(empty)), users())}
		}},
		{"Envoy service", "a constant copy of its answer, with its stream workers", func(bed *testbed) [2]paired.Caller {
			ours := bed.connect(bed.serveEnvoy())
			answer, err := ours.ShouldRateLimit(context.Background(), users()[0])
			bed.note(err)
			return [2]paired.Caller{ask(ours, users()), ask(bed.connect(bed.serve(constant{answer: answer}, envoy.Workers())), users())}
		}},
	}
}

func users() (requests []*rls.RateLimitRequest) {
	for i := range 1000 {
		requests = append(requests, &rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{{
			Entries: []*common.RateLimitDescriptor_Entry{{Key: "user", Value: fmt.Sprint("user-", i)}},
		}}})
	}
	return requests
}

func ask(client rls.RateLimitServiceClient, requests []*rls.RateLimitRequest) paired.Caller {
	return func(ctx context.Context) error {
		response, err := client.ShouldRateLimit(ctx, requests[rand.IntN(len(requests))])
		if err == nil && response.GetOverallCode() != rls.RateLimitResponse_OK {
			err = fmt.Errorf("a call was refused: %v", response)
		}
		return err
	}
}

type constant struct{ answer *rls.RateLimitResponse }

func (c constant) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return c.answer, nil
}

// testbed holds what one comparison starts. Nothing from it may be used if err is set.
type testbed struct {
	err   error
	stops []func()
}

func (bed *testbed) note(err error) (ok bool) {
	bed.err = errors.Join(bed.err, err)
	return err == nil
}

func (bed *testbed) close() {
	for _, stop := range slices.Backward(bed.stops) {
		stop()
	}
}

func (bed *testbed) limiter(options ...adaptive.Option) *adaptive.Limiter {
	l, err := adaptive.New(options...)
	if bed.note(err) {
		bed.stops = append(bed.stops, l.Close)
	}
	return l
}

func (bed *testbed) listen(serve func(net.Listener) error, stop func()) (address string) {
	bed.stops = append(bed.stops, stop)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if !bed.note(err) {
		return ""
	}
	go func() { _ = serve(listener) }() // a fault fails the calls
	return listener.Addr().String()
}

func (bed *testbed) serve(service constant, options ...grpc.ServerOption) (address string) {
	server := grpc.NewServer(options...)
	rls.RegisterRateLimitServiceServer(server, service)
	return bed.listen(server.Serve, server.Stop)
}

// noService is a source with no signals, so that the benchmark's own CPU use sheds no call.
type noService struct{}

func (noService) Read() signals.Reading { return signals.Reading{} }

func (bed *testbed) serveEnvoy() (address string) {
	policy := adaptive.Policy{Rules: []adaptive.Rule{{
		Name:  "per-user",
		Match: adaptive.Match{Labels: map[string][]string{"user": {"*"}}},
		Per:   []string{"labels.user"},
		Limit: adaptive.Per(1e6, time.Minute),
	}}}
	server := envoy.NewServer(bed.limiter(adaptive.WithPolicy(policy), adaptive.WithSignals(noService{})), slog.Default())
	return bed.listen(server.Serve, func() { _ = server.Shutdown(context.Background()) })
}

func (bed *testbed) connect(address string, options ...grpc.DialOption) rls.RateLimitServiceClient {
	conn, err := grpc.NewClient(address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if bed.note(err) {
		bed.stops = append(bed.stops, func() { _ = conn.Close() })
	}
	return rls.NewRateLimitServiceClient(conn)
}
