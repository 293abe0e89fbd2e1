package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

func search() adaptive.Request { return adaptive.Request{Resource: "/search", Key: "user-42"} }

func newLimiter(b *testing.B, options ...adaptive.Option) *adaptive.Limiter {
	// A log line would land in the middle of a result line.
	l := must(adaptive.New(append(options, adaptive.WithLogger(slog.New(slog.DiscardHandler)))...))
	b.Cleanup(l.Close)
	return l
}

// admit ends an admitted request with outcome, or returns the refusal.
func admit(l *adaptive.Limiter, request adaptive.Request, outcome adaptive.Outcome) error {
	d, err := l.Admit(context.Background(), request)
	if err == nil {
		d.Done(outcome)
	}
	return err
}

func BenchmarkAdmitAndDone(b *testing.B) {
	b.Run("adaptived", func(b *testing.B) {
		l := newLimiter(b)
		measure(b, func(int) bool { return admit(l, search(), adaptive.Success) == nil })
	})
	b.Run("adaptived, 1% failures", func(b *testing.B) {
		l := newLimiter(b)
		measure(b, func(i int) bool {
			outcome := adaptive.Success
			if i%100 == 99 {
				outcome = adaptive.Failure
			}
			return admit(l, search(), outcome) == nil
		})
	})
	b.Run("adaptived, 1,000 routes with fresh ids", func(b *testing.B) {
		l, users := newLimiter(b), newKeyList(100)
		paths := make([]string, 1<<16)
		for i := range paths {
			route := i % 1000
			paths[i] = fmt.Sprintf("/api/%c%c%c-things/%d", 'a'+route/100, 'a'+route/10%10, 'a'+route%10, 1_000_000+i)
		}
		call := func(i int) bool {
			return admit(l, adaptive.Request{Resource: paths[i%len(paths)], Key: users.at(i / 1000)}, adaptive.Success) == nil
		}
		for i := range paths {
			call(i)
		}
		measure(b, call)
	})
	b.Run("adaptived, through Do", func(b *testing.B) {
		l := newLimiter(b)
		work := func(context.Context) (bool, error) { return true, nil }
		measure(b, func(int) bool {
			worked, err := adaptive.Do(context.Background(), l, search(), work, nil)
			return worked && err == nil
		})
	})
	b.Run("go-concurrency-limits", concurrencyLimits)
	b.Run("failsafe-go", failsafe)
	b.Run("aegis", aegis)
	b.Run("go-zero", goZero)
}

func BenchmarkRefusal(b *testing.B) {
	b.Run("adaptived, overloaded", func(b *testing.B) {
		l := newLimiter(b, adaptive.WithMode(adaptive.Strict), adaptive.WithMaxQPS(10))
		measureRefusals(b, l, adaptive.Success, adaptive.ErrOverloaded)
	})
	b.Run("adaptived, open breaker", func(b *testing.B) {
		measureRefusals(b, newLimiter(b), adaptive.Failure, adaptive.ErrBreakerOpen)
	})
}

// measureRefusals ends calls with outcome until they are refused with want, and
// then times refusals. A rate or a breaker still lets the odd call through.
func measureRefusals(b *testing.B, l *adaptive.Limiter, outcome adaptive.Outcome, want error) {
	const maxWarmUp, oneIn = 100_000, 10_000
	for i := 0; !errors.Is(admit(l, search(), outcome), want); i++ {
		if i == maxWarmUp {
			b.Fatalf("none of %d calls got %q", i, want)
		}
	}
	var admitted atomic.Int64
	mayAdmit := int64(10 + b.N/oneIn)
	measure(b, func(int) bool {
		err := admit(l, search(), outcome)
		return errors.Is(err, want) || err == nil && admitted.Add(1) <= mayAdmit
	})
}

func BenchmarkMiddleware(b *testing.B) {
	b.Run("adaptived", func(b *testing.B) {
		measureHandler(b, adaptivehttp.Handler(newLimiter(b), http.HandlerFunc(noContent)))
	})
	b.Run("go-concurrency-limits", concurrencyLimitsMiddleware)
	b.Run("failsafe-go", failsafeMiddleware)
}
