package law

import (
	"math"
	"time"
)

const (
	// A straggler takes this many times the typical latency, plus a few
	// allowances, so that a queue which only some calls meet is not cut off.
	stragglerFactor, stragglerAllowances = 4, 3
	// It is compared with so many later calls, from among the next so many.
	neighbours, farthestNeighbour = 16, 2048
	// longPatience is how many times longer a long call is waited for, if only quick ones pass it.
	longPatience = 8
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

	// typical is the geometric mean of recent successes, which stragglers hardly move.
	typical    time.Duration
	logTypical average
	// logLatest follows only the last few successes, the youngest admitted at latestAt.
	logLatest average
	latestAt  time.Duration
	// wasted is the share of recent calls that took their time and did not succeed.
	wasted average
	// wastedTime is what the latest of them took, in seconds.
	wastedTime average
}

// counts reports whether an ended call belongs on the curve. A timeout is
// evidence of delay. A failure that comes sooner is none of speed, even if it
// had to queue first.
func (g *ledger) counts(succeeded bool, latency time.Duration) bool {
	return succeeded || latency > 2*g.typical
}

// cut is the age at which a call is a straggler.
func (g *ledger) cut(c Config) time.Duration {
	return stragglerFactor*g.typical + stragglerAllowances*c.Allowance
}

// room is how many calls to time before the next step.
func (g *ledger) room() int { return (maxPending - len(g.pending) + g.head) / 128 }

// record enters a sample's timings.
func (g *ledger) record(s Sample) {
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
		if !end.Succeeded {
			if end.Latency > g.typical {
				g.wasted.add(1, 32)
				g.wastedTime.add(end.Latency.Seconds(), 8)
			}
			continue
		}
		g.wasted.add(0, 32)
		log := math.Log(float64(end.Latency + resolution))
		g.logTypical.add(log, memory)
		g.logLatest.add(log, 4)
		g.latestAt = max(g.latestAt, s.Now-end.Latency)
	}
	if len(s.Ended) > 0 && g.logTypical.count > 0 {
		g.typical = time.Duration(math.Exp(g.logTypical.mean))
	}
}

// wastes reports whether more than share of recent calls took their time in vain.
func (g *ledger) wastes(share float64) bool { return g.wasted.count >= 16 && g.wasted.mean > share }

// release hands over the oldest calls whose latency is settled. A straggler is
// settled at its age, so that it holds up no others.
func (g *ledger) release(c Config, now time.Duration, twoKinds bool, use func(call *entry, latency time.Duration)) {
	for ; g.head < len(g.pending); g.head, g.first = g.head+1, g.first+1 {
		e := &g.pending[g.head]
		latency := e.duration(now)
		switch {
		case e.ended && g.counts(e.succeeded, latency), !e.ended && g.straggles(latency, g.cut(c), twoKinds):
			use(e, latency)
		case !e.ended && g.room() > 0:
			return
		}
	}
}

// straggles reports whether the oldest call, at this age, has been left behind.
// If the calls that came with it are running too, the whole service is slower.
// Where there are two kinds of call, the quick ones do not count: they pass a
// queue of long ones, which cut short would look alike at any level.
func (g *ledger) straggles(age, cut time.Duration, twoKinds bool) bool {
	if age < cut {
		return false
	}
	compared, ended := 0, 0
	for i := g.head + 1; i < min(len(g.pending), g.head+farthestNeighbour) && compared < neighbours; i++ {
		switch e := &g.pending[i]; {
		case !e.ended:
			compared++
		case !twoKinds || isLong(e.latency, g.typical):
			compared, ended = compared+1, ended+1
		}
	}
	if ended > 0 && 2*ended >= compared {
		return true
	}
	if twoKinds {
		cut *= longPatience
	}
	// Or they were left behind together, by calls that are as quick as ever.
	return g.latestAt > g.pending[g.head].At && age > 2*cut && math.Log(float64(age/neighbours)) > g.logLatest.mean
}
