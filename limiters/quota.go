package limiters

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"
)

// QuotaSubWindows is the number of sub-windows in a Quota's sliding window.
const QuotaSubWindows = 10

// Spec describes a [Quota].
type Spec struct {
	Algorithm Algorithm
	// Limit is the cost that passes in each Period or, for concurrency, which
	// has no Period, the cost in flight at once.
	Limit  int
	Period time.Duration
	// Burst is a token bucket's size, or the largest cost at a leaky bucket.
	Burst int
}

// Quota is a limit with no state of its own. A [Table] or a [Store] holds what
// each key has spent of it.
type Quota struct {
	spec    Spec
	token   tokenRule
	leak    leakRule
	fixed   fixedRule
	sliding slidingRule

	// common is the terms of every account that needs none of its own.
	common      terms
	replacement atomic.Pointer[replacement]
	lowered     atomic.Pointer[time.Time]
	retired     atomic.Bool
}

type replacement struct {
	by *Quota
	at instant
}

// NewQuota returns the Quota that s describes.
func NewQuota(s Spec) (*Quota, error) {
	q := &Quota{spec: s}
	q.common.quota = q
	err := checkCount("limit", s.Limit)
	if s.Algorithm != ConcurrencyAlgorithm {
		err = cmp.Or(err, checkWindow(s.Period))
	}
	if err != nil {
		return nil, err
	}
	switch perSecond := float64(s.Limit) / s.Period.Seconds(); s.Algorithm {
	case TokenBucketAlgorithm:
		q.token, err = newTokenRule(perSecond, s.Burst)
	case LeakyBucketAlgorithm:
		q.leak, err = newLeakRule(perSecond, s.Burst)
	case FixedWindowAlgorithm:
		q.fixed = fixedRule{limit: s.Limit, window: s.Period}
	case SlidingWindowAlgorithm:
		q.sliding = slidingRule{limit: s.Limit, window: uint64(s.Period), parts: min(QuotaSubWindows, uint64(s.Period))}
	case ConcurrencyAlgorithm:
	default:
		err = fmt.Errorf("%w: algorithm is %v; use one of the five constants", ErrInvalidSetting, s.Algorithm)
	}
	if err != nil {
		return nil, err
	}
	return q, nil
}

// Spec returns what q was made from.
func (q *Quota) Spec() Spec { return q.spec }

// Lowered returns when q took the place of a larger token bucket, or nil if it
// did not. A [Store] lets what was last counted before then keep its tokens.
func (q *Quota) Lowered() *time.Time { return q.lowered.Load() }

// latest is q, or whatever has taken its place.
func (q *Quota) latest() *Quota {
	for r := q.replacement.Load(); r != nil; r = q.replacement.Load() {
		q = r.by
	}
	return q
}

// size is the most that an unused quota has left.
func (q *Quota) size() int {
	switch q.spec.Algorithm {
	case TokenBucketAlgorithm:
		return q.spec.Burst
	case LeakyBucketAlgorithm:
		return min(q.spec.Limit, 1)
	}
	return q.spec.Limit
}

// rate is a bucket's.
func (q *Quota) rate() rate {
	if q.spec.Algorithm == LeakyBucketAlgorithm {
		return q.leak.rate
	}
	return q.token.rate
}
