package limiters

import (
	"cmp"
	"time"
)

// FixedWindow lets a limit pass in each window and starts afresh in the next.
// Windows are counted from the Unix epoch, so those of a minute, an hour or a
// day begin on the UTC minute, hour or day.
type FixedWindow struct {
	timedGate
	window fixedMeter
}

// NewFixedWindow returns a limiter that passes limit units of cost in each window.
func NewFixedWindow(limit int, window time.Duration) (*FixedWindow, error) {
	if err := cmp.Or(checkCount("limit", limit), checkWindow(window)); err != nil {
		return nil, err
	}
	w := &FixedWindow{window: fixedMeter{rule: fixedRule{limit: limit, window: window}}}
	w.init(&w.window)
	return w, nil
}

// SetLimit changes the limit at once. What this window has used still counts.
func (w *FixedWindow) SetLimit(limit int) error { return w.setLimit(&w.window.rule.limit, limit) }

type fixedRule struct {
	limit  int
	window time.Duration
}

// fixedCount is the state of a fixed window. The zero value is unused.
type fixedCount struct {
	start instant
	used  int
}

func (r *fixedRule) decide(c *fixedCount, now instant, cost int) Result {
	if time.Duration(now-c.start) >= r.window {
		*c = fixedCount{start: now - now%instant(r.window)}
	}
	left := max(r.limit-c.used, 0)
	if result, ok := withoutWaiting(cost, left, r.limit); ok {
		return result
	}
	return refusedUntil(c.start.add(r.window), now, left)
}

// refund gives nothing to this window for a take that belongs to another.
func (r *fixedRule) refund(c *fixedCount, taken instant, cost int) {
	if taken >= c.start && time.Duration(taken-c.start) < r.window && cost <= c.used {
		c.used -= cost
	}
}

type fixedMeter struct {
	rule  fixedRule
	count fixedCount
}

func (m *fixedMeter) decide(now instant, cost int) Result { return m.rule.decide(&m.count, now, cost) }
func (m *fixedMeter) charge(cost int)                     { m.count.used += cost }
func (m *fixedMeter) refund(taken instant, cost int)      { m.rule.refund(&m.count, taken, cost) }
func (m *fixedMeter) forecast(reuse meter) meter          { return copyMeter(m, reuse) }
