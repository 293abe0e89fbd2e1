// Package adaptive keeps a service doing useful work at its full capacity when
// it is overloaded, and stays out of the way when it is not.
//
// A [Limiter] is a stack of the quotas in a [Policy], an adaptive limit, a
// circuit breaker for each route, and fallbacks. A control loop measures the
// service's capacity, so no option is needed. Wrap an HTTP handler with
// adaptivehttp.Handler, wrap any call with [Do], or use [Limiter.Admit] and
// [Decision.Done] yourself.
package adaptive

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/circuit"
	"github.com/adaptived/adaptived/internal/overload"
	"github.com/adaptived/adaptived/internal/overload/routes"
	"github.com/adaptived/adaptived/internal/quota"
	"github.com/adaptived/adaptived/internal/quota/probe"
	"github.com/adaptived/adaptived/internal/support/statefile"
	"github.com/adaptived/adaptived/internal/support/stats"
)

// Limiter guards a process, and the resources that its policy isolates. It is
// safe for concurrent use.
type Limiter struct {
	config    atomic.Pointer[config]
	quotas    *quota.Engine
	overload  *overload.Controller
	fallbacks *degrade.Bound
	probes    *probe.Pacer
	records   records
	routes    *routes.Table

	// settings has what only an option can set. The law and the mode are in config.
	settings        settings
	options         []Option
	breakerSettings breaker.Settings

	// reloading is held from reading a policy to installing it. It is taken before
	// changing, so that a slow read does not hold up a tuning.
	reloading sync.Mutex
	// changing is held to replace config.
	changing     sync.Mutex
	tuningTimer  *time.Timer
	policyStatus atomic.Pointer[PolicyStatus]

	// state is nil without a state file.
	state *statefile.Keeper

	close func()
}

// New returns a Limiter and starts its control loop, which runs until
// [Limiter.Close]. An error names the option that is wrong.
func New(options ...Option) (*Limiter, error) {
	l := &Limiter{settings: newSettings(options...), options: slices.Clone(options), probes: probe.NewPacer()}
	s := &l.settings
	if err := s.policy.validate(s.store != nil); err != nil {
		return nil, err
	}
	c, err := l.configure(&compiledPolicy{tuning: s.policy.Adaptive.option()}, LiveTuning{})
	if err != nil {
		return nil, err
	}
	l.breakerSettings = withTransitionLog(s.breaker, s.logger)
	breakerConfig, err := circuit.NewConfig(l.breakerSettings)
	if err != nil {
		return nil, err
	}
	l.routes = routes.New(func(r *routes.Route) { r.Breaker = newBreaker(breakerConfig, r.BreakerName) })
	if l.fallbacks, err = degrade.NewBound(s.maxFallbacks); err != nil {
		return nil, err
	}
	if l.quotas, err = quota.New(s.keyBound(), s.store, s.leaseTimeout, s.logger); err != nil {
		return nil, err
	}
	if s.stateFile != "" {
		l.state = l.quotas.KeepState(s.stateFile)
	}
	l.records.refusedKeys, l.records.slotWait = stats.NewTop(), stats.NewHistogram()
	l.overload = overload.Start(overload.Config{Source: s.source, LeaseTimeout: s.leaseTimeout, Logger: s.logger, Routes: l.routes}, c.poolSettings(c.mode))
	l.compile(c, s.policy, &compiledPolicy{unlisted: &resourceEntry{pool: l.overload.Main}})
	l.config.Store(c)
	l.policyStatus.Store(new(PolicyStatus))

	stop := make(chan struct{})
	var upkeep sync.WaitGroup
	upkeep.Go(func() { l.runUpkeep(stop) })
	l.close = sync.OnceFunc(func() {
		close(stop)
		upkeep.Wait()
		l.overload.Close()
		if l.state != nil {
			l.state.Close()
		}
	})
	return l, nil
}

// runUpkeep does the periodic work that may take milliseconds, apart from the
// control loop, whose ticks it would delay.
func (l *Limiter) runUpkeep(stop <-chan struct{}) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
			l.routes.Tick()
			for b := range l.breakers {
				b.Tick()
			}
			l.quotas.Sweep()
			l.records.refusedKeys.Step()
		}
	}
}

// Close stops the control loop, and saves the state file for the last time.
// From then on the adaptive limit admits every
// call, those that are waiting too; rules and breakers still apply. Close may be
// called more than once.
func (l *Limiter) Close() { l.close() }
