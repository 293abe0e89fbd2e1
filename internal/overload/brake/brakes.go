// Package brake takes back the growth in work that drives CPU, memory or goroutines
// over their maximum. It reads no clock and keeps no goroutine.
package brake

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
	// Under leastRate calls a second, a rise in the rate may be chance.
	leastRate = 10
)

// Brakes turn the signals into limits. The zero value is ready for use.
//
// Calls that report back hold memory and goroutines while they are in flight,
// so their number is braked; a shortage of CPU shows in their latency, and needs
// no brake. Of calls that do not report back only the rate is known, so that is
// braked, for any signal.
type Brakes struct {
	onLevel, onRate [signalCount]brake
	// strict is how far each signal brakes in strict mode, from 0 for not at all.
	strict [signalCount]float64

	readAt              time.Duration
	admitted, unwatched int
	rate, unwatchedRate float64
	level               float64
	missing, parked     int
	// quiet is how long there has been no call, as of the step at steppedAt.
	quiet, steppedAt time.Duration
	cpu              Reading
}

// Observe takes the next sample.
func (b *Brakes) Observe(most Maxima, s Sample) {
	b.level, b.missing, b.parked = float64(s.InFlight+s.Missing), s.Missing, s.Parked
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
		b.smoothCPU(most, readings[CPU], unwatchedRate, step)
		b.rate += step * (float64(b.admitted)/elapsed.Seconds() - b.rate)
		b.unwatchedRate += step * (unwatchedRate - b.unwatchedRate)
		b.readAt, b.admitted, b.unwatched = s.Now, 0, 0
	}
	readings[CPU] = b.cpu

	gauges := [signalCount]gauge{
		CPU:        {max: most[CPU], full: 1, lag: cpuLag, own: s.Load.OwnCPU},
		Memory:     {max: most[Memory], full: 1, lag: heldLag, fatal: true},
		Goroutines: {max: most[Goroutines], lag: heldLag, fatal: true},
	}
	for signal, r := range readings {
		if !r.Known {
			b.onLevel[signal], b.onRate[signal], b.strict[signal] = brake{}, brake{}, 0
			continue
		}
		if Signal(signal) != CPU {
			b.onLevel[signal].read(gauges[signal], pressure{r.Value, b.levelFor(Signal(signal))}, s.Now, elapsed)
		}
		b.onRate[signal].read(gauges[signal], pressure{r.Value, b.unwatchedRate}, s.Now, elapsed)

		// Strict mode asks for no proof: the brake falls for as long as the signal is over.
		if r.Value > most[signal] {
			b.strict[signal] += step / 2 * (1 - minBrake - b.strict[signal])
		} else {
			b.strict[signal] = max(0, b.strict[signal]-step/5)
		}
	}
}

func (b *Brakes) smoothCPU(most Maxima, r Reading, unwatchedRate, step float64) {
	if !r.Known || !b.cpu.Known {
		b.cpu = r
		return
	}
	// A CPU that has just filled up cannot show how much more is asked of it,
	// but the rise in the rate can. Every moment of delay builds a backlog.
	if r.Value > saturatedCPU && b.cpu.Value < most[CPU] && b.unwatchedRate > leastRate {
		r.Value = max(r.Value, b.cpu.Value*unwatchedRate/b.unwatchedRate)
	}
	b.cpu.Value += step * (r.Value - b.cpu.Value)
}

// levelFor is the calls in flight that may be blamed for a signal. The goroutines
// of parked calls cost only their memory, which has its own brake.
func (b *Brakes) levelFor(signal Signal) float64 {
	if signal == Goroutines {
		return max(0, b.level-float64(b.parked))
	}
	return b.level
}

// BindingOn reports whether a signal's brake holds the calls in flight.
func (b *Brakes) BindingOn(signal Signal) bool { return b.onLevel[signal].binds }

// Binding reports whether any brake holds, outside the strict mode.
func (b *Brakes) Binding() bool {
	for signal := range signalCount {
		if b.onLevel[signal].binds || b.onRate[signal].binds {
			return true
		}
	}
	return false
}

// Limits is what the brakes ask for.
type Limits struct {
	// Binds says that any brake does, and Signal is that of the tightest.
	Binds  bool
	Signal Signal
	// Concurrency is the most calls that may be in flight, or 0 for no limit.
	Concurrency int
	// Factor is the part of the threshold that may be admitted, in (0, 1].
	Factor float64
	// BindsAll is set when the rate also binds calls that never report back.
	BindsAll bool
}

// Limits returns the limits for a threshold in calls a second. Calls that report back
// keep headroom times their rate. strict brakes with no proof that the work is the cause.
func (b *Brakes) Limits(threshold, headroom float64, strict bool) Limits {
	limits := Limits{Factor: 1}
	bind := func(signal Signal, factor float64) {
		if !limits.Binds {
			limits.Binds, limits.Signal = true, signal
		}
		limits.Factor = min(limits.Factor, max(factor, minBrake))
	}
	for signal := range signalCount {
		if on := &b.onLevel[signal]; on.binds {
			bind(signal, on.ceiling/max(b.levelFor(signal), 1))
			if calls := max(1, int(min(on.ceiling, math.MaxInt32))-b.missing); limits.Concurrency == 0 || calls < limits.Concurrency {
				limits.Signal, limits.Concurrency = signal, calls
			}
		}
		if on := &b.onRate[signal]; on.binds {
			bind(signal, (on.allowed()+headroom*max(0, b.rate-b.unwatchedRate))/threshold)
			limits.BindsAll = true
		}
		if strict && b.strict[signal] > 0 {
			bind(signal, 1-b.strict[signal])
		}
	}
	return limits
}
