package adaptive

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/gate"
	"github.com/adaptived/adaptived/internal/law"
	"github.com/adaptived/adaptived/signals"
)

// readInterval is the usual time between readings of the signals. CPU time is
// counted too coarsely for a shorter one.
const readInterval = 100 * time.Millisecond

// loop is the control loop: it reads the signals and ticks the gate.
type loop struct {
	// crowded is set while goroutines queue for a processor.
	crowded  atomic.Bool
	shedding atomic.Bool
	reading  atomic.Pointer[signals.Reading]

	// The rest belongs to the loop's goroutine.
	limiter   *Limiter
	clock     func() time.Duration
	source    signals.Source
	scheduler *scheduler
	collector collector
	journal   journal

	readAt, breakersTickedAt time.Duration
	inFlightAtRead           int
}

func (p *loop) prepare(l *Limiter, clock func() time.Duration) {
	p.limiter, p.clock, p.source = l, clock, l.settings.source
	p.journal = journal{logger: l.settings.logger, observing: l.settings.mode == Observe}
	if p.source == nil {
		p.source = signals.Self()
	}
	l.breakers.Tick()
	l.gate.Tick(p.read(0))
	// Only a reading of this process has MemoryAhead.
	if l.settings.source == nil || p.reading.Load().MemoryAhead.Known {
		p.scheduler = newScheduler()
	}
}

func (p *loop) run(wake, stop <-chan struct{}) {
	timer := time.NewTimer(gate.TickInterval)
	defer timer.Stop()
	for {
		select {
		case <-stop:
			p.crowded.Store(false)
			p.collector.running.Wait()
			return
		case <-wake:
			// What is read before calls pile up cannot be blamed on them.
			p.readAt -= readInterval
			p.tick()
			timer.Reset(gate.TickInterval)
		case <-timer.C:
			timer.Reset(p.tick())
		}
	}
}

func (p *loop) tick() (next time.Duration) {
	l, now := p.limiter, p.clock()
	var load *law.Load
	// Calls that hold memory can fill it between two usual readings, so a
	// growing pile is watched at every tick.
	if now-p.readAt >= readInterval || l.gate.InFlight() > p.inFlightAtRead+p.inFlightAtRead/16+2 {
		load = p.read(now)
	}
	next = l.gate.Tick(load)
	if p.scheduler != nil {
		p.crowded.Store(p.scheduler.crowded(now) && next == gate.TickInterval)
	}
	if now-p.breakersTickedAt >= time.Second {
		p.breakersTickedAt = now
		l.breakers.Tick()
	}
	limits, counts := l.gate.Status()
	if load != nil && limits.Cause == law.MemoryPressure && l.settings.mode != Observe &&
		p.reading.Load().MemoryAhead.Value > l.settings.law.Max[law.Memory] {
		p.collector.collect(p.clock)
	}
	p.shedding.Store(p.journal.noteShedding(now, limits, counts))
	return next
}

func (p *loop) read(now time.Duration) *law.Load {
	reading := p.source.Read()
	p.readAt, p.inFlightAtRead = now, p.limiter.gate.InFlight()
	p.reading.Store(&reading)
	p.journal.noteSignals(reading)

	// Time spent waiting for a core counts as demand for CPU, so a service
	// that neighbours squeeze still shows as saturated.
	cpu := reading.CPU
	if reading.CPUWait.Known {
		cpu.Value += reading.CPUWait.Value
	}
	cpu.Value = min(cpu.Value, 1)
	memory := reading.Memory
	if reading.MemoryAhead.Known {
		memory = reading.MemoryAhead
	}
	// The host's figures, which hold the neighbours' too, have no CPUWait.
	load := &law.Load{OwnCPU: reading.CPUWait.Known && reading.CPU.Value > cpu.Value/2}
	load.Readings[law.CPU] = usable(cpu)
	load.Readings[law.Memory] = usable(memory)
	load.Readings[law.Goroutines] = usable(reading.Goroutines)
	return load
}

// usable guards the law against a user's own source.
func usable(v signals.Value) law.Reading {
	return law.Reading{Value: v.Value, Known: v.Known && v.Value >= 0 && !math.IsInf(v.Value, 0)}
}
