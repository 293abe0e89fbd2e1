package gate

import (
	"sync/atomic"
	"time"
)

// shortestPause is well above the longest time between ticks.
const shortestPause = 3 * idleInterval

// clock leaves out the time for which the process was paused. The law would take
// that for a service that had served nothing, and had kept every call waiting.
type clock struct {
	source func() time.Duration
	paused atomic.Int64
	last   time.Duration
}

// nowLocked never goes back.
func (c *clock) nowLocked() time.Duration {
	now := c.peek()
	if gap := now - c.last; gap > shortestPause {
		c.paused.Add(int64(gap - TickInterval))
		now = c.last + TickInterval
	}
	c.last = now
	return now
}

// peek needs no lock, and includes a pause that nowLocked has yet to see.
func (c *clock) peek() time.Duration { return c.source() - time.Duration(c.paused.Load()) }
