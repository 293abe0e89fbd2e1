package keytable

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// QuotaSubWindows is the number of sub-windows in a Limit's sliding window.
const QuotaSubWindows = 10

// Limit is how much each key may spend. It has no counts: a [Table] or a [Store] holds those.
type Limit struct {
	spec    ratelimit.Spec
	token   ratelimit.TokenBucket
	leak    ratelimit.LeakyBucket
	fixed   ratelimit.FixedWindow
	sliding ratelimit.SlidingWindow

	// sharedDetail serves every account that needs no detail of its own.
	sharedDetail detail
	replacement  atomic.Pointer[replacement]
	lowered      atomic.Pointer[time.Time]
	retired      atomic.Bool
}

type replacement struct {
	by *Limit
	at ratelimit.Instant
}

// NewLimit returns the Limit that s describes.
func NewLimit(s ratelimit.Spec) (*Limit, error) {
	l := &Limit{spec: s}
	l.sharedDetail.limit = l
	err := ratelimit.CheckCount("limit", s.Limit)
	if s.Algorithm != ratelimit.ConcurrencyAlgorithm {
		err = cmp.Or(err, ratelimit.CheckWindow(s.Period))
	}
	if err != nil {
		return nil, err
	}
	switch perSecond := float64(s.Limit) / s.Period.Seconds(); s.Algorithm {
	case ratelimit.TokenBucketAlgorithm:
		l.token, err = ratelimit.NewTokenBucket(perSecond, s.Burst)
	case ratelimit.LeakyBucketAlgorithm:
		l.leak, err = ratelimit.NewLeakyBucket(perSecond, s.Burst)
	case ratelimit.FixedWindowAlgorithm:
		l.fixed = ratelimit.FixedWindow{Limit: s.Limit, Window: s.Period, Calendar: s.Calendar}
	case ratelimit.SlidingWindowAlgorithm:
		l.sliding = ratelimit.SlidingWindow{Limit: s.Limit, Window: uint64(s.Period), Parts: min(QuotaSubWindows, uint64(s.Period))}
	case ratelimit.ConcurrencyAlgorithm:
	default:
		err = fmt.Errorf("%w: algorithm is %v; use one of the five constants", ratelimit.ErrInvalidSetting, s.Algorithm)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Spec returns what l was made from.
func (l *Limit) Spec() ratelimit.Spec { return l.spec }

// Lowered returns when l replaced a larger token bucket, or nil if it did not. A [Store] lets
// an account that was last counted before then keep its tokens.
func (l *Limit) Lowered() *time.Time { return l.lowered.Load() }

// latest is l, or whatever has replaced it.
func (l *Limit) latest() *Limit {
	for r := l.replacement.Load(); r != nil; r = l.replacement.Load() {
		l = r.by
	}
	return l
}

// size is the most that an unused quota has left.
func (l *Limit) size() int {
	switch l.spec.Algorithm {
	case ratelimit.TokenBucketAlgorithm:
		return l.spec.Burst
	case ratelimit.LeakyBucketAlgorithm:
		return min(l.spec.Limit, 1)
	}
	return l.spec.Limit
}

// rate is a bucket's.
func (l *Limit) rate() ratelimit.Rate {
	if l.spec.Algorithm == ratelimit.LeakyBucketAlgorithm {
		return l.leak.Rate
	}
	return l.token.Rate
}
