package keytable

import "github.com/adaptived/adaptived/internal/ratelimit"

// windowCounts is the state of an account's sliding window.
//
// While no count is above 1,023 they are all packed into the account's state, the current one
// in the lowest bits. That spares nearly every key an allocation and a second cache miss. Past
// that they lie in a detail of the account's own.
type windowCounts struct {
	ratelimit.SlidingPosition
	counts [QuotaSubWindows + 1]int
}

const (
	countBits     = 10
	countMask     = 1<<countBits - 1
	countsPerWord = 64 / countBits
)

func (w *windowCounts) of(l *Limit) (*ratelimit.SlidingPosition, []int) {
	return &w.SlidingPosition, w.counts[:l.sliding.Parts+1]
}

// windowCounts returns a's, unpacked into room if need be. Follow a change with
// setWindowCounts.
func (a *account) windowCounts(room *windowCounts) *windowCounts {
	if a.hasOwnDetail() {
		return &a.detail.window
	}
	r := &a.detail.limit.sliding
	unpack := func(word, newest uint64) (sum int) {
		for i := newest; word != 0; i, word = i-1, word>>countBits {
			room.counts[i] = int(word & countMask)
			sum += int(word & countMask)
		}
		return sum
	}
	sum := unpack(a.state.Spent.Lo, r.Parts) + unpack(a.state.Spent.Hi, r.Parts-countsPerWord)
	room.SlidingPosition = ratelimit.SlidingPosition{At: a.state.At, Index: r.IndexOf(a.state.At), Inside: sum - room.counts[0]}
	return room
}

func (a *account) setWindowCounts(w *windowCounts) {
	if a.hasOwnDetail() {
		return // it was changed in place
	}
	var words [2]uint64
	parts := a.detail.limit.sliding.Parts
	for age := range parts + 1 {
		count := uint64(w.counts[parts-age])
		if count > countMask {
			a.ownDetail().window = *w
			return
		}
		words[age/countsPerWord] |= count << (age % countsPerWord * countBits)
	}
	a.state = ratelimit.Level{Spent: ratelimit.Uint128{Lo: words[0], Hi: words[1]}, At: w.At}
}

// packedCount is the current sub-window's, if the counts are packed.
func (a *account) packedCount() (count int, packed bool) {
	return int(a.state.Spent.Lo & countMask), !a.hasOwnDetail()
}

func (a *account) decideSliding(l *Limit, now ratelimit.Instant, cost int) ratelimit.Result {
	w := a.windowCounts(new(windowCounts))
	position, counts := w.of(l)
	before := position.Index
	r := l.sliding.Decide(position, counts, now, cost)
	if a.state.At = position.At; position.Index != before {
		a.setWindowCounts(w)
	}
	return r
}

func (a *account) chargeSliding(l *Limit, cost int) {
	if count, packed := a.packedCount(); packed && cost <= countMask-count {
		a.state.Spent.Lo += uint64(cost)
		return
	}
	w := a.windowCounts(new(windowCounts))
	position, counts := w.of(l)
	l.sliding.Charge(position, counts, cost)
	a.setWindowCounts(w)
}

func (a *account) refundSliding(l *Limit, taken ratelimit.Instant, cost int) {
	w := a.windowCounts(new(windowCounts))
	position, counts := w.of(l)
	l.sliding.Refund(position, counts, taken, cost)
	a.setWindowCounts(w)
}

func (a *account) slidingEmptyAt(l *Limit) ratelimit.Instant {
	if count, packed := a.packedCount(); packed && count > 0 {
		return l.sliding.End(l.sliding.IndexOf(a.state.At) + l.sliding.Parts)
	}
	return l.sliding.EmptyAt(a.windowCounts(new(windowCounts)).of(l))
}
