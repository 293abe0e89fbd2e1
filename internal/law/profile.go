package law

import (
	"math"
	"time"
)

// profile describes how unequal the service's calls are when they do not queue.
// It holds ratios only, which still hold when the whole service slows down.
type profile struct {
	mean, square average
	// logs are the means on the curve's scales, with stragglers cut as they are there.
	logs, inverses [views]average
}

func (p *profile) add(c Config, latency, cut time.Duration, memory float64) {
	p.mean.add(latency.Seconds(), memory)
	p.square.add(latency.Seconds()*latency.Seconds(), memory)
	for view := range views {
		p.logs[view].add(view.log(c, min(latency, cut)), memory)
		p.inverses[view].add(1/(min(latency, cut).Seconds()+view.offset(c)), memory)
	}
}

// stretch is the mean latency over the latency that the curve shows in a view.
func (p *profile) stretch(c Config, v view) float64 {
	if p.mean.count == 0 {
		return 1
	}
	return max(1, p.mean.mean/v.latency(c, p.logs[v].mean))
}

// longest is how much longer than the mean the calls are that do most of the work.
func (p *profile) longest() float64 {
	if p.mean.mean == 0 {
		return 1
	}
	return p.square.mean / (p.mean.mean * p.mean.mean)
}

// unevenness pictures the calls as half that many times quicker than the curve
// shows, and half as many times slower. A delay weighs more on the quick ones.
func (p *profile) unevenness(v view) float64 {
	geometricOverHarmonic := max(1, math.Exp(p.logs[v].mean)*p.inverses[v].mean)
	return geometricOverHarmonic + math.Sqrt(geometricOverHarmonic*geometricOverHarmonic-1)
}
