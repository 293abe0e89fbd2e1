package law

import (
	"math"
	"time"
)

// profileMemory is the least number of calls that a profile averages.
const profileMemory = 1024

// profile describes how unequal calls are when they do not queue. It yields
// ratios only, which still hold when the whole service slows down.
type profile struct {
	mean, square average
	// log and inverse have stragglers cut short, as they are on the curve.
	log, inverse average
}

func (p *profile) add(latency, cut time.Duration, inFlight int) {
	memory := float64(profileMemory + 4*inFlight)
	p.mean.add(latency.Seconds(), memory)
	p.square.add(latency.Seconds()*latency.Seconds(), memory)
	p.log.add(logOf(min(latency, cut)), memory)
	p.inverse.add(1/(min(latency, cut)+resolution).Seconds(), memory)
}

// stretch is the mean latency over the geometric mean, which the curve shows.
func (p *profile) stretch() float64 { return max(1, p.mean.mean/latencyOf(p.log.mean)) }

// longest is how much longer than the mean the calls are that do most of the work.
func (p *profile) longest() float64 {
	if p.mean.mean == 0 {
		return 1
	}
	return p.square.mean / (p.mean.mean * p.mean.mean)
}

// unevenness pictures the calls as half that many times quicker than the curve
// shows, and half as many times slower. A delay weighs more on the quick ones.
func (p *profile) unevenness() float64 {
	geometricOverHarmonic := max(1, math.Exp(p.log.mean)*p.inverse.mean)
	return geometricOverHarmonic + math.Sqrt(geometricOverHarmonic*geometricOverHarmonic-1)
}
