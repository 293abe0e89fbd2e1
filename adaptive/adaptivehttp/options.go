package adaptivehttp

import (
	"net/http"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// Option changes one setting of a [Handler] or a [Transport]. A nil argument
// keeps the default.
type Option func(*settings)

type settings struct {
	describe     func(*http.Request) adaptive.Request
	writeRefusal func(http.ResponseWriter, *http.Request, Refusal)
	fallback     http.Handler
	outage       func() time.Duration
	waiting      bool
}

func settingsOf(options []Option) (s settings) {
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	return s
}

// WithRequest sets how a request is described to the Limiter. Start from
// [Describe], or for a Transport from [DescribeOutgoing], to change only some
// fields. A request whose description is invalid, such as by a key that is too
// long, is refused: by a Handler with 400.
func WithRequest(describe func(*http.Request) adaptive.Request) Option {
	return func(s *settings) { s.describe = describe }
}

// WithFallback sets a cheaper handler for the requests that are degraded and
// whose resource has no fallback in the policy. When [adaptive.Limiter.Fallbacks]
// is full they are refused.
func WithFallback(fallback http.Handler) Option {
	return func(s *settings) { s.fallback = fallback }
}

// WithRefusal sets how a Handler writes a refusal, in place of the policy's body. The headers are
// already set; write sends the status and the body.
func WithRefusal(write func(http.ResponseWriter, *http.Request, Refusal)) Option {
	return func(s *settings) { s.writeRefusal = write }
}

// WithOutage tells a Handler of a failure that all its resources share, such as
// a dead backend. While retryAfter returns more than 0, requests are refused
// as by an open breaker, and charged nothing. Exempt requests, and those in
// observe mode, still pass.
func WithOutage(retryAfter func() time.Duration) Option {
	return func(s *settings) { s.outage = retryAfter }
}

// WithWaiting has a Transport's calls wait until their context ends, where they would
// be refused: for the server's limits, and as in [adaptive.Limiter.Wait] for rules and
// a slot. A breaker that is open still refuses them. A Handler ignores this option.
func WithWaiting() Option {
	return func(s *settings) { s.waiting = true }
}
