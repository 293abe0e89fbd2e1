// Package degrade answers a call that was refused or failed with something
// cheaper: a function or a fixed answer. A [Bound] caps the fallbacks running
// at once, so they cannot become the next overload.
package degrade

import (
	"context"
	"errors"
	"fmt"
)

// Func is a fallback. cause says why the real work gave no answer.
type Func[T any] func(ctx context.Context, cause error) (T, error)

// Value returns a fallback that always answers v. All callers share that v.
func Value[T any](v T) Func[T] {
	return func(context.Context, error) (T, error) { return v, nil }
}

// Run calls f in a slot taken from b, and frees the slot even if f panics.
// A nil b sets no bound.
//
// If f is nil or b is full, Run returns cause itself, or [ErrNoFallback] if
// cause is nil. If f fails, the error matches both f's error and cause.
// f runs even when ctx is done, as a missed deadline is a common cause.
func Run[T any](ctx context.Context, b *Bound, f Func[T], cause error) (T, error) {
	var zero T
	if f == nil || !b.enter() {
		if cause == nil {
			return zero, ErrNoFallback
		}
		return zero, cause
	}
	defer b.leave()

	v, err := f(ctx, cause)
	switch {
	case err == nil:
		return v, nil
	case cause == nil || errors.Is(err, cause):
		return zero, err
	default:
		return zero, fmt.Errorf("%w; fallback failed: %w", cause, err)
	}
}

// ErrNoFallback stands in for a nil cause when [Run] cannot run a fallback,
// so that a zero value never passes for an answer.
var ErrNoFallback = errors.New("degrade: no fallback is available")
