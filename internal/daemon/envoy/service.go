package envoy

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/identify"
)

const (
	warnEvery = time.Minute
	// maxStatuses bounds the answer to a call with too many descriptors.
	maxStatuses = 16 * adaptive.MaxParts
)

type service struct {
	limiter *adaptive.Limiter
	logger  *slog.Logger
	calls   sync.Pool
	// warnings has an entry for each problem.
	warnings map[error]*rate.Sometimes
}

func newService(l *adaptive.Limiter, logger *slog.Logger) *service {
	s := &service{limiter: l, logger: logger, warnings: map[error]*rate.Sometimes{}}
	s.calls.New = func() any { return new(call) }
	for _, err := range []error{errUnreadable, errTooManyDescriptors, errTooManyEntries} {
		s.warnings[err] = &rate.Sometimes{Interval: warnEvery}
	}
	return s
}

// handle is a [grpc.MethodHandler].
func (s *service) handle(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC sets the order
	// Empty knows no field, so it keeps them all as they came.
	var raw emptypb.Empty
	if err := decode(&raw); err != nil {
		return nil, err
	}
	return s.decide(ctx, raw.ProtoReflect().GetUnknown()), nil
}

func (s *service) decide(ctx context.Context, wire []byte) *rls.RateLimitResponse {
	c := s.calls.Get().(*call)
	defer s.calls.Put(c)
	defer c.empty()
	if err := c.read(wire); err != nil {
		return s.refuseInvalid(c, err)
	}
	if c.describe(); c.isExemptProbe(s.limiter) {
		return s.respond(c, adaptive.Decision{}, nil, c.results())
	}
	d, err := s.limiter.AllowParts(leavingTimeToAnswer(ctx), c.whole, c.parts)
	return s.respond(c, d, err, c.results())
}

// refuseInvalid refuses a call that cannot be decided as asked, unless the mode refuses nothing.
func (s *service) refuseInvalid(c *call, why error) *rls.RateLimitResponse {
	s.warn(c, why)
	var err error
	if s.limiter.Mode() != adaptive.Observe {
		err = fmt.Errorf("%w: %w", adaptive.ErrInvalidRequest, why)
	}
	return s.respond(c, adaptive.Decision{}, err, make([]adaptive.Part, min(c.sent, maxStatuses)))
}

func (s *service) warn(c *call, problem error) {
	due := false
	if s.warnings[problem].Do(func() { due = true }); due { // Do holds a lock, and the log may block
		s.logger.Warn("a call from Envoy cannot be served as asked", "domain", identify.LabelValue(c.domain), "error", problem)
	}
}
