package ratelimit

import "time"

// FixedWindow is the settings of a fixed window. Its state is a [FixedCount].
type FixedWindow struct {
	Limit  int
	Window time.Duration
}

// FixedCount is the state of a fixed window. The zero value is unused.
type FixedCount struct {
	Start Instant
	Used  int
}

// Decide moves c forward to now, and says what taking cost would give. It charges nothing.
func (w *FixedWindow) Decide(c *FixedCount, now Instant, cost int) Result {
	if time.Duration(now-c.Start) >= w.Window {
		*c = FixedCount{Start: now - now%Instant(w.Window)}
	}
	left := max(w.Limit-c.Used, 0)
	if result, ok := withoutWaiting(cost, left, w.Limit); ok {
		return result
	}
	return RefusedUntil(c.Start.Add(w.Window), now, left)
}

// Refund gives nothing to this window for a take that belongs to another.
func (w *FixedWindow) Refund(c *FixedCount, taken Instant, cost int) {
	if taken >= c.Start && time.Duration(taken-c.Start) < w.Window && cost <= c.Used {
		c.Used -= cost
	}
}
