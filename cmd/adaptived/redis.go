package main

import (
	"log/slog"
	"regexp"
	"time"

	"github.com/spf13/pflag"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

type redisSettings struct {
	url, prefix string
	timeout     time.Duration
	// These name PEM files.
	authority, certificate, key string
}

func (r *redisSettings) addFlags(f *pflag.FlagSet) {
	f.StringVar(&r.url, "redis", "", "count shared rules in the Redis or Valkey at this `URL` (default off)")
	f.DurationVar(&r.timeout, "redis-timeout", redisstore.DefaultTimeout, "how long a decision may wait for Redis")
	f.StringVar(&r.prefix, "redis-prefix", redisstore.DefaultPrefix, "the `text` that starts every key in Redis. If set, it names the service, whose nodes share quotas; otherwise the policy does")
	f.StringVar(&r.authority, "redis-ca", "", "use TLS, and trust only the authorities in this PEM `file` (default the system's)")
	f.StringVar(&r.certificate, "redis-cert", "", "use TLS, and present the client certificate in this PEM `file` (default none)")
	f.StringVar(&r.key, "redis-key", "", "the PEM `file` with that certificate's key (default the same file)")
}

// openStore returns the option for --redis, if that is set, and what to call
// once the limiter is closed.
func (s *settings) openStore(logger *slog.Logger) (options []adaptive.Option, closeStore func(), err error) {
	config, err := s.redis.tlsConfig()
	if err != nil || s.redis.url == "" {
		return nil, func() {}, err
	}
	with := []redisstore.Option{redisstore.WithTimeout(s.redis.timeout), redisstore.WithPolicyPath(s.policy), redisstore.WithLogger(logger), redisstore.WithTLS(config)}
	if s.flags.Changed("redis-prefix") {
		with = append(with, redisstore.WithPrefix(s.redis.prefix))
	}
	// A bad --max-keys is the limiter's to report.
	if s.maxKeys > 0 {
		with = append(with, redisstore.WithMaxKeys(min(s.maxKeys, keytable.MaxKeys)))
	}
	store, err := redisstore.Open(s.redis.url, with...)
	if err != nil {
		return nil, nil, err
	}
	return []adaptive.Option{adaptive.WithStore(store)}, store.Close, nil
}

// withoutRedisPasswords hides each URL with a password in a message, which may quote a mistyped argument.
func withoutRedisPasswords(message string) string {
	return regexp.MustCompile(`((?:redis|valkey)s?|unix)://[^\s"]*(?:@|password=)[^\s"]*`).ReplaceAllString(message, "$1://…")
}
