package limiters

import (
	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// Result is a limiter's answer to one call. It has:
//
//   - OK bool: the call passed and was charged.
//   - Remaining int: how many more calls of cost 1 could pass right now.
//   - RetryAfter time.Duration: zero if the call passed. Otherwise the shortest wait
//     after which it passes, unless others take first; or [Never] or [Unknown].
//   - Err() error: nil if the call passed. Otherwise [ErrLimited] or, for a call that
//     can never pass, [ErrNegativeCost], [ErrCostTooLarge] or [ErrNoRefill].
type Result = ratelimit.Result

// Values of a [Result]'s RetryAfter that are not waits.
const (
	// Never means that the call cannot pass under the present settings. It is
	// the largest Duration, so test for it before adding to RetryAfter.
	Never = ratelimit.Never
	// Unknown means that the call can pass when another ends. Only a
	// concurrency limit reports it.
	Unknown = ratelimit.Unknown
)

// MaxRate is the highest rate, per second, that a bucket accepts.
const MaxRate = ratelimit.MaxRate

// Errors of this package, to be matched with [errors.Is].
var (
	// ErrLimited is an ordinary refusal: the call can pass later.
	ErrLimited = ratelimit.ErrLimited
	// ErrNegativeCost refuses a cost below zero.
	ErrNegativeCost = ratelimit.ErrNegativeCost
	// ErrCostTooLarge refuses a cost above the burst, limit or queue size.
	ErrCostTooLarge = ratelimit.ErrCostTooLarge
	// ErrNoRefill refuses a call when the rate is zero or the wait would end after 2262.
	ErrNoRefill = ratelimit.ErrNoRefill
	// ErrQueueFull refuses a Wait that finds no room in the queue.
	ErrQueueFull = ratelimit.ErrQueueFull
	// ErrDeadline refuses a Wait that would outlast its context's deadline. It
	// also matches [context.DeadlineExceeded].
	ErrDeadline = ratelimit.ErrDeadline
	// ErrInvalidSetting is wrapped by every error of a constructor or setter.
	ErrInvalidSetting = ratelimit.ErrInvalidSetting
)

// Spec describes the limit that a [Keyed] gives each key. It has:
//
//   - Algorithm [Algorithm].
//   - Limit int: the cost that passes in each Period or, for concurrency, the cost in flight at once.
//   - Period time.Duration: ignored for concurrency.
//   - Burst int: a token bucket's size, or the largest cost at a leaky bucket.
type Spec = ratelimit.Spec

// Algorithm names a way of counting. Its String method gives the name that a
// policy file uses, such as "token_bucket".
type Algorithm = ratelimit.Algorithm

// The algorithms. Each counts as the limiter of the same name does.
const (
	TokenBucketAlgorithm   = ratelimit.TokenBucketAlgorithm
	LeakyBucketAlgorithm   = ratelimit.LeakyBucketAlgorithm
	FixedWindowAlgorithm   = ratelimit.FixedWindowAlgorithm
	SlidingWindowAlgorithm = ratelimit.SlidingWindowAlgorithm
	ConcurrencyAlgorithm   = ratelimit.ConcurrencyAlgorithm
)

// Stats describes the keys of a [Keyed]. It has:
//
//   - Held, Limit int: the keys in memory, and the most that there can be.
//   - Evicted uint64: the keys that were dropped with something spent.
//   - Overflowed uint64: the calls that found no room for their key, and shared one quota.
type Stats = keytable.Stats
