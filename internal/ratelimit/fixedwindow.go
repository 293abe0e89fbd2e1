package ratelimit

import "time"

type FixedWindow struct {
	Limit  int
	Window time.Duration
}

// fixedCount is the state of a fixed window. The zero value is unused.
type FixedCount struct {
	Start Instant
	Used  int
}

func (r *FixedWindow) Decide(c *FixedCount, now Instant, cost int) Result {
	if time.Duration(now-c.Start) >= r.Window {
		*c = FixedCount{Start: now - now%Instant(r.Window)}
	}
	left := max(r.Limit-c.Used, 0)
	if result, ok := withoutWaiting(cost, left, r.Limit); ok {
		return result
	}
	return RefusedUntil(c.Start.Add(r.Window), now, left)
}

// refund gives nothing to this window for a take that belongs to another.
func (r *FixedWindow) Refund(c *FixedCount, taken Instant, cost int) {
	if taken >= c.Start && time.Duration(taken-c.Start) < r.Window && cost <= c.Used {
		c.Used -= cost
	}
}
