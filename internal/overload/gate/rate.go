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
	// askerMemory is how long a rank's call is remembered.
	askerMemory = 2 * time.Second
)

// rateLimit holds admissions to the law's rate. The bucket keeps them smooth
// within a second; the window keeps the bucket's burst from adding to the total.
//
// A call that finds no token may borrow one if lower ranks keep being refused,
// and the more of them it outranks, the deeper it may go into debt. New tokens
// pay the debt first, so it is the lower ranks that go without. Tokens held in
// reserve would do the same, but leave part of every window unused.
type rateLimit struct {
	bucket    *limiters.TokenBucket
	window    *limiters.SlidingWindow
	perSecond float64
	extra     int

	// A rank is refused until the time that it was told to come back, and is
	// insistent if it comes sooner. Any other might not be there to repay a loan.
	askers, refused, insistent sightings
	debt                       int
}

// The limiters refuse only settings out of range, and the law's rates are within it.
func newRateLimit() rateLimit {
	bucket, _ := limiters.NewTokenBucket(law.MaxRate, law.MaxRate)
	window, _ := limiters.NewSlidingWindow(law.MaxRate, time.Second, 10)
	return rateLimit{bucket: bucket, window: window}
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
		// Only the rate protects the service, and a burst is that much queue.
		saved = perSecond / 25
	}
	_ = r.bucket.SetRateAt(instant(now), perSecond, calls(max(min(perSecond, 10), saved)))
	_ = r.window.SetLimit(calls(perSecond))
}

func (r *rateLimit) take(now time.Duration, asker rank) (wait time.Duration, ok bool) {
	r.askers[asker] = now + askerMemory
	r.repay(now)
	if wait, ok = r.takeToken(now); ok {
		return 0, true
	}
	if r.debt < r.credit(now, asker) {
		r.debt++
		return 0, true
	}
	if r.debt > 0 {
		wait += time.Duration(min(float64(r.debt)/r.perSecond, longestRateWait.Seconds()) * float64(time.Second))
	}
	if now < r.refused[asker] {
		r.insistent[asker] = now + askerMemory
	}
	r.refused[asker] = now + wait + TickInterval
	return wait, false
}

// credit is the debt that a rank may run up. The most covers the tenth of a
// second for which the window can close, and the chance crowding of arrivals.
func (r *rateLimit) credit(now time.Duration, asker rank) int {
	outranked := r.insistent.below(asker, now)
	if outranked == 0 {
		return 0
	}
	most := r.perSecond/8 + min(r.perSecond, 16)
	return int(math.Ceil(most * float64(outranked) / float64(r.askers.below(ranks, now)-1)))
}

func (r *rateLimit) repay(now time.Duration) {
	for ; r.debt > 0; r.debt-- {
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
	if r.debt > 0 {
		r.debt--
		return
	}
	r.bucket.RefundAt(instant(takenAt), 1)
	r.window.RefundAt(instant(takenAt), 1)
}

func instant(now time.Duration) time.Time { return time.Unix(0, int64(now)) }
