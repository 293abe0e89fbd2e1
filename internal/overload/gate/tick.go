package gate

import (
	"slices"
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
)

// tickState is what Tick keeps between steps of the law.
type tickState struct {
	law        law.Law
	sample     law.Sample
	last       Counts
	lanes      [law.Lanes]law.Traffic
	lastActive time.Duration
	epochStart time.Duration
	idle       atomic.Bool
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
	limits := g.modeOf(&Call{}).limits
	for _, m := range g.modes[firstLane+1:] {
		limits.Include(m.limits)
	}
	return limits, g.countsLocked()
}

// SetLaw changes the law's settings from the next Tick on.
func (g *Gate) SetLaw(config law.Config) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.config.Law = config
	g.wakeLocked()
}

// Waiting is the number of calls that wait for a slot.
func (g *Gate) Waiting() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waitingLocked()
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
	answer := g.ticks.law.Step(config, g.ticks.sample)
	if g.config.Changed != nil {
		for _, t := range answer.Transitions {
			g.config.Changed(t)
		}
	}
	return g.apply(answer.Lanes, answer.Strict, config.Strict)
}

func (g *Gate) takeSample(load *brake.Load) law.Config {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, l, s := g.clock.nowLocked(), &g.ticks, &g.ticks.sample
	if now-l.epochStart >= max(g.config.LeaseTimeout, 10*g.adaptive.limits.NoLoad) {
		l.epochStart = now
		g.nextEpochLocked()
	}
	counts := g.countsLocked()
	elapsed := now - s.Now
	s.Now, s.InFlight, s.Load = now, counts.InFlight, load
	s.Wall = g.config.WallClock()
	s.Missing = int(g.slots.missing.Load())
	s.Admitted = int(counts.Admitted - l.last.Admitted)
	s.Succeeded = int(counts.Succeeded - l.last.Succeeded)
	s.Unwatched = int(counts.NoFeedback - l.last.NoFeedback)
	s.Shed = int(counts.Shed - l.last.Shed)
	g.splitTrafficLocked(s, elapsed)
	g.timings.handOver(s)
	if counts != l.last || g.waitingLocked() > 0 {
		l.lastActive = now
	}
	l.last = counts
	return g.config.Law
}

// splitTrafficLocked counts each lane's part of a sample. Lane 0 has what the others leave.
func (g *Gate) splitTrafficLocked(s *law.Sample, elapsed time.Duration) {
	lanes := &g.ticks.lanes
	s.Lanes, s.Held, g.strict.queue.pushed = lanes, g.strict.queue.pushed+g.strict.backlog.length, 0
	rest := s.Traffic
	for lane := law.Lane(1); lane <= law.Spared; lane++ {
		counted := &g.tallies[lane]
		own := law.Traffic{InFlight: counted.running.total(), Admitted: counted.admitted, Succeeded: counted.succeeded}
		counted.admitted, counted.succeeded = 0, 0
		if m := g.lanes[lane].Load(); m != nil && lane != law.Spared {
			own.Shed = int(m.shed.Swap(0))
			m.countHeld(&own, s.Now, elapsed)
		}
		if lane != law.Spared {
			lanes[lane] = own
		}
		if g.adaptive.limits.Selective {
			rest.InFlight, rest.Shed = max(0, rest.InFlight-own.InFlight), max(0, rest.Shed-own.Shed)
			rest.Admitted, rest.Succeeded = max(0, rest.Admitted-own.Admitted), max(0, rest.Succeeded-own.Succeeded)
		}
	}
	g.adaptive.countHeld(&rest, s.Now, elapsed)
	lanes[0], s.Held = rest, rest.Held
}

func (g *Gate) apply(lanes []law.Limits, strict law.Limits, strictLaw bool) (next time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.clock.nowLocked()
	g.strictLaw.Store(strictLaw)
	g.applyLocked(now, lanes, strict)
	toTime := lanes[0].TimeCalls
	for _, limits := range lanes[1:] {
		toTime = max(toTime, limits.TimeCalls)
	}
	g.callsToTime.Store(int32(toTime))
	idle := now-g.ticks.lastActive >= idleAfter && g.waitingLocked() == 0
	if next = TickInterval; idle {
		next = idleInterval
	}
	g.ticks.idle.Store(idle)
	g.tickDue.Store(int64(now + next))
	return next
}

func (g *Gate) applyLocked(now time.Duration, lanes []law.Limits, strict law.Limits) {
	// A call that the rate has just refused may not have read its wait yet.
	spent, burst := g.strict.apply(now, strict), 0
	for lane, limits := range lanes {
		m := g.laneMode(law.Lane(lane))
		if !slices.Contains(g.modes, m) {
			g.modes = append(g.modes, m)
		}
		spent, burst = m.apply(now, limits) || spent, burst+limits.Burst
	}
	g.adaptive.rate.tune(now, lanes[0].Rate(), burst)
	g.strict.rate.tune(now, strict.Rate(), strict.Burst)
	if !spent {
		g.retryAfter.Store(int64(overloadRetryAfter))
	}
	g.slowStart.tick(now, g.shares.busyTime)
	g.followRoutesLocked()
	g.serveQueuesLocked(now)
}

// Stop lifts the limits for good and admits the calls that wait. It follows the last Tick.
func (g *Gate) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopped = true
	open := g.modeOf(&Call{}).limits
	open.Cause, open.Concurrency, open.BindsAll = law.Open, 0, false
	g.applyLocked(g.clock.nowLocked(), slices.Repeat([]law.Limits{open}, len(g.modes)-firstLane), open)
	g.callsToTime.Store(0)
	g.ticks.idle.Store(false)
}

func (g *Gate) wakeLocked() {
	if g.ticks.idle.Load() {
		g.ticks.idle.Store(false)
		g.config.Wake()
	}
}
