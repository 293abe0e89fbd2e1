package loadtest

import (
	"math"
	"slices"
	"time"
)

// leastVariation is assumed of a call's work even where latency is steadier:
// a constant network delay hides the work's own spread.
const leastVariation = 0.5

// baseline is how the target answers while it has room.
type baseline struct {
	// tail is the 95th percentile, by which a step has settled.
	median, mean, tail, p99 time.Duration
	// variation is the standard deviation of latency over its mean.
	variation float64
	// failed of sent requests did not succeed, whatever the load.
	failed, sent float64
	// bestThroughput is that of any step so far.
	bestThroughput float64
}

func newBaseline(latencies []time.Duration, failed, sent int) baseline {
	slices.Sort(latencies)
	b := baseline{
		median: quantile(latencies, 0.5), tail: quantile(latencies, 0.95), p99: quantile(latencies, 0.99),
		variation: leastVariation, failed: float64(failed), sent: float64(sent),
	}
	values := make([]float64, len(latencies))
	for i, latency := range latencies {
		values[i] = latency.Seconds()
	}
	if m := mean(values); m > 0 {
		b.mean = seconds(m)
		b.variation = max(leastVariation, math.Sqrt(squaredDeviations(values)/float64(len(values)))/m)
	}
	return b
}

func (b baseline) successShare() float64 { return 1 - b.failed/b.sent }

// chanceShortfall is by how many the successes of count requests at rate can fall short
// in a target that has room: more may be in flight at the end, or more may fail.
func (b baseline) chanceShortfall(rate, count float64) float64 {
	inFlight := rate * b.mean.Seconds()
	failures := count * b.successShare() * (1 - b.successShare()) * (1 + count/b.sent)
	return 1 + 2.5*math.Sqrt(inFlight+failures)
}

// relativeError is the standard error of a rate that was taken from count completions.
func (b baseline) relativeError(count float64) float64 { return b.variation / math.Sqrt(max(1, count)) }

func mean(values []float64) (m float64) {
	for _, v := range values {
		m += v / float64(len(values))
	}
	return m
}

func square(v float64) float64 { return v * v }

func squaredDeviations(values []float64) (sum float64) {
	m := mean(values)
	for _, v := range values {
		sum += square(v - m)
	}
	return sum
}
