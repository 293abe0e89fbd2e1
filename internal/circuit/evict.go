package circuit

import "time"

// Usage is what a table needs to know to choose a circuit to evict.
type Usage struct {
	Calls    int64         // counted since New or Reset
	Idle     time.Duration // since it was last called, or last open
	Tripped  bool          // open or half-open
	Refusing bool          // open, or half-open with a probe running
}

// Usage returns how much the circuit is in use.
func (c *Circuit) Usage() Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.config.now()
	u := Usage{Calls: c.calls, Idle: now - max(c.lastSeen, c.openUntil()), Tripped: len(c.opened) > 0}
	for _, b := range c.opened {
		u.Refusing = u.Refusing || now < b.busyUntil()
	}
	return u
}

// Reset readies the circuit for another resource, and disowns the calls in flight.
// It declines if the circuit has ever opened, since OnChange may yet ask for its name.
func (c *Circuit) Reset() (ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hasOpened {
		return false
	}
	now := c.config.now()
	c.counters = counters{lastSeen: now, validFrom: c.epoch.Add(1)}
	if e := c.evidence; e != nil {
		*e = evidence{streaks: e.streaks[:0]}
	}
	c.adjustSampling(now)
	return true
}

// Close closes every breaker, and tells OnChange. An owner calls it on a circuit that it drops.
func (c *Circuit) Close() {
	c.update(func(time.Duration) {
		for len(c.opened) > 0 {
			c.close(c.opened[0])
		}
	})
}
