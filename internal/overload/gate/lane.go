package gate

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

// lane holds the calls of one mode, adaptive or strict, to that mode's limits.
// Both lanes draw on the same places.
type lane struct {
	// These let most calls decide without the lock. bindsAll says that the rate
	// binds unwatched calls too.
	binds, bindsAll atomic.Bool
	// A rank under queueBar cannot wait, and one under rateBar cannot enter
	// before the next Tick.
	queueBar, rateBar atomic.Uint32

	limits law.Limits
	rate   rateLimit
	queue  queue
}

// apply reports whether the rate had been spent.
func (l *lane) apply(now time.Duration, limits law.Limits) (spent bool) {
	l.limits = limits
	l.rate.tune(now, limits.Rate(), limits.Burst)
	// The queue holds what the service gets through in the longest wait.
	l.queue.maxWait = limits.MaxWait
	l.queue.capacity = max(8, int(limits.MaxSuccessQPS*limits.MaxWait.Seconds()))
	l.binds.Store(limits.Cause != law.Open)
	l.bindsAll.Store(limits.BindsAll)
	return l.rateBar.Swap(0) != 0
}

func (l *lane) hasRoom(inFlight int) bool {
	return l.limits.Concurrency == 0 || inFlight < l.limits.Concurrency
}

func (g *Gate) laneOf(c *Call) *lane {
	if c.Strict || !c.Lax && g.strictLaw.Load() {
		return &g.strict
	}
	return &g.adaptive
}

func (g *Gate) lanes() [2]*lane { return [...]*lane{&g.adaptive, &g.strict} }
