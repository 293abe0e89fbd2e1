package proxy

import (
	"sync"
	"time"
)

// defaultMaxClientWait is how long a call may wait for its client, in all, before it gives
// its slot back. It is well under the delay that the loop takes for overload.
const defaultMaxClientWait = 25 * time.Millisecond

// A timer that is pauseGrace late shows that this process was paused, and the
// upstream's answer may be waiting unread. The call then gets that much longer.
const pauseGrace = time.Second

// clock times a call's waits for its upstream and for its client apart, so that a
// slow client is not taken for a slow upstream.
type clock struct {
	timeout, maxClientWait time.Duration
	// slowClient is called when maxClientWait runs out.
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

func (c *clock) start(timeout, maxClientWait time.Duration, slowUpstream, slowClient func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timeout, c.maxClientWait, c.slowClient, c.due = timeout, maxClientWait, slowClient, time.Now().Add(timeout)
	c.upstream = time.AfterFunc(timeout, func() {
		if !c.extendAfterPause() {
			slowUpstream()
		}
	})
}

func (c *clock) extendAfterPause() bool {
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
	if left := c.maxClientWait - c.waited; left <= 0 {
		c.slowClient()
	} else if c.client == nil {
		c.client = time.AfterFunc(left, c.slowClient)
	} else {
		c.client.Reset(left)
	}
}

func (c *clock) doneWithClient() {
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
