package limiters

import (
	"cmp"
	"fmt"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// MaxSubWindows is the most sub-windows that a [SlidingWindow] can have.
const MaxSubWindows = 4096

// SlidingWindow lets a limit pass in the window that ends now. It counts by
// sub-window, and weighs the one that is sliding out by the share of it that
// is still inside. Sub-windows are counted from the Unix epoch.
type SlidingWindow struct {
	base
	window slidingMeter
}

// NewSlidingWindow returns a limiter that passes limit units of cost in a
// window. More sub-windows follow uneven traffic more closely and take one
// counter each. They need not divide the window evenly.
func NewSlidingWindow(limit int, window time.Duration, subWindows int) (*SlidingWindow, error) {
	if err := cmp.Or(ratelimit.CheckCount("limit", limit), ratelimit.CheckWindow(window)); err != nil {
		return nil, err
	}
	if most := int(min(MaxSubWindows, window)); subWindows < 1 || subWindows > most {
		return nil, fmt.Errorf("%w: subWindows is %d; use 1 to %d", ErrInvalidSetting, subWindows, most)
	}
	w := &SlidingWindow{window: slidingMeter{
		algorithm: ratelimit.SlidingWindow{Limit: limit, Window: uint64(window), Parts: uint64(subWindows)},
		counts:    make([]int, subWindows+1),
	}}
	w.init(&w.window)
	return w, nil
}

// SetLimit changes the limit at once. What the window holds still counts.
func (w *SlidingWindow) SetLimit(limit int) error {
	return w.setLimit(&w.window.algorithm.Limit, limit)
}

type slidingMeter struct {
	algorithm ratelimit.SlidingWindow
	position  ratelimit.SlidingPosition
	counts    []int
}

func (m *slidingMeter) decide(now ratelimit.Instant, cost int) Result {
	return m.algorithm.Decide(&m.position, m.counts, now, cost)
}

func (m *slidingMeter) charge(cost int) { m.algorithm.Charge(&m.position, m.counts, cost) }

func (m *slidingMeter) refund(taken ratelimit.Instant, cost int) {
	m.algorithm.Refund(&m.position, m.counts, taken, cost)
}

func (m *slidingMeter) forecast(reuse meter) meter {
	to, ok := reuse.(*slidingMeter)
	if !ok {
		to = new(slidingMeter)
	}
	to.algorithm, to.position, to.counts = m.algorithm, m.position, append(to.counts[:0], m.counts...)
	return to
}
