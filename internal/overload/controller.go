// Package overload learns what a service can do, and holds it there.
//
// A [Controller] has a [Pool] for each capacity, and one loop that feeds them the
// load signals. In a pool, package gate admits and measures calls, and package
// law chooses the limits. Package sim runs those two on fake time.
package overload

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/routes"
	"github.com/adaptived/adaptived/internal/support/stats"
	"github.com/adaptived/adaptived/signals"
)

const (
	// maxDestinations bounds the destinations that have a pool of their own.
	// Further ones share the pool named otherDestinations.
	maxDestinations   = 256
	otherDestinations = "*"
)

// Config is what cannot change while a Controller runs.
type Config struct {
	// Source is nil for this process's own load.
	Source signals.Source
	// LeaseTimeout is as in [gate.Config].
	LeaseTimeout time.Duration
	Logger       *slog.Logger
	// Routes is asked which routes cause an overload.
	Routes *routes.Table
}

// Controller holds the main pool, those of isolated resources and those of
// outgoing calls. It is safe for concurrent use.
type Controller struct {
	// Main is the pool of the process as a whole.
	Main *Pool

	config  Config
	latency *stats.Histogram
	loop    loop
	// pools and destinations are replaced whole, under mu.
	pools        atomic.Pointer[[]*Pool]
	destinations atomic.Pointer[map[string]*Pool]

	mu       sync.Mutex
	settings Settings
	closed   bool
	// removed holds the totals of the pools that no longer exist.
	removed gate.Counts
}

// Start returns a Controller whose loop runs until [Controller.Close].
func Start(config Config, main Settings) *Controller {
	c := &Controller{config: config, settings: main, latency: stats.NewHistogram()}
	c.loop.startedAt = time.Now()
	c.pools.Store(new([]*Pool))
	c.destinations.Store(&map[string]*Pool{})
	c.Main = c.addLocked(&Pool{}, main)
	c.loop.start(c, main.Law)
	return c
}

// Close stops the loop and lifts every limit for good. Call it once.
func (c *Controller) Close() {
	c.loop.stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, p := range *c.pools.Load() {
		p.Gate.Stop()
		p.Shedding.Store(false)
	}
}

// SchedulerIsCrowded reports whether this process's goroutines queue for a processor.
func (c *Controller) SchedulerIsCrowded() bool { return c.loop.crowded.Load() }

// Isolate adds a pool. It lasts until a [Controller.Configure] leaves it out.
func (c *Controller) Isolate(name string, s Settings) *Pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.addLocked(&Pool{Name: name, anyRoute: new(gate.Route)}, s)
}

// Destination returns the pool for the outgoing calls to a host.
func (c *Controller) Destination(name string) *Pool {
	find := func() *Pool {
		known := *c.destinations.Load()
		if p := known[name]; p != nil || len(known) < maxDestinations {
			return p
		}
		name = otherDestinations
		return known[name]
	}
	if p := find(); p != nil {
		return p
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p := find()
	if p == nil {
		p = c.addLocked(&Pool{Name: strings.Clone(name), Pool: routes.Pool{Outgoing: true}}, c.settings)
		known := maps.Clone(*c.destinations.Load())
		known[p.Name] = p
		c.destinations.Store(&known)
	}
	return p
}

// Configure sets the main pool and the destinations to main, and each isolated
// pool to its own settings. An isolated pool that is left out is removed once
// its calls have ended.
func (c *Controller) Configure(main Settings, isolated map[*Pool]Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settings = main
	for _, p := range *c.pools.Load() {
		if p == c.Main || p.Outgoing {
			p.configure(main)
		} else if s, ok := isolated[p]; ok {
			p.configure(s)
		} else {
			p.retired.Store(true)
		}
	}
}

func (c *Controller) addLocked(p *Pool, s Settings) *Pool {
	if p.log.logger = c.config.Logger; p.Name != "" {
		p.log.logger = p.log.logger.With("pool", p.Name)
	}
	p.log.causes = func() []string { return c.config.Routes.Causes(&p.Pool) }
	start, wake := time.Now(), func() { c.loop.wakeFor(p) }
	p.usedAt = c.loop.clock()
	p.observing.Store(s.Observe)
	p.Gate = gate.New(gate.Config{
		Law:          s.Law,
		LeaseTimeout: c.config.LeaseTimeout,
		Clock:        func() time.Duration { return time.Since(start) },
		WallClock:    func() time.Duration { return time.Duration(time.Now().UnixNano()) },
		Wake:         wake,
		Timed:        c.latency.Add,
		Changed:      p.log.transition,
	})
	if c.closed {
		p.Gate.Stop()
	}
	c.pools.Store(new(append(slices.Clip(*c.pools.Load()), p)))
	wake()
	return p
}

// remove is called only by the loop, so that no Tick follows the gate's Stop.
func (c *Controller) remove(p *Pool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.Gate.Stop()
	_, counts := p.Gate.Status()
	c.removed.Add(counts)
	c.pools.Store(new(slices.DeleteFunc(slices.Clone(*c.pools.Load()), func(other *Pool) bool { return other == p })))
	if p.Outgoing {
		known := maps.Clone(*c.destinations.Load())
		delete(known, p.Name)
		c.destinations.Store(&known)
	}
}

// Status is a Controller's state at one moment.
type Status struct {
	// Pools starts with the main one.
	Pools []PoolStatus
	// Totals sums the counts of every pool that has ever existed.
	Totals  gate.Counts
	Reading signals.Reading
	Latency *stats.Histogram
}

// Status returns the Controller's state.
func (c *Controller) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := Status{Totals: c.removed, Reading: *c.loop.reading.Load(), Latency: c.latency}
	for _, p := range *c.pools.Load() {
		status := p.status()
		if s.Totals.Add(status.Counts); !p.retired.Load() {
			s.Pools = append(s.Pools, status)
		}
	}
	return s
}
