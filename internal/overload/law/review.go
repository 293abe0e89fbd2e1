package law

import (
	"math"
	"time"
)

const (
	// A review compares up to reviewCalls calls on each side, and at least leastReviewed.
	reviewCalls, leastReviewed = 64, 4
	// A queue raises latency about as much as the concurrency. Less than this share
	// of that, by reviewScore standard deviations, is no queue.
	leastQueueShare, reviewScore = 0.4, 2.5
)

// review checks the evidence once a limit has cut the concurrency. A service that
// slows down just as the concurrency climbs looks like a queue. But if the first calls
// under the limit are as slow as the last ones above it, the concurrency is not the cause.
type review struct {
	open bool
	// hasBacklog says that all the calls from before the limit have been added.
	hasBacklog bool
	heldAt     time.Duration
	// top is the concurrency at heldAt.
	top           int
	before, after reviewed
	// failed counts the slow calls from before that did not succeed. Timeouts
	// make calls alike at any concurrency.
	failed float64
}

// reviewed holds logarithms.
type reviewed struct{ concurrency, latency average }

func (r *reviewed) add(concurrency int, latency time.Duration) {
	r.concurrency.add(math.Log(float64(concurrency)), reviewCalls)
	r.latency.add(logOf(latency), reviewCalls)
}

// add takes calls in the order of their admission.
func (r *review) add(call *entry, latency time.Duration) {
	switch {
	case !r.open:
		r.hasBacklog = r.hasBacklog || call.At > r.heldAt
	case call.At > r.heldAt:
		r.after.add(call.Concurrency, latency)
		r.open, r.hasBacklog = r.after.latency.count < reviewCalls, true
	case 4*call.Concurrency < 3*r.top:
	case call.succeeded:
		r.before.add(call.Concurrency, latency)
	default:
		r.failed++
	}
}

// acquits reports whether there was no queue. variance is that of one call.
func (r *review) acquits(variance float64) bool {
	// Among calls this unequal, many may pass a queue by, and be as quick at any concurrency.
	r.open = r.open && variance < unequalVariance
	before, after := &r.before, &r.after
	if !r.open || min(before.latency.count, after.latency.count) < leastReviewed || r.failed > before.latency.count {
		return false
	}
	cut, saved := before.concurrency.mean-after.concurrency.mean, before.latency.mean-after.latency.mean
	chance := reviewScore * math.Sqrt(variance/before.latency.count+variance/after.latency.count)
	return cut > 0.2 && saved+chance < leastQueueShare*cut
}
