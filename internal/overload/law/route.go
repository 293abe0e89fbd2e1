package law

import (
	"sync/atomic"
	"time"
)

// A Lane is the routes that one limit holds back. While the limits are not
// Selective, every call is in lane 0. So is any call whose route has no baseline.
type Lane int

const (
	// Lanes is how many bottlenecks a pool tells apart.
	Lanes = 8
	// Spared stands for the routes that no limit holds back.
	Spared Lane = Lanes
)

// A route's no-load latency is known after leastBaselineCalls, and follows a change over baselineMemory.
const (
	leastBaselineCalls = 8
	baselineMemory     = 30 * time.Second
)

// Route is what one Law knows of one route. Lane and Weight may be called during a Step.
type Route struct {
	lane   atomic.Int32
	weight atomic.Uint32
	// placed says that the route is no longer in lane 0 just for want of a baseline.
	placed bool
	// cleared has a bit for each lane whose delay the route was seen not to share.
	cleared laneSet

	// logLatency and variance are those of the route's calls in calm times.
	logLatency, variance float64
	calls                float64
	learnedAt            time.Duration

	evidence routeEvidence
	streams  streams
}

// Lane is where the route's calls belong while the limits are Selective. r may be nil.
func (r *Route) Lane() Lane {
	if r == nil {
		return 0
	}
	return Lane(r.lane.Load())
}

// Weight is how much of its bottleneck's time the route takes. r may be nil.
func (r *Route) Weight() Weight {
	if r == nil {
		return Heavy
	}
	return Weight(r.weight.Load())
}

func (r *Route) setWeight(w Weight) { r.weight.Store(uint32(w)) }

func (r *Route) moveTo(lane Lane) {
	r.placed = true
	r.lane.Store(int32(lane))
}

func (r *Route) hasBaseline() bool { return r != nil && r.calls >= leastBaselineCalls }

// baselineWeight is the weight in a baseline of the last of so many calls, which came elapsed after the one before.
func baselineWeight(calls float64, elapsed time.Duration) float64 {
	return max(1/calls, min(float64(elapsed)/float64(baselineMemory), 1.0/leastBaselineCalls))
}

func (r *Route) learn(latency, now time.Duration) {
	r.calls++
	weight := baselineWeight(r.calls, now-r.learnedAt)
	deviation := logOf(latency) - r.logLatency
	r.logLatency += weight * deviation
	r.variance = (1 - weight) * (r.variance + weight*deviation*deviation)
	r.learnedAt = now
	if r.calls == leastBaselineCalls && !r.placed {
		r.moveTo(Spared)
	}
}
