package limiters

import (
	"cmp"
	"fmt"
	"time"
)

// MaxSubWindows is the most sub-windows that a [SlidingWindow] can have.
const MaxSubWindows = 4096

// SlidingWindow lets a limit pass in the window that ends now. It counts by
// sub-window, and weighs the one that is sliding out by the share of it that
// is still inside. Sub-windows are counted from the Unix epoch.
type SlidingWindow struct {
	timedGate
	window slidingMeter
}

// NewSlidingWindow returns a limiter that passes limit units of cost in a
// window. More sub-windows follow uneven traffic more closely and take one
// counter each. They need not divide the window evenly.
func NewSlidingWindow(limit int, window time.Duration, subWindows int) (*SlidingWindow, error) {
	if err := cmp.Or(checkCount("limit", limit), checkWindow(window)); err != nil {
		return nil, err
	}
	if most := int(min(MaxSubWindows, window)); subWindows < 1 || subWindows > most {
		return nil, fmt.Errorf("%w: subWindows is %d; use 1 to %d", ErrInvalidSetting, subWindows, most)
	}
	w := &SlidingWindow{window: slidingMeter{
		rule:   slidingRule{limit: limit, window: uint64(window), parts: uint64(subWindows)},
		counts: make([]int, subWindows+1),
	}}
	w.init(&w.window)
	return w, nil
}

// SetLimit changes the limit at once. What the window holds still counts.
func (w *SlidingWindow) SetLimit(limit int) error { return w.setLimit(&w.window.rule.limit, limit) }

// slidingRule multiplies times by parts. On that scale a sub-window is exactly
// window long, whether or not parts divides the window.
//
// Its state is a slidingPosition and parts+1 counts: the first for the
// sub-window that is sliding out, the last for the current one. All zero is
// unused.
type slidingRule struct {
	limit  int
	window uint64 // nanoseconds
	parts  uint64
}

type slidingPosition struct {
	at     instant
	index  uint64 // of the sub-window that holds at
	inside int    // the sum of all counts but the first
}

func (r *slidingRule) scaled(t instant) uint128 { return mul(uint64(t), r.parts) }

func (r *slidingRule) indexOf(t instant) uint64 { return uint64(r.scaled(t).div(r.window)) }

func (r *slidingRule) start(index uint64) uint128 { return mul(index, r.window) }

// end is the first instant after a sub-window.
func (r *slidingRule) end(index uint64) instant { return instant(r.start(index + 1).divUp(r.parts)) }

func (r *slidingRule) advance(p *slidingPosition, counts []int, now instant) {
	p.at = max(p.at, now)
	if r.scaled(p.at).less(r.start(p.index + 1)) {
		return
	}
	index := r.indexOf(p.at)
	kept := copy(counts, counts[min(index-p.index, r.parts+1):])
	clear(counts[kept:])
	p.index, p.inside = index, 0
	for _, n := range counts[1:] {
		p.inside += n
	}
}

func (r *slidingRule) decide(p *slidingPosition, counts []int, now instant, cost int) Result {
	r.advance(p, counts, now)
	overlap := r.start(p.index + 1).sub(r.scaled(p.at)).lo
	leaving := int(mul(uint64(counts[0]), overlap).divUp(r.window))
	left := max(r.limit-p.inside-leaving, 0)
	if result, ok := withoutWaiting(cost, left, r.limit); ok {
		return result
	}
	return refusedUntil(r.due(p, counts, cost), now, left)
}

// due is when a cost that is within the limit, but does not fit now, will fit.
func (r *slidingRule) due(p *slidingPosition, counts []int, cost int) instant {
	// Find the sub-window whose sliding out makes room, then how far it must go.
	room, ahead := r.limit-cost-p.inside, uint64(0)
	for room < 0 {
		ahead++
		room += counts[ahead]
	}
	overlap := uint64(mul(uint64(room), r.window).div(uint64(counts[ahead])))
	return instant(r.start(p.index + ahead + 1).sub(wide(overlap)).divUp(r.parts))
}

// emptyAt is when the last count will have slid out.
func (r *slidingRule) emptyAt(p *slidingPosition, counts []int) instant {
	for i := len(counts) - 1; i >= 0; i-- {
		if counts[i] > 0 {
			return r.end(p.index + uint64(i))
		}
	}
	return p.at
}

func (r *slidingRule) charge(p *slidingPosition, counts []int, cost int) {
	counts[r.parts] += cost
	p.inside += cost
}

// refund looks in the take's own sub-window and then in later ones, where a
// take that arrived out of order was counted.
func (r *slidingRule) refund(p *slidingPosition, counts []int, taken instant, cost int) {
	age := p.index - min(r.indexOf(taken), p.index)
	if age > r.parts {
		return
	}
	for i := r.parts - age; i <= r.parts; i++ {
		if counts[i] >= cost {
			counts[i] -= cost
			if i > 0 {
				p.inside -= cost
			}
			return
		}
	}
}

type slidingMeter struct {
	rule     slidingRule
	position slidingPosition
	counts   []int
}

func (m *slidingMeter) decide(now instant, cost int) Result {
	return m.rule.decide(&m.position, m.counts, now, cost)
}

func (m *slidingMeter) charge(cost int) { m.rule.charge(&m.position, m.counts, cost) }

func (m *slidingMeter) refund(taken instant, cost int) {
	m.rule.refund(&m.position, m.counts, taken, cost)
}

func (m *slidingMeter) forecast(reuse meter) meter {
	to, ok := reuse.(*slidingMeter)
	if !ok {
		to = new(slidingMeter)
	}
	to.rule, to.position, to.counts = m.rule, m.position, append(to.counts[:0], m.counts...)
	return to
}
