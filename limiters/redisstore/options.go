package redisstore

import (
	"crypto/tls"
	_ "embed"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// The defaults of the options.
const (
	DefaultTimeout = 50 * time.Millisecond
	DefaultPrefix  = "adaptived:"
	defaultMaxKeys = 1_000_000
)

//go:embed quotas.lua
var quotasSource string

// Option changes a setting of [Open].
type Option func(*settings)

type settings struct {
	timeout time.Duration
	prefix  string
	// named says that the prefix was given, and so names the service.
	named      bool
	policyPath string
	maxKeys    int
	logger     *slog.Logger
	tls        *tls.Config

	source string
	origin origin
	// elapsed is a monotonic clock.
	elapsed     func() time.Duration
	refusalLife time.Duration
}

// WithTimeout sets the longest that a decision waits for Redis, from 1 ms to
// 1 minute. Allow for two round trips.
func WithTimeout(d time.Duration) Option { return func(s *settings) { s.timeout = d } }

// WithPrefix sets the start of every key's name, and with that names the service: processes
// with the same prefix share quotas and count each other as nodes. Without this option,
// services are told apart by their policies.
func WithPrefix(prefix string) Option {
	return func(s *settings) { s.prefix, s.named = prefix, true }
}

// WithPolicyPath says which file the policy comes from. A node that restarts with an edited
// policy is then known by that path and its host's name, and not by its command line.
func WithPolicyPath(path string) Option {
	return func(s *settings) { s.policyPath = path }
}

// WithMaxKeys bounds the keys whose last known state is kept for an outage.
// At the bound those that have spent the least are dropped.
func WithMaxKeys(n int) Option { return func(s *settings) { s.maxKeys = n } }

// WithLogger sets where the loss and return of Redis, and the choice of a service, are logged. By default they are not.
func WithLogger(logger *slog.Logger) Option { return func(s *settings) { s.logger = logger } }

// WithTLS connects with this configuration, whatever the URL's scheme. Use it
// for a private authority or a client certificate.
func WithTLS(config *tls.Config) Option { return func(s *settings) { s.tls = config } }

func newSettings(options []Option) (settings, error) {
	start := time.Now()
	s := settings{
		timeout: DefaultTimeout, prefix: DefaultPrefix, maxKeys: defaultMaxKeys,
		source: quotasSource, elapsed: func() time.Duration { return time.Since(start) }, refusalLife: refusalLife,
	}
	for _, option := range options {
		option(&s)
	}
	if s.origin == (origin{}) {
		host, _ := os.Hostname() // with none, the path alone is the origin
		s.origin = newOrigin(host, s.policyPath)
	}
	if s.logger == nil {
		s.logger = slog.New(slog.DiscardHandler)
	}
	switch {
	case s.timeout < time.Millisecond || s.timeout > time.Minute:
		return s, fmt.Errorf("%w: redis-timeout is %v; use 1ms to 1m", ratelimit.ErrInvalidSetting, s.timeout)
	case strings.ContainsAny(s.prefix, "{}"):
		return s, fmt.Errorf("%w: redis-prefix is %q; leave out braces, which would put every key in one Cluster slot", ratelimit.ErrInvalidSetting, s.prefix)
	}
	return s, nil
}

// backgroundTimeout bounds a round trip that no caller has to wait for.
func (s *settings) backgroundTimeout() time.Duration {
	return max(timeoutsPerOutage*s.timeout, time.Second)
}
