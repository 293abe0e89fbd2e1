package brake

import (
	"math"
	"time"
)

const (
	// calmMemory is how long the calm takes to accept a change as normal.
	calmMemory = 3 * time.Second
	// brakePatience is how long a cut is given to show.
	brakePatience = time.Second
	// How long all growth is taken back in vain before a brake lets go. A value
	// that is the service's own may be a backlog, which must drain first.
	letGoAfter, letGoOfOwnAfter = 2 * time.Second, 10 * time.Second
	// A ceiling that has not been needed for this long is dropped.
	releaseAfter = 10 * time.Second
	// A value under this part of its maximum is calm.
	calmShare = 0.8
	// fewCalls is work too small to blame for anything.
	fewCalls = 4
	// The pause before a brake that let go suspects the work again. It doubles each time.
	firstPause, longestPause = time.Minute, 16 * time.Minute
)

// pressure is a signal's value, and the work that was admitted when it was read.
type pressure struct{ value, work float64 }

// outgrows reports whether work is above the calm's by more than chance.
func (p pressure) outgrows(calm pressure) bool {
	return p.work > 1.2*calm.work+2*math.Sqrt(calm.work)+fewCalls
}

// gauge describes a signal to its brake.
type gauge struct {
	max float64
	// full is the value at which nothing is left, or 0 if there is none.
	full float64
	// lag is about how long the value takes to show a change in work.
	lag time.Duration
	// fatal says that too much ends the process, where CPU only slows it.
	fatal bool
	// own says that the value is the service's doing, not a neighbour's.
	own bool
}

// target is the maximum, or a little above a calm that is already near or past it.
func (g gauge) target(calm float64) float64 {
	slack := calm / 20
	if calm < g.full {
		slack = min(slack, (g.full-calm)/2)
	}
	return max(g.max, calm+slack)
}

// brake keeps one signal under its maximum by putting a ceiling on work.
//
//   - The calm is the pressure from before the climb. Only work above it is
//     taken back, so a neighbour's CPU or a full cache costs nothing.
//   - The line runs from the calm through the present. The ceiling is the work
//     at which it meets the target.
//   - A climb with no growth in work may still be the work's doing, if calls
//     have become heavier. Where there is reason to think so, a cut finds out.
//   - When taking back all growth does not help, the brake lets go: the present
//     becomes the calm. So it does if a dip in the work does not lower the CPU.
type brake struct {
	calm    pressure
	started bool
	// ceiling is 0 until the signal climbs, and binds once work gets to it.
	ceiling float64
	binds   bool
	// reached is the recent high of work, through which the line is drawn. A
	// value can outlast its work, which would make the line too steep.
	reached  float64
	lastWork float64
	// When the value was last within its target; when it was that, or there was
	// still growth to take back; and when the ceiling was last in the way.
	withinAt, hopefulAt, neededAt time.Duration
	suspectAt, pause              time.Duration
	dip                           dip
	// excused says that the CPU has been found to be full of something else.
	excused bool
}

// read takes a reading and sets the ceiling.
func (b *brake) read(g gauge, p pressure, now, elapsed time.Duration) {
	if !b.started {
		b.calm, b.lastWork, b.started = p, p.work, true
	}
	rise := max(0, p.work-b.lastWork)
	b.lastWork = p.work
	// The newest calls have yet to take their memory, so they would flatten the line.
	shown := p.work
	if g.fatal {
		shown -= rise
	}
	if b.excused = b.excused && p.value >= calmShare*g.max && now < b.suspectAt; b.excused {
		b.calm = pressure{p.value, max(p.work, b.calm.work)}
		return
	}
	b.calm.value = min(b.calm.value, p.value)
	b.follow(g, p, elapsed)
	if b.suspects(g, p, now) {
		b.calm = pressure{p.value / 4, p.work / 4}
	}
	if b.ceiling == 0 {
		if !b.climbing(g, p) {
			return
		}
		b.ceiling, b.reached = math.Inf(1), 0
		b.withinAt, b.hopefulAt, b.neededAt = now, now, now
	}

	switch {
	// A ceiling that nothing has lately reached sheds nothing, and needs no proof.
	case g.fatal || !b.binds || now-b.neededAt > brakePatience:
		b.dip = dip{}
	case b.dip.follow(p.value, now-b.withinAt > brakePatience, now, elapsed):
		b.letGo(g, p, now)
		return
	case b.dip.active():
		b.withinAt, b.hopefulAt, b.neededAt = now, now, now
		return
	}

	if target := g.target(b.calm.value); p.value > target {
		b.reached = max(shown, b.reached+smoothing(elapsed, g.lag)*(shown-b.reached))
		b.cut(p, target, now)
		b.letGoIfInVain(g, p, now)
	} else {
		b.reached = max(shown, min(b.reached, b.ceiling))
		b.ease(p, target, now, smoothing(elapsed, 3*g.lag))
	}
	// Two readings ahead, as the next may come late.
	b.binds = b.ceiling > 0 && (b.binds || p.work+2*rise >= b.ceiling)
	if now-b.neededAt > releaseAfter {
		b.ceiling, b.binds = 0, false
	}
}

