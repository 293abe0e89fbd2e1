// Command grpc measures the interceptors and the Envoy service over loopback, each
// beside the same server without them, and prints a Markdown table.
//
// Clients and servers are in this one process.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
	"github.com/adaptived/adaptived/bench/internal/paired"
	"github.com/adaptived/adaptived/internal/daemon/envoy"
)

func main() { paired.Main(100, comparisons()) }

func comparisons() []paired.Comparison {
	empty := constant{answer: &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}}
	nothing := []*rls.RateLimitRequest{{}}
	bare := func() paired.Caller { return ask(connect(serve(empty)), nothing) }
	return []paired.Comparison{
		{Name: "nothing (the noise)", Beside: "an empty handler", Start: func() [2]paired.Caller { return [2]paired.Caller{bare(), bare()} }},
		{Name: "server interceptor", Beside: "an empty handler", Start: func() [2]paired.Caller {
			address := serve(empty, grpc.UnaryInterceptor(adaptivegrpc.UnaryServerInterceptor(paired.Limiter())))
			return [2]paired.Caller{ask(connect(address), nothing), bare()}
		}},
		{Name: "client interceptor", Beside: "an empty handler", Start: func() [2]paired.Caller {
			client := connect(serve(empty), grpc.WithUnaryInterceptor(adaptivegrpc.UnaryClientInterceptor(paired.Limiter())))
			return [2]paired.Caller{ask(client, nothing), bare()}
		}},
		{Name: "Envoy service", Beside: "a constant OK", Start: func() [2]paired.Caller {
			return [2]paired.Caller{ask(connect(serveEnvoy()), users()), ask(connect(serve(empty)), users())}
		}},
		{Name: "Envoy service", Beside: "a constant copy of its answer, with its stream workers", Start: func() [2]paired.Caller {
			ours := connect(serveEnvoy())
			answer := paired.Must(ours.ShouldRateLimit(context.Background(), users()[0]))
			return [2]paired.Caller{ask(ours, users()), ask(connect(serve(constant{answer: answer}, envoy.Workers())), users())}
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

func serve(service constant, options ...grpc.ServerOption) (address string) {
	server := grpc.NewServer(options...)
	rls.RegisterRateLimitServiceServer(server, service)
	return paired.Listen(server.Serve)
}

func serveEnvoy() (address string) {
	policy := adaptive.Policy{Rules: []adaptive.Rule{{
		Name:  "per-user",
		Match: adaptive.Match{Labels: map[string][]string{"user": {"*"}}},
		Per:   []string{"labels.user"},
		Limit: adaptive.Per(1e6, time.Minute),
	}}}
	server := envoy.NewServer(paired.Limiter(adaptive.WithPolicy(policy), adaptive.WithSignals(paired.NoService{})), slog.Default())
	return paired.Listen(server.Serve)
}

func connect(address string, options ...grpc.DialOption) rls.RateLimitServiceClient {
	conn := paired.Must(grpc.NewClient(address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...))
	return rls.NewRateLimitServiceClient(conn)
}
