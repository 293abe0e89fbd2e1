package law

import (
	"math"
	"time"
)

const (
	// A straggler takes this many times the typical latency.
	stragglerFactor = 4
	// maxPending bounds the ledger. Past it the oldest calls are dropped.
	maxPending = 1 << 16
)

// A view is a way of cutting stragglers short before latencies are averaged.
// Where long and short calls share a queue, the short ones show it best and the
// long ones are noise. Where only the long ones queue, cutting them hides it.
// The curve keeps both views and uses the one that shows more.
const (
	wide   = iota // cut one allowance past where stragglers begin
	narrow        // cut where stragglers begin
	views
)

// entry is one timed call. Until it has ended, its latency is unset.
type entry struct {
	Start
	latency          time.Duration
	ended, succeeded bool
}

// duration is the call's latency, or its age if it is still running.
func (e entry) duration(now time.Duration) time.Duration {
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

	// typical is the geometric mean of recent latencies, which stragglers hardly move.
	typical    time.Duration
	logTypical average
	// lost is the mean latency, in seconds, that each view cuts off.
	lost [views]average
}

// average is the mean of about the last so many values.
type average struct{ mean, count float64 }

func (a *average) add(value, memory float64) {
	a.count = min(a.count+1, memory)
	a.mean += (value - a.mean) / a.count
}

func (g *ledger) cuts(c Config) [views]time.Duration {
	return [views]time.Duration{wide: stragglerFactor*g.typical + c.Allowance, narrow: stragglerFactor * g.typical}
}

// counts reports whether an ended call says anything of latency. A timeout is
// evidence of delay, but a quick failure is none of speed.
func (g *ledger) counts(c Config, succeeded bool, latency time.Duration) bool {
	return succeeded || latency > g.typical+c.Allowance
}

// record enters a sample's timings. steady says that no backlog distorts them.
func (g *ledger) record(c Config, s Sample, steady bool) {
	if g.head > len(g.pending)/2 {
		g.pending, g.head = g.pending[:copy(g.pending, g.pending[g.head:])], 0
	}
	if g.head == len(g.pending) && len(s.Started) > 0 {
		g.first = s.Started[0].Number
	}
	for _, start := range s.Started {
		g.pending = append(g.pending, entry{Start: start})
	}
	for _, end := range s.Ended {
		if end.Number >= g.first {
			e := &g.pending[g.head+int(end.Number-g.first)]
			e.ended, e.succeeded, e.latency = true, end.Succeeded, end.Latency
		}
		if !g.counts(c, end.Succeeded, end.Latency) {
			continue
		}
		g.youngestEnded = max(g.youngestEnded, end.Number)
		g.logTypical.add(math.Log(float64(max(end.Latency, time.Microsecond))), 32)
		g.typical = time.Duration(math.Exp(g.logTypical.mean))
		if !steady {
			continue
		}
		for view, cut := range g.cuts(c) {
			// A call far beyond all others, such as a long poll, is probably not using the service.
			g.lost[view].add(min(max(0, end.Latency-cut), 100*g.typical).Seconds(), 1024)
		}
	}
}

// release hands over the oldest calls whose latency is settled. A straggler is
// settled at the cut, so that it holds up no others; but a call that nothing
// has overtaken is not yet a straggler.
func (g *ledger) release(c Config, now time.Duration, use func(level int, latency [views]float64)) {
	cuts := g.cuts(c)
	for ; g.head < len(g.pending); g.head, g.first = g.head+1, g.first+1 {
		e := g.pending[g.head]
		latency := max(e.duration(now), time.Microsecond)
		switch {
		case e.ended && g.counts(c, e.succeeded, latency),
			!e.ended && latency >= cuts[wide] && g.youngestEnded > e.Number:
			use(e.Level, [views]float64{min(latency, cuts[wide]).Seconds(), min(latency, cuts[narrow]).Seconds()})
		case !e.ended && len(g.pending)-g.head <= maxPending:
			return
		}
	}
}
