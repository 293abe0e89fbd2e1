package limiters_test

import (
	"context"
	"flag"
	"log"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/adaptived/adaptived/limiters"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	goleak.VerifyTestMain(m)
}

const (
	ms   = time.Millisecond
	day  = 24 * time.Hour
	year = 365 * day
)

// timed is what the buckets and windows have in common.
type timed interface {
	Allow() bool
	Take(cost int) limiters.Result
	TakeAt(now time.Time, cost int) limiters.Result
	RefundAt(now time.Time, cost int)
	Wait(ctx context.Context, cost int) error
}

// eachTimed tests every timed limiter, set to 10 a second.
func eachTimed(t *testing.T, test func(t *testing.T, build func() timed)) {
	for name, build := range map[string]func() timed{
		"token":   func() timed { return must(limiters.NewTokenBucket(10, 10)) },
		"leaky":   func() timed { return must(limiters.NewLeakyBucket(10, 10)) },
		"fixed":   func() timed { return must(limiters.NewFixedWindow(10, time.Second)) },
		"sliding": func() timed { return must(limiters.NewSlidingWindow(10, time.Second, 3)) },
	} {
		t.Run(name, func(t *testing.T) { test(t, build) })
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func at(d time.Duration) time.Time { return time.Unix(0, 0).Add(d) }

// admitted makes calls of cost 1 and counts those that pass.
func admitted(l timed, now time.Time, calls int) int {
	return count(calls, func() bool { return l.TakeAt(now, 1).OK })
}

func count(calls int, try func() bool) (passed int) {
	for range calls {
		if try() {
			passed++
		}
	}
	return passed
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func equal[T comparable](t failer, what string, got, want T) {
	if got != want {
		t.Helper() // only now, since it is slow and tests compare in long loops
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
