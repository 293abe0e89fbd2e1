package law

import (
	"iter"
	"math"
	"time"
)

const (
	// Concurrencies are grouped into buckets 3% apart, up to about a million.
	bucketStep = 0.03
	buckets    = 464
	// maxConcurrency is the highest limit that the curve can call for.
	maxConcurrency = 1_000_000
	// Below this bucket there are more buckets than whole concurrencies.
	denseBuckets = 120

	// resolution is the least difference in latency that can matter.
	resolution = 100 * time.Microsecond
)

func bucketOf(concurrency int) int {
	return min(buckets-1, int(math.Log(float64(max(1, concurrency)))/bucketStep+0.5))
}

func concurrencyOf(bucket int) int { return int(math.Exp(float64(bucket)*bucketStep) + 0.5) }

// knees yields the buckets under top on which a whole concurrency falls, each with the
// distance to the next.
func knees(top int) iter.Seq2[int, int] {
	return func(yield func(bucket, width int) bool) {
		for bucket, concurrency := 0, 1; bucket < top; concurrency++ {
			next := bucket + 1
			if bucket < denseBuckets {
				if next = bucketOf(concurrency + 1); next == bucket {
					continue
				}
			}
			if !yield(bucket, next-bucket) {
				return
			}
			bucket = next
		}
	}
}

// logOf puts a latency on the curve's scale. On it each call counts by its own
// length, so a few long ones do not drown the rest.
func logOf(latency time.Duration) float64 { return math.Log((latency + resolution).Seconds()) }

// latencyOf turns a mean of logs back into seconds.
func latencyOf(log float64) float64 {
	return max(math.Exp(log)-resolution.Seconds(), time.Microsecond.Seconds())
}

// seconds stops at about three years, so that sums of its results cannot overflow.
func seconds(s float64) time.Duration { return time.Duration(min(s, 1e8) * float64(time.Second)) }

// smoothing is the weight that a moving average over memory gives to elapsed.
func smoothing(elapsed, memory time.Duration) float64 {
	return -math.Expm1(-elapsed.Seconds() / memory.Seconds())
}

// average is the mean of about the last so many values.
type average struct{ mean, count float64 }

func (a *average) add(value, memory float64) {
	a.count = min(a.count+1, memory)
	a.mean += (value - a.mean) / a.count
}

// after is the mean if it is taken to start from guess, counted as weight values.
func (a average) after(guess, weight float64) float64 {
	return (a.mean*a.count + guess*weight) / (a.count + weight)
}
