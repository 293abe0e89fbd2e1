// Package adaptive keeps a service doing useful work at its full capacity when
// it is overloaded, and stays out of the way when it is not.
//
// A [Limiter] is a stack of an adaptive limit, a circuit breaker for each
// resource, and fallbacks. A control loop measures the service's capacity, so
// no option is needed. Wrap an HTTP handler with adaptivehttp.Handler, wrap any
// call with [Do], or use [Limiter.Admit] and [Decision.Done] yourself.
package adaptive

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/gate"
	"github.com/adaptived/adaptived/internal/striped"
)

// Limiter guards one pool of capacity, usually a whole process. It is safe for
// concurrent use.
type Limiter struct {
	settings  settings
	gate      *gate.Gate
	breakers  *breaker.Set
	fallbacks *degrade.Bound
	seed      maphash.Seed
	// cutOff counts the calls that met an open breaker.
	cutOff striped.Counter

	loop  loop
	close func()
}

// New returns a Limiter and starts its control loop, which runs until
// [Limiter.Close]. An error names the option that is wrong.
func New(options ...Option) (*Limiter, error) {
	s, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	l := &Limiter{settings: s, seed: maphash.MakeSeed()}
	if l.breakers, err = breaker.NewSet(loggingChanges(s.breaker, s.logger)); err != nil {
		return nil, err
	}
	if l.fallbacks, err = degrade.NewBound(s.maxFallbacks); err != nil {
		return nil, err
	}

	start := time.Now()
	clock := func() time.Duration { return time.Since(start) }
	wake, stop, stopped := make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	l.gate = gate.New(gate.Config{
		Law:    s.law,
		Forget: s.leaseTimeout,
		Clock:  clock,
		Wake: func() {
			select {
			case wake <- struct{}{}:
			default:
			}
		},
	})
	l.loop.prepare(l, clock)
	go func() {
		defer close(stopped)
		l.loop.run(wake, stop)
	}()
	l.close = sync.OnceFunc(func() {
		close(stop)
		<-stopped
		l.gate.Stop()
		l.loop.shedding.Store(false)
	})
	return l, nil
}

// Close stops the control loop. From then on the adaptive limit admits every
// call, those that are waiting too. Close may be called more than once.
func (l *Limiter) Close() { l.close() }
