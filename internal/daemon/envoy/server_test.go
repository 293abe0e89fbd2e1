package envoy_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/test/bufconn"

	"github.com/adaptived/adaptived/internal/daemon/envoy"
)

const serviceName = "envoy.service.ratelimit.v3.RateLimitService"

func TestReflectionDescribesTheService(t *testing.T) {
	stream, err := reflectionpb.NewServerReflectionClient(newSite(t, "rules: []").conn).ServerReflectionInfo(t.Context())
	must(t, err)
	must(t, stream.Send(&reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: serviceName},
	}))
	response, err := stream.Recv()
	must(t, err)
	if len(response.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
		t.Errorf("the answer is %v", response)
	}
}

// waitingSite has a call that waits for a second, and gives its error.
func waitingSite(t *testing.T) (*site, <-chan error) {
	s := newSite(t, "rules: [{name: r, limit: 1/s, burst: 1, on_limit: wait, max_wait: 1m}]")
	s.ask(user("a"))
	answered := make(chan error, 1)
	go func() {
		response, err := rls.NewRateLimitServiceClient(s.conn).ShouldRateLimit(t.Context(), request(user("a")))
		if err == nil && response.OverallCode != ok {
			err = errors.New(summary(response))
		}
		answered <- err
	}()
	synctest.Wait()
	return s, answered
}

func TestShutdownTellsWatchersAndWaitsOnlyForCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, answered := waitingSite(t)
		watch, err := healthpb.NewHealthClient(s.conn).Watch(t.Context(), &healthpb.HealthCheckRequest{Service: serviceName})
		must(t, err)
		hears := func(want healthpb.HealthCheckResponse_ServingStatus) {
			response, err := watch.Recv()
			must(t, err)
			equal(t, "the health", response.Status, want)
		}
		hears(healthpb.HealthCheckResponse_SERVING)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		must(t, s.Shutdown(ctx))
		hears(healthpb.HealthCheckResponse_NOT_SERVING)
		must(t, <-answered)
	})
}

func TestShutdownCancelsCallsWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, answered := waitingSite(t)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		start := time.Now()
		equal(t, "the error", s.Shutdown(ctx), context.DeadlineExceeded)
		equal(t, "the wait", time.Since(start), 100*time.Millisecond)
		equal(t, "the call failed", <-answered != nil, true)
	})
}

func TestServeReportsOnlyAFaultOfTheListener(t *testing.T) {
	s := envoy.NewServer(newSite(t, "rules: []").limiter, slog.New(slog.DiscardHandler))
	closed := bufconn.Listen(1)
	must(t, closed.Close())
	equal(t, "Serve on a closed listener failed", s.Serve(closed) != nil, true)
	must(t, s.Shutdown(t.Context()))
	must(t, s.Serve(bufconn.Listen(1)))
}
