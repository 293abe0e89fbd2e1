// Package adaptivegrpc puts an [adaptive.Limiter] around gRPC calls, in a server
// or in a client.
//
// The interceptors need no option. The full method is the resource. A rule
// refuses with RESOURCE_EXHAUSTED, and overload or an open circuit breaker with
// UNAVAILABLE. Health checks are exempt unless the policy names their method.
package adaptivegrpc

import (
	"context"
	"time"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/adaptived/adaptived/adaptive"
)

// streamOpening is the longest that a stream holds an adaptive place. It lets the
// breaker hear of a stream that fails at once, and is too short for streams that
// have nothing to say to pass for a queue.
const streamOpening = 10 * time.Millisecond

// Option changes one setting of an interceptor. A nil argument keeps the default.
type Option func(*guard)

// WithRequest sets how a call is described to the Limiter. In a server, start from
// [Describe] to change only some fields. A call whose description is invalid, such
// as by a key that is too long, is refused with INVALID_ARGUMENT.
func WithRequest(describe func(ctx context.Context, fullMethod string) adaptive.Request) Option {
	return func(g *guard) { g.describe = describe }
}

type guard struct {
	limiter  *adaptive.Limiter
	describe func(context.Context, string) adaptive.Request
}

func newGuard(l *adaptive.Limiter, options []Option) *guard {
	g := &guard{limiter: l}
	for _, option := range options {
		if option != nil {
			option(g)
		}
	}
	return g
}

// skips keeps probes from being shed, which would turn an overload into restarts.
func (g *guard) skips(method string) bool {
	switch method {
	case healthpb.Health_Check_FullMethodName, healthpb.Health_Watch_FullMethodName, healthpb.Health_List_FullMethodName:
		return !g.limiter.Names(method)
	}
	return false
}

// answerSoon frees a stream's adaptive place after streamOpening, if nothing else has.
func answerSoon(d *adaptive.Decision) *time.Timer {
	return time.AfterFunc(streamOpening, func() { d.Answered(adaptive.Success) })
}
