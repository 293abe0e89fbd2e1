package bench

import (
	"context"
	"math"
	"net/http"
	"testing"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/go-kratos/aegis/ratelimit"
	"github.com/go-kratos/aegis/ratelimit/bbr"
	limitshttp "github.com/platinummonkey/go-concurrency-limits/http"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"
	"github.com/zeromicro/go-zero/core/load"
)

// A benchmark fills the CPU, which would make the peers shed. Their thresholds
// are moved out of reach, which leaves the code of an admission as it is.
const (
	unreachableCPU = math.MaxInt32
	roomyLimit     = 1000
)

func concurrencyLimits(b *testing.B) {
	l := must(limiter.NewDefaultLimiterWithDefaults("bench", strategy.NewSimpleStrategy(roomyLimit), limit.NoopLimitLogger{}, nil))
	ctx := context.Background()
	measure(b, func(int) bool {
		listener, ok := l.Acquire(ctx)
		if ok {
			listener.OnSuccess()
		}
		return ok
	})
}

func newFailsafe[R any]() adaptivelimiter.AdaptiveLimiter[R] {
	return adaptivelimiter.NewBuilder[R]().WithLimits(roomyLimit, roomyLimit, roomyLimit).Build()
}

func failsafe(b *testing.B) {
	l := newFailsafe[struct{}]()
	measure(b, func(int) bool {
		permit, ok := l.TryAcquirePermit()
		if ok {
			permit.Record()
		}
		return ok
	})
}

func aegis(b *testing.B) {
	l := bbr.NewLimiter(bbr.WithCPUThreshold(unreachableCPU))
	measure(b, func(int) bool {
		done, err := l.Allow()
		if err == nil {
			done(ratelimit.DoneInfo{})
		}
		return err == nil
	})
}

func goZero(b *testing.B) {
	shedder := load.NewAdaptiveShedder(load.WithCpuThreshold(unreachableCPU))
	measure(b, func(int) bool {
		promise, err := shedder.Allow()
		if err == nil {
			promise.Pass()
		}
		return err == nil
	})
}

func concurrencyLimitsMiddleware(b *testing.B) {
	measureHandler(b, limitshttp.NewServerMiddleware()(http.HandlerFunc(noContent)))
}

func failsafeMiddleware(b *testing.B) {
	measureHandler(b, failsafehttp.NewHandler(http.HandlerFunc(noContent), newFailsafe[*http.Response]())) //nolint:bodyclose // a type argument, not a response
}
