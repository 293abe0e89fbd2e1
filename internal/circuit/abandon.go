package circuit

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

// minPatience is how long a caller must have waited for its leaving to say more
// about the resource than about the caller.
const minPatience = 500 * time.Millisecond

// WatchCaller counts p's call as a failure if its caller gives up on a resource
// that answers nobody. It does so when ctx is canceled, since a call that hangs may
// never report. With atDeadline, the deadline of ctx is the caller's leaving too.
// Call stop before Done.
//
// While calls succeed, nothing is watched and nothing is allocated. It is not a
// method, because users of package breaker see a Permit's methods.
func WatchCaller(ctx context.Context, p Permit, atDeadline bool) (stop func()) {
	c := p.circuit
	if c == nil || p.probe == 0 && c.sampleMask.Load() != 0 || ctx.Done() == nil {
		return func() {}
	}
	c.mu.Lock()
	start := c.config.now()
	answers := c.silence(start) < minPatience
	c.mu.Unlock()
	if answers && p.probe == 0 {
		return func() {}
	}
	ended := sync.OnceFunc(func() {
		if atDeadline || errors.Is(ctx.Err(), context.Canceled) {
			c.update(func(now time.Duration) { c.abandon(p, now-start, now) })
		}
	})
	stopWatching := context.AfterFunc(ctx, ended)
	return func() {
		if stopWatching(); ctx.Err() != nil {
			ended()
		}
	}
}

func (c *Circuit) abandon(p Permit, waited, now time.Duration) {
	switch silence := c.silence(now); {
	case waited < minPatience:
	case p.probe != 0:
		c.recordProbe(p, Failure, now)
	case silence >= max(waited, c.config.Window/2):
		c.record(p, Failure, 1, now)
	}
}

// silence is the time since any call succeeded.
func (c *Circuit) silence(now time.Duration) time.Duration {
	if !c.hasSucceeded {
		return math.MaxInt64
	}
	return now - c.lastSuccess
}
