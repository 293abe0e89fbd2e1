// Package circuit is the breaker of one resource. Package breaker keeps a table
// of them by name; an owner that has its own table holds them directly.
package circuit

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Outcome is how an admitted call ended.
type Outcome uint8

// The outcomes. Any other value counts as Ignored.
const (
	Success Outcome = iota
	Failure
	Ignored // says nothing of the resource's health
)

// Circuit is the breaker of one resource. It is safe for concurrent use.
type Circuit struct {
	// Every call reads these without the lock, so they change rarely.
	deadlines   atomic.Pointer[deadlines] // nil while no breaker is open
	failingKeys atomic.Uint64             // a filter of the keys whose successes are not sampled
	epoch       atomic.Uint32             // rises whenever a breaker closes
	sampleMask  atomic.Uint32             // one success in sampleMask+1 is counted
	skipKeys    atomic.Bool               // busy, with no recent failure: keys go unhashed
	ticked      atomic.Bool

	config *Config
	name   func() string

	mu       sync.Mutex
	evidence *evidence      // made at the first failure
	opened   []*openBreaker // one for all keys, one for each of a few, or both
	counters
}

// New returns a closed circuit. name is called with no lock held, and only for
// OnChange and Status.
func New(config *Config, name func() string) *Circuit {
	return &Circuit{config: config, name: name, counters: counters{lastSeen: config.now()}}
}

// Permit is the right to make one call. The zero Permit reports nothing.
type Permit struct {
	circuit *Circuit
	probe   uint64 // 0 for an ordinary call
	key     keyID
	epoch   uint32
}

// Allow decides whether key may make a call now. If so, report the call's end
// with [Permit.Done]. If not, retryAfter is the time until key can next be
// admitted as a probe. Allow keeps no reference to key.
func (c *Circuit) Allow(key string) (p Permit, retryAfter time.Duration, ok bool) {
	epoch := c.epoch.Load()
	if c.skipKeys.Load() {
		return Permit{circuit: c, epoch: epoch}, 0, true
	}
	caller := c.config.keyID(key)
	if openUntil, applies := c.deadlines.Load().check(caller); applies {
		if wait := openUntil - c.config.now(); wait > 0 {
			return Permit{}, wait, false
		}
		return c.allowProbe(caller)
	}
	return Permit{circuit: c, key: caller, epoch: epoch}, 0, true
}

func (c *Circuit) allowProbe(key keyID) (_ Permit, wait time.Duration, ok bool) {
	p := Permit{circuit: c, key: key}
	c.update(func(now time.Duration) {
		c.lastSeen, p.epoch = now, c.epoch.Load()
		if b := c.breakerFor(key); b != nil {
			p.probe, wait = b.admit(c.config, key, now)
		}
	})
	if wait > 0 {
		return Permit{}, wait, false
	}
	return p, 0, true
}

// RetryAfter is what Allow would return for it, or 0 if the call would be
// admitted. It takes no probe.
func (c *Circuit) RetryAfter(key string) time.Duration {
	caller := c.config.keyID(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	now, b := c.config.now(), c.breakerFor(caller)
	if b == nil {
		return 0
	}
	if openUntil, _ := c.deadlines.Load().check(caller); openUntil > now {
		return openUntil - now
	}
	trial := *b // a copy, since a probe that is overdue may still report
	trial.expireProbe(now)
	return max(trial.nextTurn(caller)-now, 0)
}

// IsProbe reports whether the call is one by which an open breaker tries the resource.
func (p *Permit) IsProbe() bool { return p.probe != 0 }

// Done reports how the call ended and empties p, so that a second Done does
// nothing. Report through one copy of a Permit only.
func (p *Permit) Done(outcome Outcome) {
	c := p.circuit
	if c == nil {
		return
	}
	p.circuit = nil
	var mask uint32
	if p.probe == 0 {
		if outcome >= Ignored {
			return
		}
		if outcome == Success && c.failingKeys.Load()&p.key.bit() == 0 {
			if mask = c.sampleMask.Load(); mask != 0 && rand.Uint32()&mask != 0 {
				return
			}
		}
	}
	c.report(*p, outcome, int64(mask)+1)
}

func (c *Circuit) report(p Permit, outcome Outcome, weight int64) {
	c.update(func(now time.Duration) {
		c.lastSeen = now
		if p.probe != 0 {
			c.recordProbe(p, outcome, now)
		} else {
			c.record(p, outcome, weight, now)
		}
	})
}

// update applies a change under the lock, and tells OnChange once it is released.
func (c *Circuit) update(apply func(now time.Duration)) {
	c.mu.Lock()
	now := c.config.now()
	apply(now)
	from, to := c.announced, c.state(now)
	c.announced = to
	c.mu.Unlock()
	if from != to && c.config.OnChange != nil {
		c.config.OnChange(c.name(), from, to)
	}
}

// Tick is optional upkeep, about once a second. From the first Tick on, a busy
// circuit samples its successes, which spares nearly all of them a lock and a
// clock read. Tick may call OnChange.
func (c *Circuit) Tick() {
	if !c.ticked.Load() {
		c.ticked.Store(true)
	}
	if c.sampleMask.Load() == 0 && c.deadlines.Load() == nil {
		return
	}
	c.update(func(now time.Duration) {
		c.closeIdle(now - c.config.ForgetAfter())
		if c.evidence != nil {
			c.evidence.streaks.expire(now - c.config.Window)
		}
		c.adjustSampling(now)
	})
}
