package main

import (
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/go-kratos/aegis/ratelimit"
	"github.com/go-kratos/aegis/ratelimit/bbr"
	limitshttp "github.com/platinummonkey/go-concurrency-limits/http"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"
	"github.com/zeromicro/go-zero/core/load"
	"github.com/zeromicro/go-zero/core/logx"
)

// aegis has no HTTP middleware of its own, and bbr ignores how a call ended.
func aegis(next http.Handler) http.Handler {
	l := bbr.NewLimiter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		done, err := l.Allow()
		if err != nil {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
		done(ratelimit.DoneInfo{})
	})
}

// goZero decides as go-zero's SheddingHandler does, but is spared the cost of
// its metrics and of logging each refusal.
func goZero(next http.Handler) http.Handler {
	logx.Disable()
	shedder := load.NewAdaptiveShedder()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		promise, err := shedder.Allow()
		switch {
		case err != nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		case serveForStatus(next, w, r) == http.StatusServiceUnavailable:
			promise.Fail()
		default:
			promise.Pass()
		}
	})
}

func failsafe(next http.Handler) http.Handler {
	return failsafehttp.NewHandler(next, adaptivelimiter.NewWithDefaults[*http.Response]()) //nolint:bodyclose // a type argument, not a response
}

// vegas is the default of go-concurrency-limits' middleware.
func vegas(next http.Handler) http.Handler { return limitshttp.NewServerMiddleware()(next) }

// gradient2 swaps the algorithm in that middleware and keeps its sampling
// defaults, which the package does not export.
func gradient2(next http.Handler) (http.Handler, error) {
	const window, minLatency, minSamples = int64(time.Second), int64(100 * time.Microsecond), 100
	algorithm := limit.NewDefaultGradient2Limit("model", nil, nil)
	l, err := limiter.NewDefaultLimiter(algorithm, window, window, minLatency, minSamples,
		strategy.NewSimpleStrategy(algorithm.EstimatedLimit()), nil, nil)
	if err != nil {
		return nil, err
	}
	return limitshttp.NewServerMiddleware(limitshttp.WithLimiter(l))(next), nil
}
