package law

import (
	"math"
	"time"
)

const (
	// A brake lets go when it has taken back all growth for this long in vain.
	letGoAfter = time.Second
	// The calm is an average over this long, and a brake that has not been
	// needed for as long is released.
	calmMemory = 10 * time.Second
	// A ceiling rises by at least the first and at most the second at a reading.
	minEasing, maxEasing = 1.02, 1.5
	// firstRetrial is the pause after a trial that did not lower the pressure. It then doubles.
	firstRetrial = time.Minute
)

// pressure is a signal's value, and the work that was admitted when it was read.
type pressure struct{ value, work float64 }

// brake keeps one signal under its maximum by putting a ceiling on work.
//
// It remembers the pressure from before the signal climbed, draws a line from
// there to the present, and allows the work at which that line meets the
// maximum. So it only ever takes back growth: a neighbour's CPU, or a cache
// that sits near the memory limit, costs nothing.
type brake struct {
	calm    pressure
	started bool
	// ceiling is 0 while the brake is off.
	ceiling float64
	// neededAt is when the ceiling last mattered, and helpedAt when there was
	// last either no pressure or some growth left to take back.
	neededAt, helpedAt time.Duration

	// A trial treats all work as growth. floor is how far it may cut.
	floor            float64
	nextTrial, pause time.Duration
}

// gauge describes a signal to its brake.
type gauge struct {
	max float64
	// full is the most that the signal can read, or 0.
	full float64
	// early says to brake ahead of the maximum, as passing it may be fatal.
	early bool
	// suspect says that the signal may be driven by work that has not grown.
	suspect bool
}

// target is the maximum, or a little above a calm value that was already past it.
func (g gauge) target(calm float64) float64 {
	slack := calm / 25
	if g.full > 0 {
		slack = min(slack, (g.full-calm)/2)
	}
	return max(g.max, calm+slack)
}

// grown reports whether work is above the calm by more than chance.
func (b *brake) grown(work float64) bool { return work > 1.2*b.calm.work+2*math.Sqrt(b.calm.work)+2 }

// read takes a reading and sets the ceiling.
func (b *brake) read(g gauge, p pressure, now, elapsed time.Duration) {
	if !b.started {
		b.calm, b.started = p, true
	}
	b.calm.value = min(b.calm.value, p.value)
	if b.ceiling == 0 && !b.engages(g, p, now) {
		b.follow(g, p, elapsed)
		return
	}

	target := g.target(b.calm.value)
	ceiling := b.calm.work + (p.work-b.calm.work)*(target-b.calm.value)/max(p.value-b.calm.value, 1e-9)
	switch {
	case b.ceiling == 0:
		b.neededAt, b.helpedAt = now, now
	case p.value < target:
		ceiling = min(max(ceiling, minEasing*min(b.ceiling, 1.1*p.work)), maxEasing*b.ceiling+1)
	default:
		ceiling = min(ceiling, b.ceiling)
	}
	b.ceiling = max(ceiling, b.calm.work, b.floor, 1)

	if p.value > target || p.work > 0.7*b.ceiling {
		b.neededAt = now
	}
	if p.value <= target || b.grown(p.work) && b.ceiling > b.floor {
		b.helpedAt = now
	}
	if now-b.helpedAt > letGoAfter || now-b.neededAt > calmMemory {
		b.calm, b.ceiling, b.floor = p, 0, 0
	}
}

func (b *brake) engages(g gauge, p pressure, now time.Duration) bool {
	danger := g.target(b.calm.value)
	if g.early {
		danger = (b.calm.value + danger) / 2
	}
	if p.value > danger && b.grown(p.work) {
		return true
	}
	if !g.suspect || p.value <= g.max {
		b.helpedAt = now
		return false
	}
	if now-b.helpedAt < letGoAfter || now < b.nextTrial || p.work < DefaultMinQPS {
		return false
	}
	b.pause = min(max(2*b.pause, firstRetrial), 16*firstRetrial)
	b.calm, b.floor, b.nextTrial = pressure{}, p.work/4, now+b.pause
	return true
}

// follow lets the calm track a signal that is well under its maximum. Nearer
// to it, the calm stays put while work grows, so that a slow climb is seen whole.
func (b *brake) follow(g gauge, p pressure, elapsed time.Duration) {
	step := smoothing(elapsed, calmMemory)
	if p.value < 0.8*g.max {
		b.calm.work += step * (p.work - b.calm.work)
	} else if b.grown(p.work) {
		return
	}
	b.calm.value += step * (p.value - b.calm.value)
}

// smoothing is the weight that a moving average over memory gives to elapsed.
func smoothing(elapsed, memory time.Duration) float64 {
	return -math.Expm1(-elapsed.Seconds() / memory.Seconds())
}
