package proxy

import (
	"sync"
	"time"
)

// clientPatience is how long a call may wait for its client, in all, before it gives
// its place back. It is well under the delay that the loop takes for overload.
const clientPatience = 25 * time.Millisecond

// A timer that is pauseGrace late has sat out a pause of this process, and the
// upstream's answer may lie unread. The call then gets that much longer.
const pauseGrace = time.Second

// clock tells a call's waits for its upstream from those for its client.
type clock struct {
	timeout, patience time.Duration
	// slowClient is called when patience runs out.
	slowClient func()

	mu sync.Mutex
	// upstream runs, from the start, whenever the client is not waited for.
	upstream *time.Timer
	due      time.Time
	untimed  bool

	client *time.Timer
	// waits counts the reads and writes in progress.
	waits  int
	since  time.Time
	waited time.Duration
}

func (c *clock) start(timeout, patience time.Duration, slowUpstream, slowClient func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timeout, c.patience, c.slowClient, c.due = timeout, patience, slowClient, time.Now().Add(timeout)
	c.upstream = time.AfterFunc(timeout, func() {
		if !c.excusePause() {
			slowUpstream()
		}
	})
}

func (c *clock) excusePause() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	paused := time.Since(c.due) > pauseGrace
	if paused && !c.untimed && c.waits == 0 {
		c.timeUpstreamLocked(pauseGrace)
	}
	return paused
}

func (c *clock) timeUpstreamLocked(limit time.Duration) {
	c.due = time.Now().Add(limit)
	c.upstream.Reset(limit)
}

func (c *clock) awaitClient() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waits++; c.waits > 1 {
		return
	}
	c.upstream.Stop()
	c.since = time.Now()
	if left := c.patience - c.waited; left <= 0 {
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
		c.timeUpstreamLocked(c.timeout)
	}
}

// stopTiming lets the upstream be silent from now on.
func (c *clock) stopTiming() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.untimed = true
	c.upstream.Stop()
}
