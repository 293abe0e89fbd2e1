package law

import "math"

// shape is a way that latency may climb above the knee. A queue delays all
// calls alike and keeps its throughput. In a service that thrashes, each call
// is slowed by a power of the crowding, and more calls get less done.
type shape struct {
	// queued is the share of a call's time that is spent at the bottleneck.
	queued float64
	power  float64
	// prior is how likely the shape is before anything is seen.
	prior float64
}

// steepestPower is that of the worst thrashing.
const steepestPower = 2

var shapes = [...]shape{
	{queued: 0.4, prior: 0.03}, {queued: 0.7, prior: 0.12}, {queued: 1, prior: 0.48}, {queued: 1.25, prior: 0.07},
	{power: 1.2, prior: 0.08}, {power: 1.5, prior: 0.15}, {power: steepestPower, prior: 0.07},
}

// growth is how many times its no-load latency a call takes at load times the
// knee. Near the knee, where it matters, a power is close to this cheaper form.
func (s shape) growth(load float64) float64 {
	excess := max(0, load-1)
	// A queue's latency rises at most in step with the load. Any steeper fit is an error in logBias.
	return 1 + min(1, s.queued)*excess + s.power*excess*(1+(s.power-1)*excess/(2+excess/2))
}

// logBias says how a rise in latency shows on the curve. That averages logarithms, in
// which a wait weighs more on the quick calls than on the long ones.
type logBias struct {
	// delay and slowdown are how much the curve magnifies a wait that is the
	// same for all calls, and one that is in proportion to each.
	delay, slowdown float64
	// unevenness is that of the profile.
	unevenness float64
}

func (l logBias) near(other logBias) bool {
	near := func(a, b float64) bool { return math.Abs(a-b) <= 0.05*a }
	return near(l.delay, other.delay) && near(l.slowdown, other.slowdown) && near(l.unevenness, other.unevenness)
}

// rises holds, for each shape, how far the curve has risen at each number of
// buckets above the knee.
type rises struct {
	logBias logBias
	byShape [len(shapes)][]float64
}

// cover fills the table up to distance.
func (r *rises) cover(distance int, l logBias) {
	stale := !l.near(r.logBias)
	if stale {
		r.logBias = l
	}
	for i, shape := range shapes {
		row := r.byShape[i]
		if stale {
			row = row[:0]
		}
		for d := len(row); d <= distance; d++ {
			logLoad := float64(d) * bucketStep
			delay := r.logBias.delay * shape.queued * math.Expm1(logLoad)
			slowed := 1 + r.logBias.slowdown*math.Expm1(shape.power*logLoad)
			row = append(row, math.Log((slowed+delay*r.logBias.unevenness)*(slowed+delay/r.logBias.unevenness))/2)
		}
		r.byShape[i] = row
	}
}

// fit sets the rise that a knee and a shape predict against the calls of h, by
// least squares with the no-load latency left free. It returns the sum of
// squares that they explain beyond a flat line, and the mean rise.
func (r *rises) fit(h *histogram, kneeBucket, shape int) (explained, meanRise float64) {
	if kneeBucket >= h.topBucket() {
		return 0, 0
	}
	var rises, squares, products float64
	mean, row := h.all.mean(), r.byShape[shape]
	for i := len(h.bins) - 1; i >= 0 && h.bins[i].bucket > kneeBucket; i-- {
		b := &h.bins[i]
		rise := row[b.bucket-kneeBucket]
		rises += b.calls * rise
		squares += b.calls * rise * rise
		products += (b.logs - b.calls*mean) * rise
	}
	meanRise = rises / h.all.calls
	return 2*products - squares + rises*meanRise, meanRise
}
