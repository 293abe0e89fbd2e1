package gate

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/brake"
	"github.com/adaptived/adaptived/internal/overload/law"
)

const (
	// TickInterval is the time between ticks under traffic.
	TickInterval = 10 * time.Millisecond
	// After idleAfter with no traffic, ticks are idleInterval apart until the next call.
	idleAfter    = 100 * time.Millisecond
	idleInterval = time.Second

	// A slot may come free at any moment, but a retry at once would add to the overload.
	overloadRetryAfter = time.Second

	// demandTime is what demand is averaged over: enough ticks to smooth random
	// arrivals, and few enough to see a surge end within a second.
	demandTime = 250 * time.Millisecond
)

// tickState is what Tick keeps between steps of the law.
type tickState struct {
	law        law.Law
	sample     law.Sample
	last       Counts
	waited     uint64
	lastActive time.Duration
	epochStart time.Duration
	idle       atomic.Bool
	// demand is a moving average of the calls that come in a second.
	demand float64
}

// Counts are a Gate's totals. Admitted and Succeeded include the calls
// without feedback.
type Counts struct {
	InFlight                   int
	Admitted, NoFeedback, Shed uint64
	Succeeded, Failed, Ignored uint64
	// These split Admitted and Shed. The index is the priority plus one.
	AdmittedByPriority [priorities]uint64
	ShedByPriority     [Dispositions][priorities]uint64
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.InFlight += other.InFlight
	c.Admitted += other.Admitted
	c.NoFeedback += other.NoFeedback
	c.Shed += other.Shed
	c.Succeeded += other.Succeeded
	c.Failed += other.Failed
	c.Ignored += other.Ignored
	for p := range priorities {
		c.AdmittedByPriority[p] += other.AdmittedByPriority[p]
		for d := range Dispositions {
			c.ShedByPriority[d][p] += other.ShedByPriority[d][p]
		}
	}
}

// Status returns the limits in force, for calls in the law's own mode, and the totals so far.
func (g *Gate) Status() (law.Limits, Counts) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.modeOf(&Call{}).limits, g.countsLocked()
}

// SetLaw changes the law's settings from the next Tick on.
func (g *Gate) SetLaw(config law.Config) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.config.Law = config
	g.wakeLocked()
}

// InFlight is the number of calls that hold a slot.
func (g *Gate) InFlight() int { return g.slots.inFlight() }

func (g *Gate) countsLocked() Counts {
	ended := g.slots.ended()
	c := Counts{InFlight: g.slots.inFlight(), Failed: ended[Failure], Ignored: ended[Ignored]}
	for p := range priorities {
		for disposition := range Dispositions {
			c.ShedByPriority[disposition][p] = g.shed[disposition][p].Load()
			c.Shed += c.ShedByPriority[disposition][p]
		}
		c.AdmittedByPriority[p] = g.noFeedback[p].Load()
		c.NoFeedback += c.AdmittedByPriority[p]
	}
	c.Succeeded = ended[Success] + c.NoFeedback
	// Admissions are not counted, to spare each call an atomic add. The sum can
	// miss the calls that end while it is taken, but never goes back.
	g.admitted = max(g.admitted, c.Succeeded+c.Failed+c.Ignored+uint64(c.InFlight)+uint64(g.slots.missing.Load()))
	c.Admitted = g.admitted
	var others uint64
	for p := range priorities {
		if p != normalPriority {
			c.AdmittedByPriority[p] += g.slots.admitted(p)
			others += c.AdmittedByPriority[p]
		}
	}
	g.admittedNormal = max(g.admittedNormal, c.Admitted-min(others, c.Admitted))
	c.AdmittedByPriority[normalPriority] = g.admittedNormal
	return c
}

// Tick runs one step of the control law and applies its limits. load is nil
// unless the signals have just been read. It returns the time until the next
// Tick is due. Only one goroutine may call it.
func (g *Gate) Tick(load *brake.Load) time.Duration {
	config := g.takeSample(load)
	if timed := g.config.Timed; timed != nil {
		for _, call := range g.ticks.sample.Ended {
			timed(call.Latency)
		}
	}
	// The law may take a fraction of a millisecond, so calls go on meanwhile.
	g.ticks.law.Step(config, g.ticks.sample)
	adaptive, strict := g.ticks.law.InEachMode()
	return g.apply(adaptive, strict, config.Strict)
}

func (g *Gate) takeSample(load *brake.Load) law.Config {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, l, s := g.clock.nowLocked(), &g.ticks, &g.ticks.sample
	if now-l.epochStart >= max(g.config.LeaseTimeout, 10*g.adaptive.limits.NoLoad) {
		l.epochStart = now
		g.slots.nextEpoch()
		g.spared.slots.nextEpoch()
	}
	counts := g.countsLocked()
	elapsed := now - s.Now
	s.Now, s.InFlight, s.Load = now, counts.InFlight, load
	s.Wall = g.config.WallClock()
	s.Missing = int(g.slots.missing.Load())
	s.Admitted = int(counts.Admitted - l.last.Admitted)
	s.Succeeded = int(counts.Succeeded - l.last.Succeeded)
	s.Unwatched = int(counts.NoFeedback - l.last.NoFeedback)
	waited := g.adaptive.queue.pushed + g.strict.queue.pushed
	s.Shed = int(counts.Shed - l.last.Shed)
	s.Held = int(waited - l.waited)
	l.demand += (float64(s.Admitted+s.Shed) - l.demand*elapsed.Seconds()) / (demandTime + elapsed).Seconds()
	// A rate under the capacity refuses calls with slots to spare. That is a sign of
	// overload only while the service could not have done them all.
	if s.Shed > 0 && l.demand > g.adaptive.limits.Capacity {
		s.Held += s.Shed
		g.adaptive.queue.drain.stand(now)
	}
	g.spared.handOver(s)
	g.timings.handOver(s)
	if counts != l.last || g.waitingLocked() > 0 {
		l.lastActive = now
	}
	l.last, l.waited = counts, waited
	return g.config.Law
}

func (g *Gate) apply(adaptive, strict law.Limits, strictLaw bool) (next time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.nowLocked()
	g.strictLaw.Store(strictLaw)
	g.applyLocked(now, adaptive, strict)
	g.callsToTime.Store(int32(adaptive.TimeCalls))
	idle := now-g.ticks.lastActive >= idleAfter && g.waitingLocked() == 0
	if next = TickInterval; idle {
		next = idleInterval
	}
	g.ticks.idle.Store(idle)
	g.tickDue.Store(int64(now + next))
	return next
}

func (g *Gate) applyLocked(now time.Duration, adaptive, strict law.Limits) {
	// A call that the rate has just refused may not have read its wait yet.
	if spent := g.adaptive.apply(now, adaptive); !g.strict.apply(now, strict) && !spent {
		g.retryAfter.Store(int64(overloadRetryAfter))
	}
	g.serveQueuesLocked(now)
}

// Stop lifts the limits for good and admits the calls that wait. It follows the last Tick.
func (g *Gate) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	open := g.modeOf(&Call{}).limits
	open.Cause, open.Concurrency, open.BindsAll = law.Open, 0, false
	g.applyLocked(g.clock.nowLocked(), open, open)
	g.callsToTime.Store(0)
	g.ticks.idle.Store(false)
}

func (g *Gate) wakeLocked() {
	if g.ticks.idle.Load() {
		g.ticks.idle.Store(false)
		g.config.Wake()
	}
}
