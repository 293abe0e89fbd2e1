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
	"github.com/adaptived/adaptived/bench/internal/turns"
	"github.com/adaptived/adaptived/internal/daemon/envoy"
	"github.com/adaptived/adaptived/signals"
)

type comparison struct {
	name, beside string
	// start returns our side, and then the other.
	start func(*rig) [2]turns.Caller
}

func comparisons() []comparison {
	empty := constant{answer: &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}}
	nothing := []*rls.RateLimitRequest{{}}
	bare := func(r *rig) turns.Caller { return ask(r.connect(r.serve(empty)), nothing) }
	return []comparison{
		{"nothing (the noise)", "an empty handler", func(r *rig) [2]turns.Caller { return [2]turns.Caller{bare(r), bare(r)} }},
		{"server interceptor", "an empty handler", func(r *rig) [2]turns.Caller {
			address := r.serve(empty, grpc.UnaryInterceptor(adaptivegrpc.UnaryServerInterceptor(r.limiter())))
			return [2]turns.Caller{ask(r.connect(address), nothing), bare(r)}
		}},
		{"client interceptor", "an empty handler", func(r *rig) [2]turns.Caller {
			client := r.connect(r.serve(empty), grpc.WithUnaryInterceptor(adaptivegrpc.UnaryClientInterceptor(r.limiter())))
			return [2]turns.Caller{ask(client, nothing), bare(r)}
		}},
		{"Envoy service", "a constant OK", func(r *rig) [2]turns.Caller {
			return [2]turns.Caller{ask(r.connect(r.serveEnvoy()), users()), ask(r.connect(r.serve(empty)), users())}
		}},
		{"Envoy service", "a constant copy of its answer, with its stream workers", func(r *rig) [2]turns.Caller {
			ours := r.connect(r.serveEnvoy())
			answer, err := ours.ShouldRateLimit(context.Background(), users()[0])
			r.note(err)
			return [2]turns.Caller{ask(ours, users()), ask(r.connect(r.serve(constant{answer: answer}, envoy.Workers())), users())}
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

func ask(client rls.RateLimitServiceClient, requests []*rls.RateLimitRequest) turns.Caller {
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

// rig holds what one comparison starts. Nothing from it may be used if err is set.
type rig struct {
	err   error
	stops []func()
}

func (r *rig) note(err error) (ok bool) {
	r.err = errors.Join(r.err, err)
	return err == nil
}

func (r *rig) close() {
	for _, stop := range slices.Backward(r.stops) {
		stop()
	}
}

func (r *rig) limiter(options ...adaptive.Option) *adaptive.Limiter {
	l, err := adaptive.New(options...)
	if r.note(err) {
		r.stops = append(r.stops, l.Close)
	}
	return l
}

func (r *rig) listen(serve func(net.Listener) error, stop func()) (address string) {
	r.stops = append(r.stops, stop)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if !r.note(err) {
		return ""
	}
	go func() { _ = serve(listener) }() // a fault fails the calls
	return listener.Addr().String()
}

func (r *rig) serve(service constant, options ...grpc.ServerOption) (address string) {
	server := grpc.NewServer(options...)
	rls.RegisterRateLimitServiceServer(server, service)
	return r.listen(server.Serve, server.Stop)
}

// noService is what the daemon watches here: it leaves its own load out.
type noService struct{}

func (noService) Read() signals.Reading { return signals.Reading{} }

func (r *rig) serveEnvoy() (address string) {
	policy := adaptive.Policy{Rules: []adaptive.Rule{{
		Name:  "per-user",
		Match: adaptive.Match{Labels: map[string][]string{"user": {"*"}}},
		Per:   []string{"labels.user"},
		Limit: adaptive.Per(1e6, time.Minute),
	}}}
	server := envoy.NewServer(r.limiter(adaptive.WithPolicy(policy), adaptive.WithSignals(noService{})), slog.Default())
	return r.listen(server.Serve, func() { _ = server.Shutdown(context.Background()) })
}

func (r *rig) connect(address string, options ...grpc.DialOption) rls.RateLimitServiceClient {
	conn, err := grpc.NewClient(address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if r.note(err) {
		r.stops = append(r.stops, func() { _ = conn.Close() })
	}
	return rls.NewRateLimitServiceClient(conn)
}
