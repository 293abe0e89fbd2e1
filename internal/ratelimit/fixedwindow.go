package ratelimit

import "time"

// FixedWindow is the settings of a fixed window. Its state is a [Level]: what has been spent
// in the window that began at At.
type FixedWindow struct {
	Limit  int
	Window time.Duration
}

// Decide moves l forward to now, and says what taking cost would give. It charges nothing.
func (w *FixedWindow) Decide(l *Level, now Instant, cost int) Result {
	if time.Duration(now-l.At) >= w.Window {
		*l = Level{At: now - now%Instant(w.Window)}
	}
	left := max(w.Limit-int(l.Spent.Lo), 0)
	if result, ok := withoutWaiting(cost, left, w.Limit); ok {
		return result
	}
	return RefusedUntil(l.At.Add(w.Window), now, left)
}

// Refund gives nothing to this window for a take that belongs to another.
func (w *FixedWindow) Refund(l *Level, taken Instant, cost int) {
	if taken >= l.At && time.Duration(taken-l.At) < w.Window && cost <= int(l.Spent.Lo) {
		l.Spent.Lo -= uint64(cost)
	}
}
