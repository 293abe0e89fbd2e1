// Package quota enforces the rules that a person has written down.
//
// [Engine.Compile] arranges rules as a [RuleSet]. For each call, a [Reservation]
// finds the rules that match and makes all their charges or none: in the engine's
// key table for local rules, and in its store for shared ones. The caller then
// refunds the reservation, releases it, or holds it as a [Lease] until the call ends.
package quota

import (
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/support/stats"
)

// sweepParts is how many calls of Sweep it takes to visit all the keys.
const sweepParts = 16

// Engine holds what has been spent, which outlives any one RuleSet. It is safe
// for concurrent use.
type Engine struct {
	table        *keytable.Table
	store        keytable.Store
	naming       naming
	leaseTimeout time.Duration
	reservations sync.Pool
	queues       queues
	waitTime     *stats.Histogram

	logger *slog.Logger
	// fullLoggedAt is when the log last said that the table is full, with the counts in fullLogged.
	fullLoggedAt time.Time
	fullLogged   keytable.Stats
}

// New returns an Engine that holds at most maxKeys keys. store may be nil if no
// rule is shared. A [Lease] expires after leaseTimeout.
func New(maxKeys int, store keytable.Store, leaseTimeout time.Duration, logger *slog.Logger) (*Engine, error) {
	table, err := keytable.New(maxKeys)
	if err != nil {
		return nil, err
	}
	e := &Engine{table: table, store: store, leaseTimeout: leaseTimeout, waitTime: stats.NewHistogram()}
	e.naming.seed, e.logger = maphash.MakeSeed(), logger
	var made atomic.Uint32
	e.reservations.New = func() any { return &Reservation{engine: e, stripe: made.Add(1)} }
	return e, nil
}

// Sweep forgets some of the keys whose quota is all back, and logs once a minute
// while the table is full. One goroutine calls it once a second.
func (e *Engine) Sweep() {
	e.table.Sweep(sweepParts)
	now := e.table.Stats()
	evicted, overflowed := now.Evicted-e.fullLogged.Evicted, now.Overflowed-e.fullLogged.Overflowed
	if evicted+overflowed > 0 && time.Since(e.fullLoggedAt) >= time.Minute {
		e.fullLoggedAt, e.fullLogged = time.Now(), now
		e.logger.Warn("the key table is full, so keys are forgotten or share a quota: raise max-keys",
			"max_keys", now.Limit, "evicted", evicted, "overflowed", overflowed)
	}
}

// Status is an Engine's state at one moment.
type Status struct {
	Keys keytable.Stats
	// Store is nil if there is none.
	Store *keytable.StoreStatus
	// Waiting counts the calls that queue for a rule now, and WaitTime has the past waits.
	Waiting  int
	WaitTime *stats.Histogram
}

// Status returns the Engine's state.
func (e *Engine) Status() Status {
	s := Status{Keys: e.table.Stats(), Waiting: int(e.queues.waiting.Load()), WaitTime: e.waitTime}
	if e.store != nil {
		s.Store = new(e.store.Status())
	}
	return s
}
