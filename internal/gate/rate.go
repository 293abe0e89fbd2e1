package gate

import (
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/law"
	"github.com/adaptived/adaptived/limiters"
)

// longestRateWait stands in for the wait at a rate too low ever to refill.
const longestRateWait = 24 * time.Hour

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
	saved := perSecond / 10
	if extra == 0 {
		// Only the rate protects the service, and a burst is that much queue.
		saved = perSecond / 25
	}
	_ = r.bucket.SetRateAt(instant(now), perSecond, calls(max(min(perSecond, 10), saved)))
	_ = r.window.SetLimit(calls(perSecond))
}

func (r *rateLimit) take(now time.Duration) (wait time.Duration, ok bool) {
	at := instant(now)
	bucket, window := r.bucket.TakeAt(at, 1), r.window.TakeAt(at, 1)
	switch {
	case bucket.OK && window.OK:
		return 0, true
	case bucket.OK:
		r.bucket.RefundAt(at, 1)
	case window.OK:
		r.window.RefundAt(at, 1)
	}
	// A retry must pass both.
	return min(max(bucket.RetryAfter, window.RetryAfter), longestRateWait), false
}

func (r *rateLimit) refund(takenAt time.Duration) {
	r.bucket.RefundAt(instant(takenAt), 1)
	r.window.RefundAt(instant(takenAt), 1)
}

func instant(now time.Duration) time.Time { return time.Unix(0, int64(now)) }
