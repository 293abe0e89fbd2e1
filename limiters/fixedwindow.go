package limiters

import (
	"cmp"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// FixedWindow lets a limit pass in each window and starts afresh in the next.
// Windows are counted from the Unix epoch, so those of a minute, an hour or a
// day begin on the UTC minute, hour or day.
type FixedWindow struct {
	base
	window fixedMeter
}

// NewFixedWindow returns a limiter that passes limit units of cost in each window.
func NewFixedWindow(limit int, window time.Duration) (*FixedWindow, error) {
	if err := cmp.Or(ratelimit.CheckCount("limit", limit), ratelimit.CheckWindow(window)); err != nil {
		return nil, err
	}
	w := &FixedWindow{window: fixedMeter{algorithm: ratelimit.FixedWindow{Limit: limit, Window: window}}}
	w.init(&w.window)
	return w, nil
}

// SetLimit changes the limit at once. What this window has used still counts.
func (w *FixedWindow) SetLimit(limit int) error { return w.setLimit(&w.window.algorithm.Limit, limit) }

type fixedMeter struct {
	algorithm ratelimit.FixedWindow
	level     ratelimit.Level
}

func (m *fixedMeter) decide(now ratelimit.Instant, cost int) Result {
	return m.algorithm.Decide(&m.level, now, cost)
}
func (m *fixedMeter) charge(cost int) { m.level.Spent.Lo += uint64(cost) }
func (m *fixedMeter) refund(taken ratelimit.Instant, cost int) {
	m.algorithm.Refund(&m.level, taken, cost)
}
func (m *fixedMeter) forecast(reuse meter) meter { return copyMeter(m, reuse) }
