package chart

import (
	"math"
	"strconv"
	"strings"
)

// Unit says what a number measures, and so how it is written.
type Unit uint8

// The units.
const (
	Number    Unit = iota // 1.2k
	PerSecond             // 1.2k/s
	Seconds               // 12 ms
	Fraction              // 85%
	Times                 // 1.5×
	Ago                   // seconds from now, so not above 0: −2 min
)

// Format writes v with three significant digits, and a dash if it is not finite.
func (u Unit) Format(v float64) string {
	if !finite(v) {
		return "–"
	}
	switch u {
	case PerSecond:
		return abridged(v) + "/s"
	case Seconds:
		return duration(v)
	case Fraction:
		return digits(100*v) + "%"
	case Times:
		return digits(v) + "×"
	case Ago:
		if v == 0 {
			return "now"
		} else if math.Mod(v, 60) == 0 {
			return "−" + digits(-v/60) + " min"
		}
		return "−" + duration(-v)
	default:
		return abridged(v)
	}
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func rounded(v float64) float64 {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64)
	return v
}

func digits(v float64) string {
	return strings.Replace(strconv.FormatFloat(rounded(v)+0, 'f', -1, 64), "-", "−", 1)
}

func abridged(v float64) string {
	switch size := math.Abs(rounded(v)); {
	case size >= 1e12:
		return strconv.FormatFloat(v, 'g', 3, 64)
	case size >= 1e9:
		return digits(v/1e9) + "G"
	case size >= 1e6:
		return digits(v/1e6) + "M"
	case size >= 1e3:
		return digits(v/1e3) + "k"
	}
	return digits(v)
}

func duration(seconds float64) string {
	switch size := math.Abs(rounded(seconds)); {
	case size == 0:
		return "0"
	case size < 1e-3:
		return digits(seconds*1e6) + " µs"
	case size < 1:
		return digits(seconds*1e3) + " ms"
	}
	return digits(seconds) + " s"
}

// Axis is the horizontal direction of a [Plot].
type Axis struct {
	Label    string
	Unit     Unit
	Min, Max float64
}

// scale places values on an axis.
type scale struct {
	unit           Unit
	min, max, step float64
}

// newScale cuts a range into at most about so many steps.
func newScale(unit Unit, low, high float64, steps int) scale {
	if math.IsNaN(low) || math.IsNaN(high) {
		low, high = 0, 1
	}
	// Keep the range, and the arithmetic on it, within what a float can tell apart.
	const largest, finest = 1e18, 1e-9
	low, high = max(-largest, min(low, largest)), max(-largest, min(high, largest))
	if high-low <= finest*max(1, math.Abs(low)) {
		high = low + max(1, math.Abs(low))
	}
	return scale{unit, low, high, roundStep((high-low)/float64(steps), unit)}
}

// roundStep is the first round number from least upward.
func roundStep(least float64, u Unit) float64 {
	if u == Ago && least > 10 {
		for _, step := range []float64{15, 30, 60, 120, 300} {
			if step >= least {
				return step
			}
		}
	}
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 2.5, 5} {
		// A step of 2.5 itself would put halves on an axis of counts.
		if step := factor * power; step >= least*(1-slack) && step != 2.5 {
			return step
		}
	}
	return 10 * power
}

// slack forgives the error of a division that should come out whole.
const slack = 1e-9

// widened ends at ticks.
func (s scale) widened() scale {
	s.min, s.max = math.Floor(s.min/s.step+slack)*s.step, math.Ceil(s.max/s.step-slack)*s.step
	return s
}

func (s scale) ticks() []float64 {
	var ticks []float64
	for i := math.Ceil(s.min/s.step - slack); i <= s.max/s.step+slack; i++ {
		ticks = append(ticks, i*s.step)
	}
	return ticks
}

func (s scale) holds(v float64) bool { return v >= s.min && v <= s.max }

// share is 0 at the minimum and 1 at the maximum, and goes no further.
func (s scale) share(v float64) float64 { return max(0, min((v-s.min)/(s.max-s.min), 1)) }
