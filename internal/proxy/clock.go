package proxy

import (
	"sync"
	"time"
)

// patience is how long a call may wait for its client, in all, before it gives
// its place back. It is well under the delay that the loop takes for overload.
const patience = 25 * time.Millisecond

// clock tells a call's waits for its upstream from those for its client.
type clock struct {
	timeout time.Duration
	// slowClient is called when patience runs out.
	slowClient func()

	mu sync.Mutex
	// upstream runs, from the start, whenever the client is not waited for.
	upstream *time.Timer
	untimed  bool

	client *time.Timer
	// waits counts the reads and writes in progress.
	waits  int
	since  time.Time
	waited time.Duration
}

func (c *clock) start(timeout time.Duration, slowUpstream, slowClient func()) {
	c.timeout, c.slowClient, c.upstream = timeout, slowClient, time.AfterFunc(timeout, slowUpstream)
}

func (c *clock) awaitClient() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waits++; c.waits > 1 {
		return
	}
	c.upstream.Stop()
	c.since = time.Now()
	if left := patience - c.waited; left <= 0 {
		c.slowClient()
	} else if c.client == nil {
		c.client = time.AfterFunc(left, c.slowClient)
	} else {
		c.client.Reset(left)
	}
}

func (c *clock) clientMoved() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waits--; c.waits > 0 {
		return
	}
	c.client.Stop()
	c.waited += time.Since(c.since)
	if !c.untimed {
		c.upstream.Reset(c.timeout)
	}
}

// stopTiming lets the upstream be silent from now on.
func (c *clock) stopTiming() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.untimed = true
	c.upstream.Stop()
}
