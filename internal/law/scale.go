package law

import (
	"math"
	"time"
)

const (
	// Levels are grouped into rungs 3% apart, up to about a million.
	rungStep = 0.03
	rungs    = 464
	// Below this rung there are more rungs than whole levels.
	denseRungs = 120

	// resolution is the least difference in latency that can matter.
	resolution = 100 * time.Microsecond
)

func rungOf(level int) int {
	return min(rungs-1, int(math.Log(float64(max(1, level)))/rungStep+0.5))
}

func levelOf(rung int) int { return int(math.Exp(float64(rung)*rungStep) + 0.5) }

// rungWidths holds, for each rung, how many rungs it stands for: 0 if no whole
// level falls on it, and otherwise the distance to the next that one does.
type rungWidths [rungs]uint8

func (w *rungWidths) fill() {
	for rung := 0; rung < rungs; rung += int(w[rung]) {
		if w[rung] = 1; rung < denseRungs {
			w[rung] = uint8(max(1, rungOf(levelOf(rung)+1)-rung))
		}
	}
}

// A view is a scale on which latencies are averaged: the logarithm of latency
// plus an offset. Where long and short calls share a queue, the short ones show
// it best and the long ones are noise. Where only the long ones queue, the
// short ones hide it. There is a view for each case, and the curve is read in
// the one that shows more.
type view int

const (
	relative view = iota // next to no offset, so each call counts by its own length
	absolute             // an offset of the allowance, so each millisecond counts alike
	views
)

func (v view) offset(c Config) float64 {
	if v == absolute {
		return c.Allowance.Seconds()
	}
	return resolution.Seconds()
}

func (v view) log(c Config, latency time.Duration) float64 {
	return math.Log(latency.Seconds() + v.offset(c))
}

// gain is how much of a small relative change in latency shows in the view.
func (v view) gain(c Config, latency float64) float64 { return latency / (latency + v.offset(c)) }

// latency turns a mean of logs back into seconds.
func (v view) latency(c Config, log float64) float64 {
	return max(math.Exp(log)-v.offset(c), time.Microsecond.Seconds())
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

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
