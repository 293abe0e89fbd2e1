package overload

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/brake"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/signals"
)

// readInterval is the usual time between readings of the signals. CPU time is
// counted too coarsely for a shorter one.
const readInterval = 100 * time.Millisecond

// loop is the control loop: it reads the signals and ticks each pool's gate.
type loop struct {
	// crowded is set while goroutines queue for a processor.
	crowded atomic.Bool
	reading atomic.Pointer[signals.Reading]

	startedAt      time.Time
	wake, stopping chan struct{}
	running        sync.WaitGroup

	// The rest belongs to the loop's goroutine.
	controller *Controller
	source     signals.Source
	scheduler  *scheduler
	collector  collector
	log        signalLog
	maxDelay   time.Duration
	maxMemory  float64

	load           *brake.Load
	readAt         time.Duration
	inFlightAtRead int
}

func (l *loop) clock() time.Duration { return time.Since(l.startedAt) }

func (l *loop) start(c *Controller, settings law.Config) {
	l.controller, l.source, l.log.logger = c, c.config.Source, c.config.Logger
	l.maxDelay, l.maxMemory = settings.Allowance, settings.Max[brake.Memory]
	l.wake, l.stopping = make(chan struct{}, 1), make(chan struct{})
	if l.source == nil {
		l.source = signals.Self()
	}
	c.Main.Gate.Tick(l.read(0))
	// The scheduler matters only if the service is this process, which is the
	// only source that knows MemoryAhead.
	if c.config.Source == nil || l.reading.Load().MemoryAhead.Known {
		l.scheduler = newScheduler()
	}
	l.running.Go(l.run)
}

func (l *loop) stop() {
	close(l.stopping)
	l.running.Wait()
	l.collector.running.Wait()
	l.crowded.Store(false)
}

// wakeFor has a pool ticked now, and not at the slow pace of an idle one.
func (l *loop) wakeFor(pool *Pool) {
	pool.woken.Store(true)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *loop) run() {
	timer := time.NewTimer(gate.TickInterval)
	defer timer.Stop()
	for {
		select {
		case <-l.stopping:
			return
		case <-l.wake:
			timer.Reset(l.tick(true))
		case <-timer.C:
			timer.Reset(l.tick(false))
		}
	}
}

func (l *loop) tick(woken bool) (next time.Duration) {
	now := l.clock()
	// Read when traffic resumes, for a baseline that its calls have not raised yet.
	// And read at every tick while calls pile up, since they can fill the memory
	// between two usual readings.
	if woken || now-l.readAt >= readInterval || l.inFlight() > l.inFlightAtRead+l.inFlightAtRead/16+2 {
		l.load = l.read(now)
	}
	next, busy, harmlessDelay := time.Duration(math.MaxInt64), false, l.maxDelay/50
	var admitted uint64
	for _, pool := range *l.controller.pools.Load() {
		before := pool.counts.Admitted
		l.tickPool(pool, now)
		if next = min(next, pool.dueAt-now); pool.Outgoing {
			continue
		}
		busy = busy || pool.dueAt-now <= gate.TickInterval
		admitted += pool.counts.Admitted - before
		if pool.Binding.Load() {
			harmlessDelay = 0
		}
	}
	if l.scheduler != nil {
		l.crowded.Store(l.scheduler.crowded(now, admitted, harmlessDelay) && busy)
	}
	return next
}

func (l *loop) tickPool(pool *Pool, now time.Duration) {
	woken := pool.woken.Swap(false)
	// A pool that is nearly due goes now, so that pools come to share their ticks.
	if !woken && now < pool.dueAt-gate.TickInterval/2 {
		return
	}
	var load *brake.Load
	if !pool.Outgoing && pool.loadSeen != l.load {
		load, pool.loadSeen = l.load, l.load
	}
	next := pool.Gate.Tick(load)
	if woken {
		// The call that woke the gate may not have been counted yet.
		next = gate.TickInterval
	}
	pool.dueAt = now + next

	limits, counts := pool.Gate.Status()
	if counts != pool.counts || counts.InFlight > 0 || woken {
		pool.usedAt = now
	}
	pool.counts = counts
	pool.Binding.Store(limits.Cause != law.Open)
	observing := pool.observing.Load()
	if load != nil && limits.Cause == law.MemoryPressure && !observing &&
		l.reading.Load().MemoryAhead.Value > l.maxMemory {
		l.collector.collect(l.clock)
	}
	pool.Shedding.Store(pool.log.update(now, limits, counts, observing))
	if pool.expired(now) {
		l.controller.remove(pool)
	}
}

// inFlight counts the calls that this process is working on.
func (l *loop) inFlight() (total int) {
	for _, pool := range *l.controller.pools.Load() {
		if !pool.Outgoing {
			total += pool.Gate.InFlight()
		}
	}
	return total
}

func (l *loop) read(now time.Duration) *brake.Load {
	reading := l.source.Read()
	l.readAt, l.inFlightAtRead = now, l.inFlight()
	l.reading.Store(new(reading))
	l.log.update(reading)
	if l.scheduler != nil {
		// Refusing a call that waits here would not end its goroutine, and braking would make more wait.
		for _, pool := range *l.controller.pools.Load() {
			reading.Goroutines.Value = max(0, reading.Goroutines.Value-float64(pool.Gate.Waiting()))
		}
	}
	return loadOf(reading)
}

// loadOf is the part of a reading that may brake: what is the service's own.
func loadOf(reading signals.Reading) *brake.Load {
	if reading.Unattributed {
		return &brake.Load{}
	}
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
	// Neighbours may be the cause if it is mostly waiting, or if the figure is that
	// of signals.Host, which has no CPUWait.
	load := &brake.Load{OwnCPU: reading.CPUWait.Known && reading.CPU.Value > cpu.Value/2}
	load.Readings[brake.CPU] = usable(cpu)
	load.Readings[brake.Memory] = usable(memory)
	load.Readings[brake.Goroutines] = usable(reading.Goroutines)
	return load
}

// usable drops the values that the law cannot take, which a user's own source may give.
func usable(v signals.Value) brake.Reading {
	return brake.Reading{Value: v.Value, Known: v.Known && v.Value >= 0 && !math.IsInf(v.Value, 0)}
}
