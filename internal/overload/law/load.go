package law

import (
	"math"
	"time"
)

const (
	// CPU and rates are too noisy to read over less than this.
	loadMemory = 300 * time.Millisecond
	// CPU is spent soon after a call is admitted. Memory shows at a collection.
	cpuLag, heldLag = 100 * time.Millisecond, 300 * time.Millisecond
	// quietTime without a call means that the service is at rest.
	quietTime = 50 * time.Millisecond
	// minBrake leaves a trickle, whose outcome shows when to let go.
	minBrake     = 0.01
	saturatedCPU = 0.95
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
	missing             int
	// quiet is how long there has been no call, as of the step at steppedAt.
	quiet, steppedAt time.Duration
	cpu              Reading
}

func (b *brakes) observe(c Config, s Sample) {
	b.level, b.missing = float64(s.InFlight+s.Missing), s.Missing
	if b.quiet >= quietTime {
		// The first calls have had no time to cause what is read with them.
		b.level = 0
	}
	b.quiet, b.steppedAt = b.quiet+s.Now-b.steppedAt, s.Now
	if s.InFlight > 0 || s.Admitted > 0 {
		b.quiet = 0
	}
	b.admitted += s.Admitted
	b.unwatched += s.Unwatched
	elapsed := s.Now - b.readAt
	if s.Load == nil {
		return
	}
	readings, step := s.Load.Readings, smoothing(elapsed, loadMemory)
	if elapsed > 0 {
		unwatchedRate := float64(b.unwatched) / elapsed.Seconds()
		b.smoothCPU(c, readings[CPU], unwatchedRate, step)
		b.rate += step * (float64(b.admitted)/elapsed.Seconds() - b.rate)
		b.unwatchedRate += step * (unwatchedRate - b.unwatchedRate)
		b.readAt, b.admitted, b.unwatched = s.Now, 0, 0
	}
	readings[CPU] = b.cpu

	gauges := [signalCount]gauge{
		CPU:        {max: c.Max[CPU], full: 1, lag: cpuLag, own: s.Load.OwnCPU},
		Memory:     {max: c.Max[Memory], full: 1, lag: heldLag, fatal: true},
		Goroutines: {max: c.Max[Goroutines], lag: heldLag, fatal: true},
	}
	for signal, r := range readings {
		if !r.Known {
			b.onLevel[signal], b.onRate[signal], b.strict[signal] = brake{}, brake{}, 0
			continue
		}
		if Signal(signal) != CPU {
			b.onLevel[signal].read(gauges[signal], pressure{r.Value, b.level}, s.Now, elapsed)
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

func (b *brakes) smoothCPU(c Config, r Reading, unwatchedRate, step float64) {
	if !r.Known || !b.cpu.Known {
		b.cpu = r
		return
	}
	// A CPU that has just filled up cannot show how much more is asked of it,
	// but the rise in the rate can. Every moment of delay builds a backlog.
	if r.Value > saturatedCPU && b.cpu.Value < c.Max[CPU] && b.unwatchedRate > DefaultMinQPS {
		r.Value = max(r.Value, b.cpu.Value*unwatchedRate/b.unwatchedRate)
	}
	b.cpu.Value += step * (r.Value - b.cpu.Value)
}

// apply adds the brakes to limits, whose Threshold is set.
func (b *brakes) binding() bool {
	for signal := range signalCount {
		if b.onLevel[signal].binds || b.onRate[signal].binds {
			return true
		}
	}
	return false
}

func (b *brakes) apply(c Config, limits *Limits) {
	slowTo := func(brake float64) { limits.Brake = min(limits.Brake, max(brake, minBrake)) }
	for signal := range signalCount {
		cause := CPUPressure + Cause(signal)
		if on := &b.onLevel[signal]; on.binds {
			limits.bind(cause, max(1, int(min(on.ceiling, math.MaxInt32))-b.missing))
			slowTo(on.ceiling / max(b.level, 1))
		}
		if on := &b.onRate[signal]; on.binds {
			limits.bind(cause, 0)
			limits.BindsAll = true
			slowTo((on.allowed() + c.headroom()*max(0, b.rate-b.unwatchedRate)) / limits.Threshold)
		}
		if c.Strict && b.strict[signal] > 0 {
			limits.bind(cause, 0)
			slowTo(1 - b.strict[signal])
		}
	}
}
