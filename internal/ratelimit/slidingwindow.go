package ratelimit

// SlidingWindow is the settings of a sliding window of Parts sub-windows. It multiplies times
// by Parts, so that a sub-window is exactly Window long whether or not Parts divides it.
//
// Its state is a [SlidingPosition] and Parts+1 counts: the first for the
// sub-window that is sliding out, the last for the current one. All zero is
// unused.
type SlidingWindow struct {
	Limit  int
	Window uint64 // nanoseconds
	Parts  uint64
}

// SlidingPosition says which sub-windows a sliding window's counts belong to.
type SlidingPosition struct {
	At     Instant
	Index  uint64 // of the sub-window that holds At
	Inside int    // the sum of all counts but the first
}

func (w *SlidingWindow) scaled(t Instant) Uint128 { return Mul(uint64(t), w.Parts) }

// IndexOf numbers the sub-window that holds t, counting from the Unix epoch.
func (w *SlidingWindow) IndexOf(t Instant) uint64 { return uint64(w.scaled(t).Div(w.Window)) }

func (w *SlidingWindow) start(index uint64) Uint128 { return Mul(index, w.Window) }

// End is the first instant after a sub-window.
func (w *SlidingWindow) End(index uint64) Instant { return Instant(w.start(index + 1).DivUp(w.Parts)) }

func (w *SlidingWindow) advance(p *SlidingPosition, counts []int, now Instant) {
	p.At = max(p.At, now)
	if w.scaled(p.At).Less(w.start(p.Index + 1)) {
		return
	}
	index := w.IndexOf(p.At)
	kept := copy(counts, counts[min(index-p.Index, w.Parts+1):])
	clear(counts[kept:])
	p.Index, p.Inside = index, 0
	for _, n := range counts[1:] {
		p.Inside += n
	}
}

// Decide moves the state forward to now, and says what taking cost would give. It charges
// nothing.
func (w *SlidingWindow) Decide(p *SlidingPosition, counts []int, now Instant, cost int) Result {
	w.advance(p, counts, now)
	overlap := w.start(p.Index + 1).Sub(w.scaled(p.At)).Lo
	leaving := int(Mul(uint64(counts[0]), overlap).DivUp(w.Window))
	left := max(w.Limit-p.Inside-leaving, 0)
	if result, ok := withoutWaiting(cost, left, w.Limit); ok {
		return result
	}
	return RefusedUntil(w.due(p, counts, cost), now, left)
}

// due is when a cost that is within the limit, but does not fit now, will fit.
func (w *SlidingWindow) due(p *SlidingPosition, counts []int, cost int) Instant {
	// Find the sub-window whose sliding out makes room, then how far it must go.
	room, ahead := w.Limit-cost-p.Inside, uint64(0)
	for room < 0 {
		ahead++
		room += counts[ahead]
	}
	overlap := uint64(Mul(uint64(room), w.Window).Div(uint64(counts[ahead])))
	return Instant(w.start(p.Index + ahead + 1).Sub(Wide(overlap)).DivUp(w.Parts))
}

// EmptyAt is when the last count will have slid out.
func (w *SlidingWindow) EmptyAt(p *SlidingPosition, counts []int) Instant {
	for i := len(counts) - 1; i >= 0; i-- {
		if counts[i] > 0 {
			return w.End(p.Index + uint64(i))
		}
	}
	return p.At
}

// Charge adds cost to the current sub-window.
func (w *SlidingWindow) Charge(p *SlidingPosition, counts []int, cost int) {
	counts[w.Parts] += cost
	p.Inside += cost
}

// Refund looks in the take's own sub-window and then in later ones, where a
// take that arrived out of order was counted.
func (w *SlidingWindow) Refund(p *SlidingPosition, counts []int, taken Instant, cost int) {
	age := p.Index - min(w.IndexOf(taken), p.Index)
	if age > w.Parts {
		return
	}
	for i := w.Parts - age; i <= w.Parts; i++ {
		if counts[i] >= cost {
			counts[i] -= cost
			if i > 0 {
				p.Inside -= cost
			}
			return
		}
	}
}

// Credit gives back up to cost, from the latest sub-window first.
func (w *SlidingWindow) Credit(p *SlidingPosition, counts []int, cost int) {
	for i := len(counts) - 1; i >= 0; i-- {
		part := min(cost, counts[i])
		if counts[i], cost = counts[i]-part, cost-part; i > 0 {
			p.Inside -= part
		}
	}
}
