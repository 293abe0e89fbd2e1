// Package adaptive keeps a service doing useful work at its full capacity when
// it is overloaded, and stays out of the way when it is not.
//
// A [Limiter] is a stack of the quotas in a [Policy], an adaptive limit, a
// circuit breaker for each resource, and fallbacks. A control loop measures the
// service's capacity, so no option is needed. Wrap an HTTP handler with
// adaptivehttp.Handler, wrap any call with [Do], or use [Limiter.Admit] and
// [Decision.Done] yourself.
package adaptive

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// Limiter guards a process, and the resources that its policy isolates. It is
// safe for concurrent use.
type Limiter struct {
	config atomic.Pointer[config]
	// unlisted is the entry of the resources that the policy has none for.
	unlisted resourceEntry
	pools    pools
	keys     *keytable.Table
	bills    sync.Pool
	seed     maphash.Seed

	// settings has what only an option can set. The law and the mode are in config.
	settings        settings
	options         []Option
	breakerSettings breaker.Settings
	fallbacks       *degrade.Bound

	records records
	queues  queues

	// changing is held to replace config.
	changing     sync.Mutex
	tuningTimer  *time.Timer
	policyStatus atomic.Pointer[PolicyStatus]

	loop  loop
	close func()
}

// New returns a Limiter and starts its control loop, which runs until
// [Limiter.Close]. An error names the option that is wrong.
func New(options ...Option) (*Limiter, error) {
	l := &Limiter{settings: newSettings(options...), options: slices.Clone(options), seed: maphash.MakeSeed()}
	s := &l.settings
	if err := s.policy.validate(s.store != nil); err != nil {
		return nil, err
	}
	c, err := l.configure(&plan{tuning: s.policy.Adaptive.option()}, LiveTuning{})
	if err != nil {
		return nil, err
	}
	l.breakerSettings = loggingChanges(s.breaker, s.logger)
	if l.unlisted.breakers, err = breaker.NewSet(l.breakerSettings); err != nil {
		return nil, err
	}
	if l.fallbacks, err = degrade.NewBound(s.maxFallbacks); err != nil {
		return nil, err
	}
	if l.keys, err = keytable.New(s.maxKeys); err != nil {
		return nil, err
	}
	l.records.prepare()
	var bills atomic.Uint32
	l.bills.New = func() any { return &bill{limiter: l, stripe: bills.Add(1)} }
	l.pools.prepare(s, c)
	l.unlisted.pool = l.pools.main
	c.fill(l, s.policy, new(plan))
	l.config.Store(c)
	l.policyStatus.Store(new(PolicyStatus))

	stop, stopped := make(chan struct{}), make(chan struct{})
	l.loop.prepare(l)
	go func() {
		defer close(stopped)
		l.loop.run(stop)
	}()
	l.close = sync.OnceFunc(func() {
		close(stop)
		<-stopped
		l.pools.stop()
	})
	return l, nil
}

// Close stops the control loop. From then on the adaptive limit admits every
// call, those that are waiting too; rules and breakers still apply. Close may be
// called more than once.
func (l *Limiter) Close() { l.close() }
