package ratelimit

// slidingRule multiplies times by parts. On that scale a sub-window is exactly
// window long, whether or not parts divides the window.
//
// Its state is a slidingPosition and parts+1 counts: the first for the
// sub-window that is sliding out, the last for the current one. All zero is
// unused.
type SlidingWindow struct {
	Limit  int
	Window uint64 // nanoseconds
	Parts  uint64
}

type SlidingPosition struct {
	At     Instant
	Index  uint64 // of the sub-window that holds at
	Inside int    // the sum of all counts but the first
}

func (r *SlidingWindow) scaled(t Instant) Uint128 { return Mul(uint64(t), r.Parts) }

func (r *SlidingWindow) IndexOf(t Instant) uint64 { return uint64(r.scaled(t).Div(r.Window)) }

func (r *SlidingWindow) start(index uint64) Uint128 { return Mul(index, r.Window) }

// end is the first instant after a sub-window.
func (r *SlidingWindow) End(index uint64) Instant { return Instant(r.start(index + 1).DivUp(r.Parts)) }

func (r *SlidingWindow) advance(p *SlidingPosition, counts []int, now Instant) {
	p.At = max(p.At, now)
	if r.scaled(p.At).Less(r.start(p.Index + 1)) {
		return
	}
	index := r.IndexOf(p.At)
	kept := copy(counts, counts[min(index-p.Index, r.Parts+1):])
	clear(counts[kept:])
	p.Index, p.Inside = index, 0
	for _, n := range counts[1:] {
		p.Inside += n
	}
}

func (r *SlidingWindow) Decide(p *SlidingPosition, counts []int, now Instant, cost int) Result {
	r.advance(p, counts, now)
	overlap := r.start(p.Index + 1).Sub(r.scaled(p.At)).Lo
	leaving := int(Mul(uint64(counts[0]), overlap).DivUp(r.Window))
	left := max(r.Limit-p.Inside-leaving, 0)
	if result, ok := withoutWaiting(cost, left, r.Limit); ok {
		return result
	}
	return RefusedUntil(r.due(p, counts, cost), now, left)
}

// due is when a cost that is within the limit, but does not fit now, will fit.
func (r *SlidingWindow) due(p *SlidingPosition, counts []int, cost int) Instant {
	// Find the sub-window whose sliding out makes room, then how far it must go.
	room, ahead := r.Limit-cost-p.Inside, uint64(0)
	for room < 0 {
		ahead++
		room += counts[ahead]
	}
	overlap := uint64(Mul(uint64(room), r.Window).Div(uint64(counts[ahead])))
	return Instant(r.start(p.Index + ahead + 1).Sub(Wide(overlap)).DivUp(r.Parts))
}

// emptyAt is when the last count will have slid out.
func (r *SlidingWindow) EmptyAt(p *SlidingPosition, counts []int) Instant {
	for i := len(counts) - 1; i >= 0; i-- {
		if counts[i] > 0 {
			return r.End(p.Index + uint64(i))
		}
	}
	return p.At
}

func (r *SlidingWindow) Charge(p *SlidingPosition, counts []int, cost int) {
	counts[r.Parts] += cost
	p.Inside += cost
}

// refund looks in the take's own sub-window and then in later ones, where a
// take that arrived out of order was counted.
func (r *SlidingWindow) Refund(p *SlidingPosition, counts []int, taken Instant, cost int) {
	age := p.Index - min(r.IndexOf(taken), p.Index)
	if age > r.Parts {
		return
	}
	for i := r.Parts - age; i <= r.Parts; i++ {
		if counts[i] >= cost {
			counts[i] -= cost
			if i > 0 {
				p.Inside -= cost
			}
			return
		}
	}
}
