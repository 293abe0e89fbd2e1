package limiters

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

// Values of [Result.RetryAfter] that are not waits.
const (
	// Never means that the call cannot pass under the present settings. It is
	// the largest Duration, so test for it before adding to RetryAfter.
	Never time.Duration = math.MaxInt64
	// Unknown means that the call can pass when another ends. Only
	// [Concurrency] reports it.
	Unknown time.Duration = -1
)

// Errors of this package, to be matched with [errors.Is].
var (
	// ErrLimited is an ordinary refusal: the call can pass later.
	ErrLimited = errors.New("limiters: limit reached")
	// ErrNegativeCost refuses a cost below zero.
	ErrNegativeCost = errors.New("limiters: cost is negative; use 0 or more")
	// ErrCostTooLarge refuses a cost above the burst, limit or queue size.
	ErrCostTooLarge = errors.New("limiters: cost is more than the limiter can ever hold; lower the cost or raise the burst, limit or queue")
	// ErrNoRefill refuses a call when the rate is zero or the wait would end after 2262.
	ErrNoRefill = errors.New("limiters: the rate is too low for the call ever to pass; raise the rate")
	// ErrQueueFull refuses a Wait that finds no room in the queue.
	ErrQueueFull = errors.New("limiters: the queue of waiting calls is full")
	// ErrDeadline refuses a Wait that would outlast its context's deadline. It
	// also matches [context.DeadlineExceeded].
	ErrDeadline = fmt.Errorf("limiters: the wait would outlast the deadline: %w", context.DeadlineExceeded)
	// ErrInvalidSetting is wrapped by every error of a constructor or setter.
	ErrInvalidSetting = errors.New("limiters: invalid setting")
)

// Result is a limiter's answer to one call.
type Result struct {
	// RetryAfter is zero if the call passed. Otherwise it is the shortest wait
	// after which the same call passes, unless others take first; or it is
	// [Never] or [Unknown].
	RetryAfter time.Duration
	// Remaining is how many more calls of cost 1 could pass right now.
	Remaining int
	// OK reports whether the call passed and was charged.
	OK bool

	cause cause
}

type cause uint8

const (
	limited cause = iota
	negativeCost
	costTooLarge
	noRefill
)

// Err is nil if the call passed. Otherwise it is [ErrLimited] or, for a call
// that can never pass, [ErrNegativeCost], [ErrCostTooLarge] or [ErrNoRefill].
func (r Result) Err() error {
	switch {
	case r.OK:
		return nil
	case r.cause == negativeCost:
		return ErrNegativeCost
	case r.cause == costTooLarge:
		return ErrCostTooLarge
	case r.cause == noRefill:
		return ErrNoRefill
	default:
		return ErrLimited
	}
}

func passed(remaining int) Result {
	return Result{OK: true, Remaining: remaining}
}

func refusedForGood(why cause, remaining int) Result {
	return Result{RetryAfter: Never, Remaining: remaining, cause: why}
}

func refusedUntil(due, now instant, remaining int) Result {
	if due == endOfTime {
		return refusedForGood(noRefill, remaining)
	}
	return Result{RetryAfter: time.Duration(due - now), Remaining: remaining}
}

// withoutWaiting answers a cost for which no wait applies: one that fits in
// what is left, or one that exceeds the limit.
func withoutWaiting(cost, left, limit int) (_ Result, ok bool) {
	if cost <= left {
		return passed(left - cost), true
	}
	return refusedForGood(costTooLarge, left), cost > limit
}

func checkCount(name string, value int) error {
	if value < 0 {
		return fmt.Errorf("%w: %s is %d; use 0 or more", ErrInvalidSetting, name, value)
	}
	return nil
}

func checkWindow(window time.Duration) error {
	if window <= 0 {
		return fmt.Errorf("%w: window is %v; use a positive duration", ErrInvalidSetting, window)
	}
	return nil
}
