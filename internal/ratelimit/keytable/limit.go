package keytable

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// QuotaSubWindows is the number of sub-windows in a Quota's sliding window.
const QuotaSubWindows = 10

// Quota is a limit with no state of its own. A [Table] or a [Store] holds what
// each key has spent of it.
type Limit struct {
	spec    ratelimit.Spec
	token   ratelimit.TokenBucket
	leak    ratelimit.LeakyBucket
	fixed   ratelimit.FixedWindow
	sliding ratelimit.SlidingWindow

	// common is the terms of every account that needs none of its own.
	sharedDetail detail
	replacement  atomic.Pointer[replacement]
	lowered      atomic.Pointer[time.Time]
	retired      atomic.Bool
}

type replacement struct {
	by *Limit
	at ratelimit.Instant
}

// NewQuota returns the Quota that s describes.
func NewLimit(s ratelimit.Spec) (*Limit, error) {
	q := &Limit{spec: s}
	q.sharedDetail.limit = q
	err := ratelimit.CheckCount("limit", s.Limit)
	if s.Algorithm != ratelimit.ConcurrencyAlgorithm {
		err = cmp.Or(err, ratelimit.CheckWindow(s.Period))
	}
	if err != nil {
		return nil, err
	}
	switch perSecond := float64(s.Limit) / s.Period.Seconds(); s.Algorithm {
	case ratelimit.TokenBucketAlgorithm:
		q.token, err = ratelimit.NewTokenBucket(perSecond, s.Burst)
	case ratelimit.LeakyBucketAlgorithm:
		q.leak, err = ratelimit.NewLeakyBucket(perSecond, s.Burst)
	case ratelimit.FixedWindowAlgorithm:
		q.fixed = ratelimit.FixedWindow{Limit: s.Limit, Window: s.Period}
	case ratelimit.SlidingWindowAlgorithm:
		q.sliding = ratelimit.SlidingWindow{Limit: s.Limit, Window: uint64(s.Period), Parts: min(QuotaSubWindows, uint64(s.Period))}
	case ratelimit.ConcurrencyAlgorithm:
	default:
		err = fmt.Errorf("%w: algorithm is %v; use one of the five constants", ratelimit.ErrInvalidSetting, s.Algorithm)
	}
	if err != nil {
		return nil, err
	}
	return q, nil
}

// Spec returns what q was made from.
func (q *Limit) Spec() ratelimit.Spec { return q.spec }

// Lowered returns when q took the place of a larger token bucket, or nil if it
// did not. A [Store] lets what was last counted before then keep its tokens.
func (q *Limit) Lowered() *time.Time { return q.lowered.Load() }

// latest is q, or whatever has taken its place.
func (q *Limit) latest() *Limit {
	for r := q.replacement.Load(); r != nil; r = q.replacement.Load() {
		q = r.by
	}
	return q
}

// size is the most that an unused quota has left.
func (q *Limit) size() int {
	switch q.spec.Algorithm {
	case ratelimit.TokenBucketAlgorithm:
		return q.spec.Burst
	case ratelimit.LeakyBucketAlgorithm:
		return min(q.spec.Limit, 1)
	}
	return q.spec.Limit
}

// rate is a bucket's.
func (q *Limit) rate() ratelimit.Rate {
	if q.spec.Algorithm == ratelimit.LeakyBucketAlgorithm {
		return q.leak.Rate
	}
	return q.token.Rate
}
