package law

import (
	"math"
	"time"
)

const (
	// A straggler takes this many times the typical latency, plus the allowance.
	stragglerFactor = 4
	// maxPending bounds the ledger. As it fills, fewer calls are timed.
	maxPending = 1 << 17
)

// entry is one timed call. Until it has ended, its latency is unset.
type entry struct {
	Start
	latency          time.Duration
	ended, succeeded bool
}

func (e *entry) end(end End) { e.ended, e.succeeded, e.latency = true, end.Succeeded, end.Latency }

// duration is the call's latency, or its age if it is still running.
func (e *entry) duration(now time.Duration) time.Duration {
	if e.ended {
		return e.latency
	}
	return now - e.At
}

// ledger holds timed calls until their latency is settled, and releases them in
// the order of their admission. In the order of completion they would be a
// biased sample: while a queue grows, those that finish first flatter it.
type ledger struct {
	// pending[head:] are the calls numbered from first on.
	pending []entry
	head    int
	first   uint64
	// youngestEnded is the number of the last call to be admitted that has ended.
	youngestEnded uint64

	// typical is the geometric mean of recent successes, which stragglers hardly move.
	typical    time.Duration
	logTypical average
	profile    profile
	// wasted is the share of recent calls that took their time and did not succeed.
	wasted average
}

// average is the mean of about the last so many values.
type average struct{ mean, count float64 }

func (a *average) add(value, memory float64) {
	a.count = min(a.count+1, memory)
	a.mean += (value - a.mean) / a.count
}

// counts reports whether an ended call says anything of latency. A timeout is
// evidence of delay, but a quick failure is none of speed.
func (g *ledger) counts(succeeded bool, latency time.Duration) bool {
	return succeeded || latency > g.typical/2
}

var profileMemory = 1024.0

func (g *ledger) cut(c Config) time.Duration { return stragglerFactor*g.typical + c.Allowance }

// room is how many calls to time before the next step.
func (g *ledger) room() int { return (maxPending - len(g.pending) + g.head) / 128 }

// record enters a sample's timings. Calls up to level unloaded are taken not to have queued.
func (g *ledger) record(c Config, s Sample, unloaded int) {
	if g.head > len(g.pending)/2 {
		g.pending, g.head = g.pending[:copy(g.pending, g.pending[g.head:])], 0
	}
	if g.head == len(g.pending) && len(s.Started) > 0 {
		g.first = s.Started[0].Number
	}
	for _, start := range s.Started {
		g.pending = append(g.pending, entry{Start: start})
	}
	// A change of limit changes which calls end, until all in flight are replaced.
	memory := float64(32 + 4*s.InFlight)
	for _, end := range s.Ended {
		if end.Number >= g.first {
			g.pending[g.head+int(end.Number-g.first)].end(end)
		}
		if !g.counts(end.Succeeded, end.Latency) {
			continue
		}
		g.youngestEnded = max(g.youngestEnded, end.Number)
		if !end.Succeeded {
			g.wasted.add(1, 32)
			continue
		}
		g.wasted.add(0, 32)
		g.logTypical.add(math.Log(float64(end.Latency+resolution)), memory)
		if end.Level <= unloaded && g.typical > 0 {
			// A call far beyond all others, such as a long poll, is probably not using the service.
			g.profile.add(c, min(end.Latency, 200*g.typical), g.cut(c), profileMemory+memory)
		}
	}
	if len(s.Ended) > 0 && g.logTypical.count > 0 {
		g.typical = time.Duration(math.Exp(g.logTypical.mean))
	}
}

// release hands over the oldest calls whose latency is settled. A straggler is
// cut short, so that it holds up no others; but a call that nothing has
// overtaken is not yet a straggler.
func (g *ledger) release(c Config, now time.Duration, use func(level int, latency time.Duration)) {
	cut := g.cut(c)
	for ; g.head < len(g.pending); g.head, g.first = g.head+1, g.first+1 {
		e := &g.pending[g.head]
		latency := e.duration(now)
		switch {
		case e.ended && g.counts(e.succeeded, latency),
			!e.ended && latency >= cut && g.youngestEnded > e.Number:
			use(e.Level, min(latency, cut))
		case !e.ended && g.room() > 0:
			return
		}
	}
}
