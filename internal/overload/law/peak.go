package law

import (
	"math"
	"slices"
	"time"
)

const (
	// A sample window ends after longWindow, or after shortWindow once it holds
	// enough successes to be exact or to prove the peak too low.
	shortWindow   = 100 * time.Millisecond
	longWindow    = time.Second
	enoughToCount = 400
	// peakSeconds is how long a rate counts as recent.
	peakSeconds = 10
)

// peak follows maxSuccessQPS: the highest rate of successes in any recent
// sample window.
type peak struct {
	// bySecond holds the best window of each recent second.
	bySecond [peakSeconds]float64
	clock    time.Duration
	value    float64

	window    time.Duration
	successes float64
}

// observe adds a sample and returns the peak. While frozen, old rates do not expire.
func (p *peak) observe(s Sample, elapsed time.Duration, frozen bool) float64 {
	if !frozen {
		from, to := p.clock/time.Second, (p.clock+elapsed)/time.Second
		for second := from + 1; second <= min(to, from+peakSeconds); second++ {
			p.bySecond[second%peakSeconds] = 0
			p.value = slices.Max(p.bySecond[:])
		}
		p.clock += elapsed
	}
	p.window += elapsed
	p.successes += float64(s.Succeeded)
	expected := p.value * p.window.Seconds()
	beaten := p.successes > max(20, expected+3*math.Sqrt(expected))
	if p.window >= longWindow || p.window >= shortWindow && (beaten || p.successes >= enoughToCount) {
		best := &p.bySecond[p.clock/time.Second%peakSeconds]
		*best = max(*best, p.successes/p.window.Seconds())
		p.value = max(p.value, *best)
		p.window, p.successes = 0, 0
	}
	return p.value
}
