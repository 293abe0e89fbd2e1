package gate

import (
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/limiters"
)

const (
	// longestRateWait stands in for the wait at a rate too low ever to refill.
	longestRateWait = 24 * time.Hour
	// rankMemory is how long a rank's call is remembered.
	rankMemory = 2 * time.Second
)

// rateLimit holds admissions to the law's rate. The bucket keeps them smooth
// within a second; the window keeps the bucket's burst from adding to the total.
//
// A call that finds no token may borrow one if lower ranks keep being refused,
// and the more of them it outranks, the more it may borrow. New tokens repay
// the loan first, so it is the lower ranks that go without. Tokens held in
// reserve would do the same, but leave part of every window unused.
type rateLimit struct {
	bucket    *limiters.TokenBucket
	window    *limiters.SlidingWindow
	perSecond float64
	extra     int

	// seen has the ranks that called lately, and refused those that were told to
	// come back later. A rank that comes back sooner is impatient. Only such a rank
	// is sure to keep calling, and so to bear the cost of a higher rank's loan.
	seen, refused, impatient activeUntil
	borrowed                 int
}

// The limiters refuse only settings out of range, and the law's rates are within it.
func newRateLimit() *rateLimit {
	bucket, _ := limiters.NewTokenBucket(law.MaxRate, law.MaxRate)
	window, _ := limiters.NewSlidingWindow(law.MaxRate, time.Second, 10)
	return &rateLimit{bucket: bucket, window: window}
}

func (r *rateLimit) tune(now time.Duration, perSecond float64, extra int) {
	r.repay(now)
	if perSecond == r.perSecond && extra == r.extra {
		return
	}
	r.perSecond, r.extra = perSecond, extra
	calls := func(n float64) int { return int(min(math.Ceil(n)+float64(extra), law.MaxRate)) }
	saved := perSecond / 10
	if extra == 0 {
		// No concurrency limit backs up the rate, so a whole burst would queue in the service.
		saved = perSecond / 25
	}
	_ = r.bucket.SetRateAt(instant(now), perSecond, calls(max(min(perSecond, 10), saved)))
	_ = r.window.SetLimit(calls(perSecond))
}

// take needs no token if it is waived, so that a burst drains as fast as slots come free.
func (r *rateLimit) take(now time.Duration, from rank, waived bool) (wait time.Duration, ok bool) {
	r.seen[from] = now + rankMemory
	r.repay(now)
	if wait, ok = r.takeToken(now); ok || waived {
		return 0, true
	}
	if r.borrowed < r.credit(now, from) {
		r.borrowed++
		return 0, true
	}
	if r.borrowed > 0 {
		wait += time.Duration(min(float64(r.borrowed)/r.perSecond, longestRateWait.Seconds()) * float64(time.Second))
	}
	if now < r.refused[from] {
		r.impatient[from] = now + rankMemory
	}
	r.refused[from] = now + wait + TickInterval
	return wait, false
}

// credit is how many tokens a rank may borrow. The largest credit covers the tenth
// of a second for which the window can be full, and random bunching of arrivals.
func (r *rateLimit) credit(now time.Duration, from rank) int {
	outranked := r.impatient.below(from, now)
	if outranked == 0 {
		return 0
	}
	most := r.perSecond/8 + min(r.perSecond, 16)
	return int(math.Ceil(most * float64(outranked) / float64(r.seen.below(ranks, now)-1)))
}

func (r *rateLimit) repay(now time.Duration) {
	for ; r.borrowed > 0; r.borrowed-- {
		if _, ok := r.takeToken(now); !ok {
			return
		}
	}
}

func (r *rateLimit) takeToken(now time.Duration) (wait time.Duration, ok bool) {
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
	if r.borrowed > 0 {
		r.borrowed--
		return
	}
	r.bucket.RefundAt(instant(takenAt), 1)
	r.window.RefundAt(instant(takenAt), 1)
}

func instant(now time.Duration) time.Time { return time.Unix(0, int64(now)) }
