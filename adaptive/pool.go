package adaptive

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/support/stats"
)

// MaxDestinations bounds the destinations of [Limiter.AdmitTo] that have a control
// loop of their own.
const MaxDestinations = 256

const (
	// forgetDestinationAfter is how long a destination is kept without a call.
	forgetDestinationAfter = 10 * time.Minute
	// forgetRetiredAfter is how long a retired pool outlasts its last call, whose end must be counted.
	forgetRetiredAfter = time.Second
	otherDestinations  = "*"
)

// pool is one capacity, with its own gate and control law.
type pool struct {
	// name is empty for the main pool, which is the whole process.
	name     string
	outgoing bool
	gate     *gate.Gate

	woken, observing, shedding atomic.Bool
	// retired asks the loop to let the pool go.
	retired atomic.Bool

	// The rest belongs to the loop's goroutine.
	journal       journal
	dueAt, usedAt time.Duration
	loadSeen      *law.Load
	counts        gate.Counts
	binding       bool
}

// pools holds the main pool, those of isolated resources and those of destinations.
type pools struct {
	main     *pool
	settings *settings
	latency  *stats.Histogram
	wake     chan struct{}
	// all and destinations are replaced whole, under mu.
	all          atomic.Pointer[[]*pool]
	destinations atomic.Pointer[map[string]*pool]

	mu      sync.Mutex
	config  *config
	stopped bool
	// gone holds the totals of the pools that were let go.
	gone poolTotals
}

func (ps *pools) prepare(s *settings, c *config) {
	ps.settings, ps.config, ps.latency, ps.wake = s, c, stats.NewHistogram(), make(chan struct{}, 1)
	ps.all.Store(new([]*pool))
	ps.destinations.Store(&map[string]*pool{})
	ps.main = ps.newPool("", c, c.mode)
	<-ps.wake
	ps.main.woken.Store(false)
}

func (ps *pools) newPool(name string, c *config, mode Mode) *pool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.addLocked(&pool{name: name}, c, mode)
}

func (ps *pools) addLocked(p *pool, c *config, mode Mode) *pool {
	if p.journal.logger = ps.settings.logger; p.name != "" {
		p.journal.logger = p.journal.logger.With("pool", p.name)
	}
	wake := func() {
		p.woken.Store(true)
		select {
		case ps.wake <- struct{}{}:
		default:
		}
	}
	start := time.Now()
	p.observing.Store(mode == Observe)
	p.gate = gate.New(gate.Config{
		Law:          c.lawFor(mode),
		LeaseTimeout: ps.settings.leaseTimeout,
		Clock:        func() time.Duration { return time.Since(start) },
		Wake:         wake,
		Timed:        ps.latency.Add,
	})
	if ps.stopped {
		p.gate.Stop()
	}
	ps.all.Store(new(append(slices.Clip(*ps.all.Load()), p)))
	wake()
	return p
}

func (ps *pools) destination(name string) *pool {
	find := func() *pool {
		known := *ps.destinations.Load()
		if p := known[name]; p != nil || len(known) < MaxDestinations {
			return p
		}
		name = otherDestinations
		return known[name]
	}
	if p := find(); p != nil {
		return p
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := find()
	if p == nil {
		p = ps.addLocked(&pool{name: strings.Clone(name), outgoing: true}, ps.config, ps.config.mode)
		known := maps.Clone(*ps.destinations.Load())
		known[p.name] = p
		ps.destinations.Store(&known)
	}
	return p
}

// follow gives each pool its settings from c, and retires those that c has no use for.
func (ps *pools) follow(c *config) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.config = c
	for _, p := range *ps.all.Load() {
		mode := c.mode
		if p != ps.main && !p.outgoing {
			e := c.entries[p.name]
			if e == nil || e.pool != p {
				p.retired.Store(true)
				continue
			}
			mode = c.modeOf(e)
		}
		p.observing.Store(mode == Observe)
		p.gate.SetLaw(c.lawFor(mode))
	}
}

// remove lets a pool go. Only the loop calls it, so that no Tick follows the Stop.
func (ps *pools) remove(p *pool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.gate.Stop()
	_, counts := p.gate.Status()
	ps.gone.add(counts)
	ps.all.Store(new(slices.DeleteFunc(slices.Clone(*ps.all.Load()), func(other *pool) bool { return other == p })))
	if p.outgoing {
		known := maps.Clone(*ps.destinations.Load())
		delete(known, p.name)
		ps.destinations.Store(&known)
	}
}

// stop lifts every limit for good. It follows the loop's last Tick.
func (ps *pools) stop() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.stopped = true
	for _, p := range *ps.all.Load() {
		p.gate.Stop()
		p.shedding.Store(false)
	}
}
