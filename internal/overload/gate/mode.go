package gate

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

const (
	// demandTime is what demand is averaged over: enough ticks to smooth random
	// arrivals, and few enough to see a surge end within a second.
	demandTime = 250 * time.Millisecond
	// lightExcess bounds the calls that pass a limit, should their route turn out not to be light.
	lightExcess = 32
)

// mode holds the limits and the queue for one kind of call: those of one lane in the
// adaptive mode, or those in the strict mode. All share the Gate's slots.
type mode struct {
	// These let most calls decide without the lock. bindsAll says that the rate
	// also binds the calls that will not report back.
	binds, bindsAll, selective atomic.Bool
	// A rank under queueCutoff cannot wait, and one under rateCutoff cannot enter
	// before the next Tick.
	queueCutoff, rateCutoff atomic.Uint32
	// shed counts the calls refused since the last sample, outside lane 0.
	shed atomic.Int64

	lane   law.Lane
	limits law.Limits
	// rate is the same for all lanes.
	rate  *rateLimit
	queue queue
	// backlog takes the place of queue for patient calls.
	backlog backlog
	// light counts the calls in flight of light routes.
	light running
	// admittedRanks holds the ranks of the latest calls to get a slot.
	admittedRanks latestRanks
	// demand is a moving average of the calls that come in a second.
	demand float64
}

// apply sets new limits, and reports whether the old rate had shed a call since the last Tick.
func (m *mode) apply(now time.Duration, limits law.Limits) (spent bool) {
	m.limits = limits
	// A standing queue holds what the service gets through in the longest wait.
	m.queue.maxWait = limits.MaxWait
	m.queue.capacity = max(8, int(limits.MaxSuccessQPS*limits.MaxWait.Seconds()))
	m.queue.drain.update(now, limits, m.queue.length > 0)
	m.binds.Store(limits.Cause != law.Open)
	m.selective.Store(limits.Selective)
	m.bindsAll.Store(limits.BindsAll)
	return m.rateCutoff.Swap(0) != 0
}

func (m *mode) hasRoom(inFlight int) bool {
	l := &m.limits
	return l.Concurrency == 0 || inFlight < l.Concurrency && !l.Pacing && (l.Ceiling == 0 || inFlight-m.light.total() < l.Ceiling)
}

// guardsLatency reports whether the limit may be exceeded, as one for memory or a stall may not.
func (m *mode) guardsLatency() bool { return m.limits.Cause == law.Queueing && m.limits.Brake == 1 }

// letsPass reports whether a call may go over the limit because its route is light.
func (m *mode) letsPass(who caller, inFlight int) bool {
	return who.weight == law.Light && m.guardsLatency() && inFlight < m.limits.Concurrency+lightExcess && !m.queue.holdsPriorityOver(who.priority)
}

// countHeld completes a lane's traffic, and starts its counts afresh.
func (m *mode) countHeld(t *law.Traffic, now, elapsed time.Duration) {
	t.Held += m.queue.pushed + m.backlog.length
	m.queue.pushed = 0
	m.demand += (float64(t.Admitted+t.Shed) - m.demand*elapsed.Seconds()) / (demandTime + elapsed).Seconds()
	// A rate under the capacity refuses calls with slots to spare. That is a sign of
	// overload only while the service could not have done them all.
	if t.Shed > 0 && m.demand > m.limits.Capacity {
		t.Held += t.Shed
		m.queue.drain.stand(now)
	}
}

// modeOf returns the strict mode or lane 0.
func (g *Gate) modeOf(c *Call) *mode {
	if c.Strict || !c.NotStrict && g.strictLaw.Load() {
		return &g.strict
	}
	return &g.adaptive
}

// laneMode returns a lane's mode. One that is new has no limit until the Tick that set it up ends.
func (g *Gate) laneMode(lane law.Lane) *mode {
	if lane == 0 {
		return &g.adaptive
	} else if m := g.lanes[lane].Load(); m != nil {
		return m
	}
	g.lanes[lane].CompareAndSwap(nil, &mode{lane: lane, rate: g.adaptive.rate})
	return g.lanes[lane].Load()
}

func (g *Gate) countShed(m *mode, d Disposition, priority uint8) {
	if g.shed[d][priority].Inc(); m.lane > 0 {
		m.shed.Add(1)
	}
}
