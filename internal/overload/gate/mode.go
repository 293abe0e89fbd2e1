package gate

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

// mode holds the limits and the queue for the calls of one mode, adaptive or
// strict. The two modes share the Gate's slots.
type mode struct {
	// These let most calls decide without the lock. bindsAll says that the rate
	// also binds the calls that will not report back.
	binds, bindsAll, selective atomic.Bool
	// A rank under queueCutoff cannot wait, and one under rateCutoff cannot enter
	// before the next Tick.
	queueCutoff, rateCutoff atomic.Uint32

	limits law.Limits
	rate   rateLimit
	queue  queue
}

// apply sets new limits, and reports whether the old rate had shed a call since the last Tick.
func (m *mode) apply(now time.Duration, limits law.Limits) (spent bool) {
	m.limits = limits
	m.rate.tune(now, limits.Rate(), limits.Burst)
	// A standing queue holds what the service gets through in the longest wait.
	m.queue.maxWait = limits.MaxWait
	m.queue.capacity = max(8, int(limits.MaxSuccessQPS*limits.MaxWait.Seconds()))
	m.queue.drain.update(now, limits, m.queue.length > 0)
	m.rate.waived = !m.queue.drain.standing
	m.binds.Store(limits.Cause != law.Open)
	m.selective.Store(limits.Selective)
	m.bindsAll.Store(limits.BindsAll)
	return m.rateCutoff.Swap(0) != 0
}

func (m *mode) hasRoom(inFlight int) bool {
	return m.limits.Concurrency == 0 || inFlight < m.limits.Concurrency && !m.limits.Pacing
}

func (g *Gate) modeOf(c *Call) *mode {
	if c.Strict || !c.NotStrict && g.strictLaw.Load() {
		return &g.strict
	}
	return &g.adaptive
}

func (g *Gate) modes() [2]*mode { return [...]*mode{&g.adaptive, &g.strict} }
