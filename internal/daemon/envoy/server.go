// Package envoy serves Envoy's rate limit service, with gRPC health and reflection.
//
// Envoy lets a request through when the service answers with an error, so the
// service does not: a value that a client may have chosen is made to fit, and a
// call that cannot be decided as asked is refused with the reason.
package envoy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/ratelimit/waitqueue"
)

// MaxConnections is the bound to give connlimit for the listener.
const MaxConnections = 4096

const (
	// maxMessageBytes holds Envoy's default 60 KiB of request headers four times
	// in each descriptor. A larger message gets gRPC's own error.
	maxMessageBytes = adaptive.MaxParts * 256 << 10
	// maxStreams bounds the calls on one connection. It allows for every
	// call that may wait for a rule.
	maxStreams = 2 * waitqueue.MaxWaiters
	// A call's own headers hold nothing of the end client's.
	maxHeaderBytes   = 64 << 10
	handshakeTimeout = 10 * time.Second
)

// Server is a gRPC server for one Limiter.
type Server struct {
	grpc   *grpc.Server
	health *health.Server
}

// NewServer returns a Server that decides by l. It has goroutines until [Server.Shutdown].
func NewServer(l *adaptive.Limiter, logger *slog.Logger) *Server {
	s := &Server{
		grpc: grpc.NewServer(grpc.MaxRecvMsgSize(maxMessageBytes), grpc.MaxConcurrentStreams(maxStreams),
			grpc.MaxHeaderListSize(maxHeaderBytes), grpc.ConnectionTimeout(handshakeTimeout), Workers()),
		health: health.NewServer(),
	}
	description := rls.RateLimitService_ServiceDesc
	description.Methods = []grpc.MethodDesc{{MethodName: "ShouldRateLimit", Handler: newService(l, logger).handle}}
	s.grpc.RegisterService(&description, nil)
	s.health.SetServingStatus(description.ServiceName, healthpb.HealthCheckResponse_SERVING)
	healthpb.RegisterHealthServer(s.grpc, finiteHealth{s.health})
	reflection.Register(s.grpc)
	return s
}

// Workers keeps goroutines for the calls, since growing a new one's stack costs
// more than a decision. A call that finds them all busy gets a new one.
func Workers() grpc.ServerOption { return grpc.NumStreamWorkers(uint32(16 * runtime.GOMAXPROCS(0))) }

// Serve answers calls on listener, and closes it. It returns nil after a Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.grpc.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Drain makes the health service report NOT_SERVING. Calls are still served.
func (s *Server) Drain() { s.health.Shutdown() }

// Shutdown reports NOT_SERVING, takes no more calls and waits for those under
// way. If ctx ends first it cancels them, and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.Drain()
	spare := context.AfterFunc(ctx, s.grpc.Stop)
	if s.grpc.GracefulStop(); spare() {
		return nil
	}
	return ctx.Err()
}

// finiteHealth ends a watch once it has heard of the shutdown, which would
// otherwise wait for it.
type finiteHealth struct{ *health.Server }

func (h finiteHealth) Watch(r *healthpb.HealthCheckRequest, watch healthpb.Health_WatchServer) error {
	w := &finiteWatch{Health_WatchServer: watch}
	w.ctx, w.end = context.WithCancel(watch.Context())
	defer w.end()
	_ = h.Server.Watch(r, w) // says only that the watch has ended
	return status.Error(codes.Unavailable, "the server is shutting down")
}

type finiteWatch struct {
	healthpb.Health_WatchServer
	ctx context.Context
	end context.CancelFunc
}

func (w *finiteWatch) Context() context.Context { return w.ctx }

func (w *finiteWatch) Send(r *healthpb.HealthCheckResponse) error {
	if r.GetStatus() == healthpb.HealthCheckResponse_NOT_SERVING {
		defer w.end()
	}
	return w.Health_WatchServer.Send(r)
}
