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
}

func (r *redisSettings) addFlags(f *pflag.FlagSet) {
	f.StringVar(&r.url, "redis", "", "count shared rules in the Redis or Valkey at this `URL` (default off)")
	f.DurationVar(&r.timeout, "redis-timeout", redisstore.DefaultTimeout, "how long a decision may wait for Redis")
	f.StringVar(&r.prefix, "redis-prefix", redisstore.DefaultPrefix, "the `text` that starts every key in Redis. Give each service its own: under one prefix, rules of one name are one quota")
}

// openStore returns the option for --redis, if that is set, and what to call
// once the limiter is closed.
func (s *settings) openStore(logger *slog.Logger) (options []adaptive.Option, closeStore func(), err error) {
	if s.redis.url == "" {
		return nil, func() {}, nil
	}
	// A bad --max-keys is the limiter's to report.
	store, err := redisstore.Open(s.redis.url, redisstore.WithTimeout(s.redis.timeout), redisstore.WithPrefix(s.redis.prefix),
		redisstore.WithMaxKeys(min(max(s.maxKeys, 1), keytable.MaxKeys)), redisstore.WithLogger(logger))
	if err != nil {
		return nil, nil, err
	}
	return []adaptive.Option{adaptive.WithStore(store)}, store.Close, nil
}

// withoutRedisPasswords hides each URL with a password in a message, which may quote a mistyped argument.
func withoutRedisPasswords(message string) string {
	return regexp.MustCompile(`((?:redis|valkey)s?|unix)://[^\s"]*(?:@|password=)[^\s"]*`).ReplaceAllString(message, "$1://…")
}
