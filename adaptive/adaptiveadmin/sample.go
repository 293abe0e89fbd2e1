package adaptiveadmin

import (
	"math"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

// sample is one second of a Limiter. What is not known is NaN.
type sample struct {
	at time.Time
	traffic
	byPriority [priorities]share
	loop       adaptive.LoopStatus
	// The latencies are in seconds.
	median, p99, waitP99    float64
	cpu, memory, goroutines float64
}

// traffic is in calls a second. In observe mode limited, shed and breakerOpen are admitted too.
type traffic struct {
	offered, admitted, succeeded, failed float64
	limited, shed, breakerOpen           float64
}

const priorities = int(adaptive.Critical-adaptive.Low) + 1

// share is how many calls were offered, and how many of those were refused or would have been.
type share struct{ offered, refused float64 }

func (t traffic) refused() float64 { return t.limited + t.shed + t.breakerOpen }

func newSample(before, after *adaptive.Status, at time.Time, elapsed time.Duration) sample {
	rate := func(before, after uint64) float64 { return rise(before, after) / elapsed.Seconds() }
	was, is := before.Calls, after.Calls
	s := sample{
		at: at,
		traffic: traffic{
			admitted: rate(was.Admitted, is.Admitted), succeeded: rate(was.Succeeded, is.Succeeded), failed: rate(was.Failed, is.Failed),
			limited: rate(was.Limited, is.Limited), shed: rate(was.Shed, is.Shed), breakerOpen: rate(was.CutOff, is.CutOff),
		},
		loop:   after.LoopStatus,
		median: quantile(&before.Latency, &after.Latency, 0.5), p99: quantile(&before.Latency, &after.Latency, 0.99),
		waitP99: quantile(&before.SlotWait, &after.SlotWait, 0.99),
		cpu:     valueOf(after.CPU), memory: valueOf(after.Memory), goroutines: valueOf(after.Goroutines),
	}
	earlier := countByPriority(before)
	for i, calls := range countByPriority(after) {
		s.byPriority[i] = share{calls.offered - earlier[i].offered, calls.refused - earlier[i].refused}
		s.offered += s.byPriority[i].offered / elapsed.Seconds()
	}
	return s
}

// countByPriority counts each call once: one that was only observed is among those allowed.
func countByPriority(s *adaptive.Status) (calls [priorities]share) {
	for _, d := range s.Decisions {
		of := &calls[d.Priority-adaptive.Low]
		if d.Result != "observe" {
			of.offered += float64(d.Count)
		}
		if d.Result != "allow" {
			of.refused += float64(d.Count)
		}
	}
	return calls
}

// rise is 0 for a count that has started again.
func rise(before, after uint64) float64 { return float64(after - min(before, after)) }

func valueOf(v signals.Value) float64 {
	if !v.Known {
		return math.NaN()
	}
	return v.Value
}

// quantile is that of the durations added between two readings. It takes them to
// lie evenly within a bucket, and those past the last bound to lie on it.
func quantile(before, after *adaptive.Histogram, q float64) float64 {
	var target float64
	for i := range after.Counts {
		target += q * rise(before.Counts[i], after.Counts[i])
	}
	if target == 0 {
		return math.NaN()
	}
	var lower float64
	for i, bound := range adaptive.HistogramBounds() {
		count := rise(before.Counts[i], after.Counts[i])
		if target <= count {
			return lower + (bound.Seconds()-lower)*target/count
		}
		target, lower = target-count, bound.Seconds()
	}
	return lower
}
