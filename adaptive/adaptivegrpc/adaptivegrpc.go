// Package adaptivegrpc puts an [adaptive.Limiter] around gRPC calls, in a server
// or in a client.
//
// The interceptors need no option. The full method is the resource. A rule
// refuses with RESOURCE_EXHAUSTED, and overload or an open circuit breaker with
// UNAVAILABLE. Health checks are exempt at a probe's pace, unless the policy
// names their method.
package adaptivegrpc

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// maxStreamSlotTime is the longest that a stream holds an adaptive slot. It is long enough
// for the breaker to hear of a stream that fails at once, and too short for idle
// streams to look like a queue in the service.
const maxStreamSlotTime = 10 * time.Millisecond

// Option changes one setting of an interceptor. A nil argument keeps the default.
type Option func(*interceptor)

// WithRequest sets how a call is described to the Limiter. In a server, start from
// [Describe] to change only some fields. A call whose description is invalid, such
// as by a key that is too long, is refused with INVALID_ARGUMENT.
func WithRequest(describe func(ctx context.Context, fullMethod string) adaptive.Request) Option {
	return func(in *interceptor) { in.describe = describe }
}

// WithWaiting has a client's calls wait until their context ends, where they would be
// refused: for the server's limits, and as in [adaptive.Limiter.Wait] for rules and a
// slot. A breaker that is open still refuses them. A server ignores this option.
func WithWaiting() Option {
	return func(in *interceptor) { in.waiting = true }
}

type interceptor struct {
	limiter  *adaptive.Limiter
	describe func(context.Context, string) adaptive.Request
	waiting  bool
}

func newInterceptor(l *adaptive.Limiter, options []Option) *interceptor {
	in := &interceptor{limiter: l}
	for _, option := range options {
		if option != nil {
			option(in)
		}
	}
	return in
}

// answerSoon frees a stream's adaptive slot after maxStreamSlotTime, if nothing else has.
func answerSoon(d *adaptive.Decision) *time.Timer {
	return time.AfterFunc(maxStreamSlotTime, func() { d.Answered(adaptive.Success) })
}
