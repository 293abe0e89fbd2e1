package gate

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

const (
	// TickInterval is the time between ticks under traffic.
	TickInterval = 10 * time.Millisecond
	// After restAfter with no traffic, ticks are restInterval apart until the next call.
	restAfter    = 100 * time.Millisecond
	restInterval = time.Second

	// A place may come free at any moment, but a retry at once would add to the overload.
	overloadRetryAfter = time.Second
)

// loop is what Tick keeps between steps of the law.
type loop struct {
	law        law.Law
	sample     law.Sample
	last       Counts
	waited     uint64
	lastActive time.Duration
	eraStart   time.Duration
	asleep     atomic.Bool
}

// Counts are a Gate's totals. Admitted and Succeeded include Unwatched.
type Counts struct {
	InFlight                   int
	Admitted, Unwatched, Shed  uint64
	Succeeded, Failed, Ignored uint64
	// These split Admitted and Shed. The index is the priority plus one.
	AdmittedByPriority [priorities]uint64
	ShedByPriority     [Fates][priorities]uint64
}

// Status returns the limits in force, in the mode of the law, and the totals so far.
func (g *Gate) Status() (law.Limits, Counts) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.laneOf(&Call{}).limits, g.countsLocked()
}

// SetLaw changes the law's settings from the next Tick on.
func (g *Gate) SetLaw(config law.Config) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.config.Law = config
	g.wakeLocked()
}

// InFlight is the number of calls that hold a place.
func (g *Gate) InFlight() int { return g.places.inFlight() }

func (g *Gate) countsLocked() Counts {
	ended := g.places.ended()
	c := Counts{InFlight: g.places.inFlight(), Failed: ended[Failure], Ignored: ended[Ignored]}
	for p := range priorities {
		for fate := range Fates {
			c.ShedByPriority[fate][p] = g.shed[fate][p].Load()
			c.Shed += c.ShedByPriority[fate][p]
		}
		c.AdmittedByPriority[p] = g.unwatched[p].Load()
		c.Unwatched += c.AdmittedByPriority[p]
	}
	c.Succeeded = ended[Success] + c.Unwatched
	// Admissions are not counted, to spare each call an atomic add. The sum can
	// miss the calls that end while it is taken, but never goes back.
	g.admitted = max(g.admitted, c.Succeeded+c.Failed+c.Ignored+uint64(c.InFlight)+uint64(g.places.missing.Load()))
	c.Admitted = g.admitted
	var others uint64
	for p := range priorities {
		if p != normalPriority {
			c.AdmittedByPriority[p] += g.places.admitted(p)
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
func (g *Gate) Tick(load *law.Load) time.Duration {
	config := g.takeSample(load)
	if timed := g.config.Timed; timed != nil {
		for _, call := range g.loop.sample.Ended {
			timed(call.Latency)
		}
	}
	// The law may take a fraction of a millisecond, so calls go on meanwhile.
	g.loop.law.Step(config, g.loop.sample)
	adaptive, strict := g.loop.law.InEachMode()
	return g.apply(adaptive, strict, config.Strict)
}

func (g *Gate) takeSample(load *law.Load) law.Config {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, l, s := g.clock.nowLocked(), &g.loop, &g.loop.sample
	if now-l.eraStart >= max(g.config.Forget, 10*g.adaptive.limits.NoLoad) {
		l.eraStart = now
		g.places.nextEra()
	}
	counts := g.countsLocked()
	s.Now, s.InFlight, s.Load = now, counts.InFlight, load
	s.Missing = int(g.places.missing.Load())
	s.Admitted = int(counts.Admitted - l.last.Admitted)
	s.Succeeded = int(counts.Succeeded - l.last.Succeeded)
	s.Unwatched = int(counts.Unwatched - l.last.Unwatched)
	waited := g.adaptive.queue.pushed + g.strict.queue.pushed
	s.Shed = int(counts.Shed - l.last.Shed)
	s.Held = s.Shed + int(waited-l.waited)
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
	g.toTime.Store(int32(adaptive.TimeCalls))
	rests := now-g.loop.lastActive >= restAfter && g.waitingLocked() == 0
	if next = TickInterval; rests {
		next = restInterval
	}
	g.loop.asleep.Store(rests)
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
	open := g.laneOf(&Call{}).limits
	open.Cause, open.Concurrency, open.BindsAll = law.Open, 0, false
	g.applyLocked(g.clock.nowLocked(), open, open)
	g.toTime.Store(0)
	g.loop.asleep.Store(false)
}

func (g *Gate) wakeLocked() {
	if g.loop.asleep.Load() {
		g.loop.asleep.Store(false)
		g.config.Wake()
	}
}
