package law

import "time"

// A view is a choice of calls. Where long and short calls share a queue, the
// short ones show it best. Where only the long ones queue, as when the rest
// come from a cache, the short ones hide it.
type view int

const (
	allCalls view = iota
	longCalls
)

// Calls with less variance than this are of one kind.
const unequalVariance = 1

// isLong reports whether a call is among the longCalls.
func isLong(latency, typical time.Duration) bool { return latency >= 2*typical }

// views keeps a curve for each view, and reads the one that shows more.
type views struct {
	curves [2]curve
	inUse  view
	// shown is how much of a rise each has lately shown.
	shown [2]float64
	// longShare is the share of calls that are long.
	longShare average
}

func (v *views) curve() *curve { return &v.curves[v.inUse] }

// of returns the curves that a call belongs on.
func (v *views) of(latency, typical time.Duration) []curve {
	if isLong(latency, typical) {
		return v.curves[:]
	}
	return v.curves[:longCalls]
}

// share is the share of calls that the curve in use holds.
func (v *views) share() float64 {
	if v.inUse == allCalls {
		return 1
	}
	return max(v.longShare.mean, 0.01)
}

// choose changes to the other view if that clearly shows more. holding says that a limit is in force.
func (v *views) choose(holding bool) {
	for i := range v.curves {
		_, _, explained := v.curves[i].recent.bestStep()
		v.shown[i] += (explained/v.curves[i].noise.ofMany() - v.shown[i]) / 8
	}
	// A limit that works makes the kinds more alike, and must not lose sight of their queue.
	if other := longCalls - v.inUse; !v.twoKinds() && (!holding || v.inUse == allCalls) {
		v.inUse = allCalls
	} else if v.shown[other] > 2*v.shown[v.inUse]+6 {
		v.inUse = other
	}
}

// twoKinds reports whether the long calls are a kind of their own, far more
// alike than calls in general. If they are only the tail of one kind, which of
// them count as long shifts with the latency, and their curve misleads.
func (v *views) twoKinds() bool {
	all, long := &v.curves[allCalls], &v.curves[longCalls]
	share, variance := v.longShare.mean, all.noise.variance()
	if variance < unequalVariance || long.noise.variance() > variance/4 || long.recent.all.calls == 0 {
		return false
	}
	// Long calls that slow down while the rest do not cannot be the tail of the same kind.
	if v.shown[longCalls] > 8*v.shown[allCalls]+16 {
		return true
	}
	// Splitting one bell curve explains at most 64% of its variance.
	gap := long.recent.all.mean() - all.recent.all.mean()
	return gap*gap*share > 0.7*variance*(1-share)
}
