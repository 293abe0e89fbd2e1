package law

import (
	"iter"
	"math"
	"time"
)

const (
	// Levels are grouped into rungs 3% apart, up to about a million.
	rungStep = 0.03
	rungs    = 464
	// maxLevel is the highest limit that the curve can call for.
	maxLevel = 1_000_000
	// Below this rung there are more rungs than whole levels.
	denseRungs = 120

	// resolution is the least difference in latency that can matter.
	resolution = 100 * time.Microsecond
)

func rungOf(level int) int {
	return min(rungs-1, int(math.Log(float64(max(1, level)))/rungStep+0.5))
}

func levelOf(rung int) int { return int(math.Exp(float64(rung)*rungStep) + 0.5) }

// knees yields the rungs under top on which a whole level falls, each with the
// distance to the next.
func knees(top int) iter.Seq2[int, int] {
	return func(yield func(rung, width int) bool) {
		for rung, level := 0, 1; rung < top; level++ {
			next := rung + 1
			if rung < denseRungs {
				if next = rungOf(level + 1); next == rung {
					continue
				}
			}
			if !yield(rung, next-rung) {
				return
			}
			rung = next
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
