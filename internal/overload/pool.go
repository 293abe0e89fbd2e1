package overload

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/brake"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/overload/routes"
)

const (
	// idleDestinationLifetime is how long a destination's pool is kept without a call.
	idleDestinationLifetime = 10 * time.Minute
	// idleRetiredLifetime is how long a retired pool outlasts its last call, whose end must be counted.
	idleRetiredLifetime = time.Second
)

// Settings is what can change while a pool runs.
type Settings struct {
	Law law.Config
	// Observe says that the pool's calls are admitted whatever its limits are.
	Observe bool
}

// Pool is one capacity, with its own gate and control law.
type Pool struct {
	// Name is empty for the main pool.
	Name string
	routes.Pool
	Gate *gate.Gate

	// anyRoute stands for all the routes of a pool that does not tell them apart.
	anyRoute *gate.Route

	woken, observing atomic.Bool
	// retired asks the loop to remove the pool once it is idle.
	retired atomic.Bool

	// The rest belongs to the loop's goroutine.
	log           sheddingLog
	dueAt, usedAt time.Duration
	loadSeen      *brake.Load
	counts        gate.Counts
}

// PoolStatus is a Pool's state at one moment.
type PoolStatus struct {
	*Pool
	Limits law.Limits
	Counts gate.Counts
	// Enforcing says that the limits bind, and are not only observed.
	Enforcing bool
}

// RouteFor returns what to tell the pool's gate of a call's route. It is nil for an outgoing call.
func (p *Pool) RouteFor(r *routes.Route) *gate.Route {
	if p.Name == "" && !p.Outgoing {
		return &r.Gate
	}
	return p.anyRoute
}

func (p *Pool) configure(s Settings) {
	p.observing.Store(s.Observe)
	p.Gate.SetLaw(s.Law)
}

func (p *Pool) status() PoolStatus {
	limits, counts := p.Gate.Status()
	return PoolStatus{p, limits, counts, limits.Cause != law.Open && !p.observing.Load()}
}

func (p *Pool) expired(now time.Duration) bool {
	idle := now - p.usedAt
	return p.retired.Load() && idle >= idleRetiredLifetime || p.Outgoing && idle >= idleDestinationLifetime
}
