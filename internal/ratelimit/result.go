package ratelimit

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
	// Unknown means that the call can pass when another ends. Only a concurrency limit reports
	// it.
	Unknown time.Duration = -1
)

// The errors, which package limiters exports and documents.
var (
	ErrLimited        = errors.New("limiters: limit reached")
	ErrNegativeCost   = errors.New("limiters: cost is negative; use 0 or more")
	ErrCostTooLarge   = errors.New("limiters: cost is more than the limiter can ever hold; lower the cost or raise the burst, limit or queue")
	ErrNoRefill       = errors.New("limiters: the rate is too low for the call ever to pass; raise the rate")
	ErrQueueFull      = errors.New("limiters: the queue of waiting calls is full")
	ErrDeadline       = fmt.Errorf("limiters: the wait would outlast the deadline: %w", context.DeadlineExceeded)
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

	cause Cause
}

// Cause is why a call was refused. [Result.Err] reports it.
type Cause uint8

const (
	_ Cause = iota // an ordinary refusal
	// NegativeCost is for callers to report, since no algorithm is given such a cost.
	NegativeCost
	costTooLarge
	noRefill
)

// Err is nil if the call passed. Otherwise it is [ErrLimited] or, for a call
// that can never pass, [ErrNegativeCost], [ErrCostTooLarge] or [ErrNoRefill].
func (r Result) Err() error {
	switch {
	case r.OK:
		return nil
	case r.cause == NegativeCost:
		return ErrNegativeCost
	case r.cause == costTooLarge:
		return ErrCostTooLarge
	case r.cause == noRefill:
		return ErrNoRefill
	default:
		return ErrLimited
	}
}

// Passed is the answer to a call that has room.
func Passed(remaining int) Result {
	return Result{OK: true, Remaining: remaining}
}

// RefusedForGood is the answer to a call that can never pass.
func RefusedForGood(why Cause, remaining int) Result {
	return Result{RetryAfter: Never, Remaining: remaining, cause: why}
}

// RefusedUntil is the answer to a call that can pass at due.
func RefusedUntil(due, now Instant, remaining int) Result {
	if due == EndOfTime {
		return RefusedForGood(noRefill, remaining)
	}
	return Result{RetryAfter: time.Duration(due - now), Remaining: remaining}
}

// withoutWaiting answers a cost for which no wait applies: one that fits in
// what is left, or one that exceeds the limit.
func withoutWaiting(cost, left, limit int) (_ Result, ok bool) {
	if cost <= left {
		return Passed(left - cost), true
	}
	return RefusedForGood(costTooLarge, left), cost > limit
}

// CheckCount returns an error that names a negative setting.
func CheckCount(name string, value int) error {
	if value < 0 {
		return fmt.Errorf("%w: %s is %d; use 0 or more", ErrInvalidSetting, name, value)
	}
	return nil
}

// CheckWindow returns an error unless window is positive.
func CheckWindow(window time.Duration) error {
	if window <= 0 {
		return fmt.Errorf("%w: window is %v; use a positive duration", ErrInvalidSetting, window)
	}
	return nil
}
