package ratelimit

import (
	"cmp"
	"time"
)

// FixedWindow is the settings of a fixed window. Its state is a [Level]: what has been spent
// in the window that began at At. Under a Calendar, the high word of Spent is that window's
// length, so a saved state ends on time even where its zone is not known.
type FixedWindow struct {
	Limit    int
	Window   time.Duration
	Calendar Calendar
}

// Length is that of l's window.
func (w *FixedWindow) Length(l *Level) time.Duration {
	return cmp.Or(time.Duration(l.Spent.Hi), w.Window)
}

// begin returns the state of the window that holds now, with nothing spent.
func (w *FixedWindow) begin(now Instant) Level {
	if w.Calendar == (Calendar{}) {
		return Level{At: now - now%Instant(w.Window)}
	}
	start, end := w.Calendar.Window(time.Unix(0, int64(now)), w.Window)
	return Level{At: Instant(start.UnixNano()), Spent: Uint128{Hi: uint64(end.Sub(start))}}
}

// Decide moves l forward to now, and says what taking cost would give. It charges nothing.
func (w *FixedWindow) Decide(l *Level, now Instant, cost int) Result {
	if time.Duration(now-l.At) >= w.Length(l) {
		*l = w.begin(now)
	}
	left := max(w.Limit-int(l.Spent.Lo), 0)
	if result, ok := withoutWaiting(cost, left, w.Limit); ok {
		return result
	}
	return RefusedUntil(l.At.Add(w.Length(l)), now, left)
}

// Refund gives nothing to this window for a take that belongs to another.
func (w *FixedWindow) Refund(l *Level, taken Instant, cost int) {
	if taken >= l.At && time.Duration(taken-l.At) < w.Length(l) && cost <= int(l.Spent.Lo) {
		l.Spent.Lo -= uint64(cost)
	}
}
