package law

import (
	"math"
	"time"
)

const (
	// CPU and rates are too noisy to read over less than this.
	loadMemory = 300 * time.Millisecond
	// minBrake leaves a trickle, whose outcome shows when to let go.
	minBrake = 0.01
)

// brakes turn the signals into limits.
//
// Calls that report back hold memory and goroutines while they are in flight,
// so their number is braked; a shortage of CPU shows in their latency, and needs
// no brake. Of calls that do not report back only the rate is known, so that is
// braked, for any signal.
type brakes struct {
	onLevel, onRate [signalCount]brake
	// strict is how far each signal brakes in strict mode, from 0 for not at all.
	strict [signalCount]float64

	readAt              time.Duration
	admitted, unwatched int
	rate, unwatchedRate float64
	level               float64
	cpu                 Reading
}

func (b *brakes) observe(c Config, s Sample) {
	b.admitted += s.Admitted
	b.unwatched += s.Unwatched
	elapsed := s.Now - b.readAt
	if s.Load == nil || elapsed <= 0 && b.readAt > 0 {
		return
	}
	step := smoothing(elapsed, loadMemory)
	if elapsed > 0 {
		b.rate += step * (float64(b.admitted)/elapsed.Seconds() - b.rate)
		b.unwatchedRate += step * (float64(b.unwatched)/elapsed.Seconds() - b.unwatchedRate)
	}
	b.readAt, b.level, b.admitted, b.unwatched = s.Now, float64(s.InFlight), 0, 0

	readings := s.Load.Readings
	if readings[CPU].Known && b.cpu.Known {
		readings[CPU].Value = b.cpu.Value + step*(readings[CPU].Value-b.cpu.Value)
	}
	b.cpu = readings[CPU]

	gauges := [signalCount]gauge{
		CPU:        {max: c.Max[CPU], full: 1, suspect: s.Load.OwnCPU},
		Memory:     {max: c.Max[Memory], full: 1, early: true},
		Goroutines: {max: c.Max[Goroutines], early: true},
	}
	for signal, r := range readings {
		if !r.Known {
			b.onLevel[signal], b.onRate[signal], b.strict[signal] = brake{}, brake{}, 0
			continue
		}
		if Signal(signal) != CPU {
			b.onLevel[signal].read(gauges[signal], pressure{r.Value, float64(s.InFlight)}, s.Now, elapsed)
		}
		b.onRate[signal].read(gauges[signal], pressure{r.Value, b.unwatchedRate}, s.Now, elapsed)

		// Strict mode asks for no proof: the brake falls for as long as the signal is over.
		if r.Value > c.Max[signal] {
			b.strict[signal] += step / 2 * (1 - minBrake - b.strict[signal])
		} else {
			b.strict[signal] = max(0, b.strict[signal]-step/5)
		}
	}
}

// apply adds the brakes to limits, whose Threshold is set.
func (b *brakes) apply(c Config, limits *Limits) {
	slowTo := func(brake float64) { limits.Brake = min(limits.Brake, max(brake, minBrake)) }
	for signal := range signalCount {
		cause := CPUPressure + Cause(signal)
		if ceiling := b.onLevel[signal].ceiling; ceiling > 0 {
			limits.bind(cause, int(min(ceiling, math.MaxInt32)))
			if float64(limits.Concurrency) <= 1.1*b.level {
				slowTo(max(c.MinQPS, 1.25*b.rate) / limits.Threshold)
			}
		}
		if ceiling := b.onRate[signal].ceiling; ceiling > 0 {
			limits.bind(cause, 0)
			limits.BindsAll = true
			slowTo((ceiling + c.headroom()*(b.rate-b.unwatchedRate)) / limits.Threshold)
		}
		if c.Strict && b.strict[signal] > 0 {
			limits.bind(cause, 0)
			slowTo(1 - b.strict[signal])
		}
	}
}
