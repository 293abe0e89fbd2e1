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
	with := []redisstore.Option{redisstore.WithTimeout(s.redis.timeout), redisstore.WithPrefix(s.redis.prefix), redisstore.WithLogger(logger)}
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