// follow moves the calm. Near the maximum it accepts no more work, so that a
// slow climb is seen whole.
func (b *brake) follow(g gauge, p pressure, elapsed time.Duration) {
	if p.value < calmShare*g.max {
		step := smoothing(elapsed, calmMemory)
		b.calm.work += step * (p.work - b.calm.work)
		b.calm.value += step * (p.value - b.calm.value)
	}
	switch {
	case b.binds || p.outgrows(b.calm):
	case g.fatal && p.outgrows(pressure{}):
		// Or a slow climb would carry the target along with it, to the end.
		b.calm.value = max(b.calm.value, min(p.value, g.max))
	default:
		b.calm.value = p.value
	}
}

// climbing reports whether value and work have both risen far enough to draw
// the line. A fatal signal gets there halfway: a Go heap doubles between readings.
func (b *brake) climbing(g gauge, p pressure) bool {
	danger := g.target(b.calm.value)
	if g.fatal {
		danger = (b.calm.value + danger) / 2
	}
	return p.value > danger && p.outgrows(b.calm)
}

// suspects reports whether to treat most of the work as growth, though it is not.
func (b *brake) suspects(g gauge, p pressure, now time.Duration) bool {
	if b.binds || !p.outgrows(pressure{}) {
		return false
	}
	if p.value > g.target(b.calm.value) {
		return g.fatal && !p.outgrows(b.calm)
	}
	return g.own && p.value > g.max && now >= b.suspectAt
}

// line is the work at which the line through p meets the target.
func (b *brake) line(p pressure, target float64) float64 {
	const furthest = 4 // times the growth: a flat line would never meet it
	room, used := target-b.calm.value, p.value-b.calm.value
	if room >= furthest*used {
		return furthest * max(p.work, b.calm.work, 1)
	}
	return max(b.calm.work+max(0, p.work-b.calm.work)*room/used, 1)
}

func (b *brake) cut(p pressure, target float64, now time.Duration) {
	b.neededAt = now
	// Aiming at the target itself would leave the value hovering just over it.
	aim := target - (target-b.calm.value)/20
	b.ceiling = min(b.ceiling, b.line(pressure{p.value, b.reached}, aim))
	if now-b.withinAt > brakePatience {
		// Small cuts have not helped. Large ones soon show whether any can.
		b.ceiling = min(b.ceiling, max((b.calm.work+p.work)/2, b.calm.work, 1))
	}
}

func (b *brake) letGoIfInVain(g gauge, p pressure, now time.Duration) {
	patience := letGoAfter
	if g.own {
		patience = letGoOfOwnAfter
	}
	work := p.work
	if !g.fatal {
		// A rate that is held to its ceiling passes it only by chance.
		work = min(work, b.ceiling)
	}
	if work > 1.1*b.calm.work+fewCalls {
		b.hopefulAt = now
	} else if now-b.hopefulAt > patience {
		b.letGo(g, p, now)
	}
}

func (b *brake) letGo(g gauge, p pressure, now time.Duration) {
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	b.calm, b.suspectAt = p, now+b.pause
	// The work that comes back must not pass for new growth.
	if !g.fatal {
		b.excused, b.ceiling, b.binds, b.dip = true, 0, false, dip{}
	}
}

// allowed is the most work that the brake lets in now.
func (b *brake) allowed() float64 {
	if b.dip.active() {
		return b.ceiling * (1 - dipDepth)
	}
	return b.ceiling
}

// ease lets a ceiling that is in the way rise, by a step: the value has yet to
// show the latest work.
func (b *brake) ease(p pressure, target float64, now time.Duration, step float64) {
	b.withinAt, b.hopefulAt = now, now
	line := b.line(pressure{p.value, b.reached}, target)
	b.ceiling = min(b.ceiling, line)
	if p.work > 0.8*b.ceiling {
		b.ceiling += step * (line - b.ceiling)
		b.neededAt = now
	}
}

// smoothing is the weight that a moving average over memory gives to elapsed.
func smoothing(elapsed, memory time.Duration) float64 {
	return -math.Expm1(-elapsed.Seconds() / memory.Seconds())
}
