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
	loop adaptive.LoopStatus
	// The latencies are in seconds.
	median, p99, waitP99    float64
	cpu, memory, goroutines float64
}

// traffic is in calls a second. In observe mode limited, shed and cutOff are admitted too.
type traffic struct {
	offered, admitted, succeeded, failed float64
	limited, shed, cutOff                float64
}

func (t traffic) turnedAway() float64 { return t.limited + t.shed + t.cutOff }

func newSample(before, after *adaptive.Status, at time.Time, elapsed time.Duration) sample {
	rate := func(before, after uint64) float64 { return rise(before, after) / elapsed.Seconds() }
	was, is := before.Calls, after.Calls
	return sample{
		at: at,
		traffic: traffic{
			offered: rate(offered(before), offered(after)), admitted: rate(was.Admitted, is.Admitted),
			succeeded: rate(was.Succeeded, is.Succeeded), failed: rate(was.Failed, is.Failed),
			limited: rate(was.Limited, is.Limited), shed: rate(was.Shed, is.Shed), cutOff: rate(was.CutOff, is.CutOff),
		},
		loop:   after.LoopStatus,
		median: quantile(&before.Latency, &after.Latency, 0.5), p99: quantile(&before.Latency, &after.Latency, 0.99),
		waitP99: quantile(&before.PlaceWait, &after.PlaceWait, 0.99),
		cpu:     valueOf(after.CPU), memory: valueOf(after.Memory), goroutines: valueOf(after.Goroutines),
	}
}

// rise is 0 for a count that has started again.
func rise(before, after uint64) float64 { return float64(after - min(before, after)) }

// offered counts each call once: one that was only observed is among those allowed.
func offered(s *adaptive.Status) (calls uint64) {
	for _, d := range s.Decisions {
		if d.Result != "observe" {
			calls += d.Count
		}
	}
	return calls
}

func valueOf(v signals.Value) float64 {
	if !v.Known {
		return math.NaN()
	}
	return v.Value
}

// quantile is that of the durations added between two readings. It takes them to
// lie evenly within a bucket, and those past the last bound to lie on it.
func quantile(before, after *adaptive.Histogram, q float64) float64 {
	var rank float64
	for i := range after.Counts {
		rank += q * rise(before.Counts[i], after.Counts[i])
	}
	if rank == 0 {
		return math.NaN()
	}
	var lower float64
	for i, bound := range adaptive.HistogramBounds() {
		count := rise(before.Counts[i], after.Counts[i])
		if rank <= count {
			return lower + (bound.Seconds()-lower)*rank/count
		}
		rank, lower = rank-count, bound.Seconds()
	}
	return lower
}
