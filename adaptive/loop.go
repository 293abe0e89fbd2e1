package adaptive

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/signals"
)

// readInterval is the usual time between readings of the signals. CPU time is
// counted too coarsely for a shorter one.
const readInterval = 100 * time.Millisecond

// sweepParts is how many seconds it takes to sweep all the keys.
const sweepParts = 16

// loop is the control loop: it reads the signals and ticks each pool's gate.
type loop struct {
	// crowded is set while goroutines queue for a processor.
	crowded atomic.Bool
	reading atomic.Pointer[signals.Reading]

	// The rest belongs to the loop's goroutine.
	limiter   *Limiter
	start     time.Time
	source    signals.Source
	scheduler *scheduler
	collector collector
	journal   signalJournal

	load           *law.Load
	readAt         time.Duration
	inFlightAtRead int
}

func (p *loop) clock() time.Duration { return time.Since(p.start) }

func (p *loop) prepare(l *Limiter) {
	p.limiter, p.start, p.source = l, time.Now(), l.settings.source
	p.journal.logger = l.settings.logger
	if p.source == nil {
		p.source = signals.Self()
	}
	l.unlisted.breakers.Tick()
	l.pools.main.gate.Tick(p.read(0))
	// Only a reading of this process has MemoryAhead.
	if l.settings.source == nil || p.reading.Load().MemoryAhead.Known {
		p.scheduler = newScheduler()
	}
}

func (p *loop) run(stop <-chan struct{}) {
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	upkeep.Go(func() { p.limiter.keepUp(stop) })
	timer := time.NewTimer(gate.TickInterval)
	defer timer.Stop()
	for {
		select {
		case <-stop:
			p.crowded.Store(false)
			p.collector.running.Wait()
			return
		case <-p.limiter.pools.wake:
			timer.Reset(p.tick(true))
		case <-timer.C:
			timer.Reset(p.tick(false))
		}
	}
}

// keepUp does what may take milliseconds, which would delay a tick.
func (l *Limiter) keepUp(stop <-chan struct{}) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
			l.eachBreakerSet((*breaker.Set).Tick)
			l.keys.Sweep(sweepParts)
			l.records.refusedKeys.Step()
		}
	}
}

func (p *loop) tick(woken bool) (next time.Duration) {
	now := p.clock()
	// What is read before calls pile up cannot be blamed on them. And calls that
	// hold memory can fill it between two usual readings, so a growing pile is
	// watched at every tick.
	if woken || now-p.readAt >= readInterval || p.inFlight() > p.inFlightAtRead+p.inFlightAtRead/16+2 {
		p.load = p.read(now)
	}
	next, busy, harmless := time.Duration(math.MaxInt64), false, p.limiter.settings.law.Allowance/50
	var admitted uint64
	for _, pool := range *p.limiter.pools.all.Load() {
		before := pool.counts.Admitted
		p.tickPool(pool, now)
		if next = min(next, pool.dueAt-now); pool.outgoing {
			continue
		}
		busy = busy || pool.dueAt-now <= gate.TickInterval
		admitted += pool.counts.Admitted - before
		if pool.binding {
			harmless = 0
		}
	}
	if p.scheduler != nil {
		p.crowded.Store(p.scheduler.crowded(now, admitted, harmless) && busy)
	}
	return next
}

func (p *loop) tickPool(pool *pool, now time.Duration) {
	woken := pool.woken.Swap(false)
	// A pool that is nearly due goes now, so that pools come to share their ticks.
	if !woken && now < pool.dueAt-gate.TickInterval/2 {
		return
	}
	var load *law.Load
	if !pool.outgoing && pool.loadSeen != p.load {
		load, pool.loadSeen = p.load, p.load
	}
	next := pool.gate.Tick(load)
	if woken {
		// The call that woke the gate may not have been counted yet.
		next = gate.TickInterval
	}
	pool.dueAt = now + next

	limits, counts := pool.gate.Status()
	if counts != pool.counts || counts.InFlight > 0 || woken {
		pool.usedAt = now
	}
	pool.counts, pool.binding = counts, limits.Cause != law.Open
	observing := pool.observing.Load()
	if load != nil && limits.Cause == law.MemoryPressure && !observing &&
		p.reading.Load().MemoryAhead.Value > p.limiter.settings.law.Max[law.Memory] {
		p.collector.collect(p.clock)
	}
	pool.shedding.Store(pool.journal.noteShedding(now, limits, counts, observing))
	if unused := now - pool.usedAt; pool.retired.Load() && unused >= forgetRetiredAfter || pool.outgoing && unused >= forgetDestinationAfter {
		p.limiter.pools.remove(pool)
	}
}

// inFlight counts the calls that this process is working on.
func (p *loop) inFlight() (total int) {
	for _, pool := range *p.limiter.pools.all.Load() {
		if !pool.outgoing {
			total += pool.gate.InFlight()
		}
	}
	return total
}

func (p *loop) read(now time.Duration) *law.Load {
	reading := p.source.Read()
	p.readAt, p.inFlightAtRead = now, p.inFlight()
	p.reading.Store(&reading)
	p.journal.note(reading)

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
