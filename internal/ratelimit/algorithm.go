// Package ratelimit has the arithmetic of the five algorithms, which the limiters and the key
// table share. An algorithm's type holds only its settings, so one value can serve the states
// of many keys. Nothing here locks.
package ratelimit

import (
	"fmt"
	"time"
)

// Algorithm names the way in which a limit counts.
type Algorithm uint8

// The algorithms. Each counts as the limiter of the same name does.
const (
	TokenBucketAlgorithm Algorithm = iota + 1
	LeakyBucketAlgorithm
	FixedWindowAlgorithm
	SlidingWindowAlgorithm
	ConcurrencyAlgorithm
)

// String returns the name that a policy file uses, such as "token_bucket".
func (a Algorithm) String() string {
	if a < TokenBucketAlgorithm || a > ConcurrencyAlgorithm {
		return fmt.Sprintf("Algorithm(%d)", uint8(a))
	}
	return [...]string{"token_bucket", "leaky_bucket", "fixed_window", "sliding_window", "concurrency"}[a-1]
}

// IsBucket reports whether a is the token or the leaky bucket.
func (a Algorithm) IsBucket() bool { return a == TokenBucketAlgorithm || a == LeakyBucketAlgorithm }

// IsWindow reports whether a is the fixed or the sliding window.
func (a Algorithm) IsWindow() bool { return a == FixedWindowAlgorithm || a == SlidingWindowAlgorithm }

// Spec describes a limit.
type Spec struct {
	Algorithm Algorithm
	// Limit is the cost that passes in each Period or, for concurrency, which
	// has no Period, the cost in flight at once.
	Limit  int
	Period time.Duration
	// Burst is a token bucket's size, or the largest cost at a leaky bucket.
	Burst int
	// Calendar is for a fixed window.
	Calendar Calendar
}
