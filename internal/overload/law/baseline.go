package law

import (
	"math"
	"time"
)

const (
	// baselineCalls is the memory of the baseline, which makes it exact to a few percent.
	baselineCalls = 256
	// A queue builds for a while before it is seen, so calls count as calm only
	// once one or two spans of this length have passed with no limit.
	calmSpan = time.Second
	// clearScore is the difference between two means, in standard deviations, that is not chance.
	clearScore = 3
	// leastPooled calls from cutbacks, one or many, are needed to check the baseline.
	leastPooled = 4
)

// baseline remembers the latency of calls that did not queue, as a mean of
// logarithms. It is lowered readily and raised only on evidence, or it would
// follow a queue upward.
type baseline struct {
	average
	// doubted says that it has just moved, and a deeper cutback may find it lower still.
	doubted bool
	// calmRate is the successes a second in the last calm, or 0 once it has been raised.
	calmRate float64

	// newer and older hold the calls of the last two calm spans, the newer begun at since.
	newer, older average
	since        time.Duration
	// agreedAt is when a calm span last agreed with the baseline.
	agreedAt time.Duration
	// pooled holds the calls of cutbacks that it has yet to be checked against.
	pooled average
}

// addCalm takes a call that was admitted with no limit in force. A slower span may be a
// queue that nobody has noticed, so it counts only once that has lasted for calmTime.
func (b *baseline) addCalm(at time.Duration, log float64, y yardstick) {
	if at-b.since >= calmSpan {
		if !b.older.exceeds(b.average, y.gap(), y.variance) {
			b.merge(b.older, baselineCalls)
			b.agreedAt = at
		} else if at-b.agreedAt > calmTime {
			b.average = b.older
		}
		b.older, b.newer, b.since = b.newer, average{}, at
	}
	b.newer.add(log, baselineCalls)
}

// dropLatest forgets the calls that came just before a queue was seen.
func (b *baseline) dropLatest() { b.newer, b.older = average{}, average{} }

// check takes the calls of a cutback, which may lower or refine the baseline, and reports whether
// they bear it out. Slower ones stay in pooled, since they may still have met a queue.
// fell says that latency fell with the cut, so the queue may not have emptied.
func (b *baseline) check(calls average, fell, shared bool, y yardstick) (holds bool) {
	if b.pooled.merge(calls, max(recentCalls, calls.count)); b.pooled.count < leastPooled {
		return false
	}
	chance := b.pooled.standardError(y.variance)
	switch {
	case b.count == 0:
		b.average, b.doubted = b.pooled, fell
	case b.exceeds(b.pooled, 0, y.variance) && (shared || b.exceeds(b.pooled, y.gap(), 0)):
		// These calls were picked for being quick, which is partly luck.
		b.average, b.doubted = b.pooled, true
		b.mean += chance
	case b.pooled.mean > b.mean+math.Hypot(chance, b.standardError(y.variance)):
		b.doubted = false
		return false
	default:
		b.doubted = b.doubted && b.pooled.mean < b.mean-chance
		// Under an own queue most cutbacks cut nothing, so they only help a baseline that has few calls.
		if shared || b.count < baselineCalls/4 {
			b.merge(b.pooled, baselineCalls)
		}
	}
	b.pooled = average{}
	return true
}

// raise takes the latency of a service that has become slower.
func (b *baseline) raise(log float64, doubted bool) {
	b.average, b.pooled, b.doubted, b.calmRate = average{log, recentCalls / 2}, average{}, doubted, 0
}

func (a *average) merge(other average, memory float64) {
	if other.count > 0 {
		a.count = min(a.count+other.count, memory)
		a.mean += (other.mean - a.mean) * min(1, other.count/a.count)
	}
}

// standardError is that of the mean. variance is that of one call.
func (a average) standardError(variance float64) float64 { return math.Sqrt(variance / a.count) }

// exceeds reports whether the calls of a are slower than those of b, by more than
// gap seconds and by more than chance.
func (a average) exceeds(b average, gap, variance float64) bool {
	return a.count > 0 && b.count > 0 && latencyOf(a.mean)-latencyOf(b.mean) > gap &&
		a.mean-b.mean > clearScore*math.Hypot(a.standardError(variance), b.standardError(variance))
}
