package routes

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/circuit"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/support/striped"
)

// Event is something that happens to a call.
type Event uint8

// The events. Each Admitted call has one of the last three, which are in the
// order of the outcomes. A call that will not
// report back is NoFeedback alone.
const (
	Admitted Event = iota
	NoFeedback
	Refused
	Succeeded
	Failed
	Ignored
	events
)

const (
	// stripedFromQPS is the rate from which cores would contend for a route's counters.
	stripedFromQPS = 20_000
	// rateTicks is how many ticks a rate or a latency is the mean of.
	rateTicks = 3

	// The no-load latency follows a fall within a few batches of calls, and a rise within minutes.
	fallGain, riseGain = 0.3, 0.005
	minBatch           = 10
)

// Route is one route's breaker and measurements. It is safe for concurrent use.
type Route struct {
	// Breaker is nil where calls have nothing in common.
	Breaker *circuit.Circuit
	// Gate belongs to the main pool's gate.
	Gate    gate.Route
	stripes atomic.Pointer[[striped.Stripes]stripe]
	// pool is the one that the route's calls last went to.
	pool   atomic.Pointer[Pool]
	counts counters

	// These sum the calls that were timed.
	timed, timedNanos atomic.Int64

	table *Table
	// node is nil for the Table's other.
	node *node
	// The Table's lock guards the rest.
	// history has the totals at the latest ticks, newest first.
	history [rateTicks + 1]totals
	// batchFrom is where the calls begin that noLoad has yet to see.
	batchFrom totals
	// busy is the mean number of calls in flight, and usualBusy that of calm times.
	busy, usualBusy, busySeconds float64
	latency, noLoad              time.Duration
}

// Pool is what a route needs to know of the pool that its calls go to.
type Pool struct {
	// Outgoing says that the calls leave this process, so its load does not brake them.
	Outgoing bool
	// Binding says that the pool's limits bind, and Shedding that it shed a call in the last two seconds.
	Binding, Shedding atomic.Bool
}

type counters [events]atomic.Uint64

type stripe struct {
	counts counters
	_      [128 - 8*events]byte
}

type totals struct {
	at                time.Time
	counts            [events]uint64
	timed, timedNanos int64
}

// SetPool notes where a call of the route goes.
func (r *Route) SetPool(p *Pool) {
	if r.pool.Load() != p {
		r.pool.Store(p)
	}
}

// Count counts an event.
func (r *Route) Count(e Event) {
	if r.stripes.Load() == nil {
		r.counts[e].Add(1)
	} else {
		r.CountOn(e, r.table.picker.Stripe())
	}
}

// CountOn is Count for a caller that already has a stripe which other cores seldom use.
func (r *Route) CountOn(e Event, stripe uint32) {
	counts := &r.counts
	if stripes := r.stripes.Load(); stripes != nil {
		counts = &stripes[stripe%striped.Stripes].counts
	}
	counts[e].Add(1)
}

// Time takes the latency of a call that succeeded. It may be given only a sample.
func (r *Route) Time(latency time.Duration) {
	r.timedNanos.Add(int64(latency))
	r.timed.Add(1)
}

func (r *Route) totals(now time.Time) totals {
	t := totals{at: now, timed: r.timed.Load(), timedNanos: r.timedNanos.Load()}
	stripes := r.stripes.Load()
	// The ends are read before the admissions, so that they never outnumber them.
	for e := events - 1; e < events; e-- {
		t.counts[e] = r.counts[e].Load()
		for i := 0; stripes != nil && i < len(stripes); i++ {
			t.counts[e] += stripes[i].counts[e].Load()
		}
	}
	return t
}

func (t *totals) admitted() uint64 { return t.counts[Admitted] + t.counts[NoFeedback] }
func (t *totals) offered() uint64  { return t.admitted() + t.counts[Refused] }
func (t *totals) ended() uint64    { return t.counts[Succeeded] + t.counts[Failed] + t.counts[Ignored] }
func (t *totals) inFlight() int    { return int(t.counts[Admitted] - t.ended()) }

// meanLatency is that of the calls timed since from, or 0 if there were none.
func (t *totals) meanLatency(from *totals) time.Duration {
	return time.Duration((t.timedNanos - from.timedNanos) / max(t.timed-from.timed, 1))
}

// tickLocked reports whether the route has had a call since the last tick.
func (r *Route) tickLocked(now, lastTick time.Time) (used bool) {
	if r.history[0].at.IsZero() {
		for i := range r.history {
			r.history[i].at = lastTick
		}
	}
	copy(r.history[1:], r.history[:])
	r.history[0] = r.totals(now)
	latest, before, oldest := &r.history[0], &r.history[1], &r.history[rateTicks]
	elapsed := now.Sub(before.at).Seconds()
	if float64(latest.offered()-before.offered()) > stripedFromQPS*elapsed && r.stripes.Load() == nil {
		r.stripes.Store(new([striped.Stripes]stripe))
	}

	// At a high rate few calls are timed, so a latency stands for as long as calls end.
	if latest.timed > oldest.timed || latest.ended() == oldest.ended() {
		r.latency = latest.meanLatency(oldest)
	}
	// Little's law gives the calls in flight more steadily than counting them does,
	// but it misses those that hang.
	r.busy = max(perSecond(latest.ended()-oldest.ended(), now.Sub(oldest.at))*r.latency.Seconds(),
		float64(min(latest.inFlight(), before.inFlight(), oldest.inFlight())))
	r.busySeconds += r.busy * elapsed

	pool := r.pool.Load()
	calm := pool == nil || !pool.Binding.Load()
	if calm {
		r.usualBusy += (r.busy - r.usualBusy) / rateTicks
	}
	if latest.timed-r.batchFrom.timed >= minBatch {
		r.learnNoLoad(latest.meanLatency(&r.batchFrom), calm)
		r.batchFrom = *latest
	}
	return latest.counts != before.counts
}

func (r *Route) learnNoLoad(latency time.Duration, calm bool) {
	gain := 0.0
	switch {
	case r.noLoad == 0:
		gain = 1
	case latency < r.noLoad:
		gain = fallGain
	case calm:
		gain = riseGain
	}
	r.noLoad += time.Duration(gain * float64(latency-r.noLoad))
}

func perSecond(count uint64, elapsed time.Duration) float64 {
	if elapsed <= 0 {
		return 0
	}
	return float64(count) / elapsed.Seconds()
}
