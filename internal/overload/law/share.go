package law

import (
	"math"
	"time"
)

const (
	// The target delay is leastTarget of the allowance where nothing is shed, and at
	// most mostTarget, which leaves room for its swings and for a short wait at the gate.
	leastTarget, mostTarget = 0.18, 0.5
	// shareGain is the part of an error that one latency's worth of calls corrects.
	// Their effect shows a latency or two later, so more would overshoot.
	shareGain = 0.25
	// leastShare keeps a trickle of calls, which show when the queue has gone.
	leastShare = 0.05
	// A slower service would drive the limit to nothing. So it stays above this
	// part of the trusted one, until a cutback shows that the delay is a queue.
	leastOfTrusted = 0.25
	// demandMemory is long enough to count the few calls of one replica among a hundred.
	demandMemory = time.Second
)

// share is this replica's part of a queue that others feed too. Its own concurrency
// hardly moves such a queue, so it steers by delay, as TCP Vegas and Swift do.
type share struct {
	// limit is a mean concurrency, and may be under one call.
	limit float64
	// trusted is the last limit that the delay, or a cutback, bore out.
	trusted float64
	// credit is the concurrency allowed but not used, in call-seconds.
	credit float64
	// admitted and offered count the calls of the last span seconds, the older ones fading.
	admitted, offered, span float64
}

func (h *share) countDemand(s Sample, elapsed time.Duration) {
	keep, admitted := 1-smoothing(elapsed, demandMemory), float64(s.Admitted-s.Unwatched)
	h.admitted = keep*h.admitted + admitted
	h.offered = keep*h.offered + admitted + float64(s.Shed)
	h.span = keep*h.span + elapsed.Seconds()
}

// rate is the calls admitted a second.
func (h *share) rate() float64 { return h.admitted / max(h.span, resolution.Seconds()) }

// target is the delay to hold, in seconds. It is higher for a replica that sheds more of
// its calls. All see the same delay, so they come to shed about the same part.
func (h *share) target(allowance float64) float64 {
	return allowance * min(mostTarget, leastTarget*math.Sqrt((h.offered+1)/(h.admitted+1)))
}

// steer moves the limit by one call, which was slower than wanted by the logarithm excess.
func (h *share) steer(excess float64, concurrency int) {
	if excess < 0 && h.limit > 2*float64(concurrency) {
		// A limit that is not used must not grow.
		return
	}
	step := shareGain * min(max(excess, -1), 1) / max(1, h.limit)
	h.limit = max(h.limit*math.Exp(-step), leastOfTrusted*h.trusted, leastShare)
}

// dither takes limit up or down so that the mean concurrency comes to it (error diffusion).
// latency bounds the credit, so that a lull is not followed by a burst.
func (h *share) dither(limit float64, inFlight int, elapsed, latency time.Duration) int {
	floor := math.Floor(limit)
	h.credit += (limit - min(float64(inFlight), floor+1)) * elapsed.Seconds()
	if h.credit = min(max(h.credit, -latency.Seconds()), min(limit, 1)*latency.Seconds()/2); h.credit > 0 {
		return int(floor) + 1
	}
	return int(floor)
}
