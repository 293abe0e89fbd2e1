package gate

import (
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/law"
	"github.com/adaptived/adaptived/limiters"
)

// rateLimit holds admissions to the law's rate. The bucket keeps them smooth
// within a second; the window keeps the bucket's burst from adding to the total.
type rateLimit struct {
	bucket    *limiters.TokenBucket
	window    *limiters.SlidingWindow
	perSecond float64
	extra     int
}

// The limiters refuse only settings out of range, and the law's rates are within it.
func newRateLimit() rateLimit {
	bucket, _ := limiters.NewTokenBucket(law.MaxRate, law.MaxRate)
	window, _ := limiters.NewSlidingWindow(law.MaxRate, time.Second, 10)
	return rateLimit{bucket: bucket, window: window}
}

func (r *rateLimit) tune(now time.Duration, perSecond float64, extra int) {
	if perSecond == r.perSecond && extra == r.extra {
		return
	}
	r.perSecond, r.extra = perSecond, extra
	calls := func(n float64) int { return int(min(math.Ceil(n)+float64(extra), law.MaxRate)) }
	_ = r.bucket.SetRateAt(instant(now), perSecond, calls(max(min(perSecond, 10), perSecond/10)))
	_ = r.window.SetLimit(calls(perSecond))
}

func (r *rateLimit) take(now time.Duration) (wait time.Duration, ok bool) {
	at := instant(now)
	if result := r.bucket.TakeAt(at, 1); !result.OK {
		return result.RetryAfter, false
	}
	result := r.window.TakeAt(at, 1)
	if !result.OK {
		r.bucket.RefundAt(at, 1)
	}
	return result.RetryAfter, result.OK
}

func (r *rateLimit) refund(now time.Duration) {
	r.bucket.RefundAt(instant(now), 1)
	r.window.RefundAt(instant(now), 1)
}

func instant(now time.Duration) time.Time { return time.Unix(0, int64(now)) }
