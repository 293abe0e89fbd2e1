package keytable

import (
	"github.com/adaptived/adaptived/internal/ratelimit"
)

// tally is the state of an account's sliding window.
//
// While no count is above 1,023 they are all packed into the account's level,
// the current one in the lowest bits. That spares nearly every key an allocation
// and a second cache miss. Past that the tally lies in terms of the account's own.
type windowCounts struct {
	ratelimit.SlidingPosition
	counts [QuotaSubWindows + 1]int
}

const (
	countBits     = 10
	countMask     = 1<<countBits - 1
	countsPerWord = 64 / countBits
)

func (t *windowCounts) of(q *Limit) (*ratelimit.SlidingPosition, []int) {
	return &t.SlidingPosition, t.counts[:q.sliding.Parts+1]
}

// tally returns a's, unpacked into room if need be. Follow a change with setTally.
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

func (a *account) setWindowCounts(t *windowCounts) {
	if a.hasOwnDetail() {
		return // it was changed in place
	}
	var words [2]uint64
	parts := a.detail.limit.sliding.Parts
	for age := range parts + 1 {
		count := uint64(t.counts[parts-age])
		if count > countMask {
			a.ownDetail().window = *t
			return
		}
		words[age/countsPerWord] |= count << (age % countsPerWord * countBits)
	}
	a.state = ratelimit.Level{Spent: ratelimit.Uint128{Lo: words[0], Hi: words[1]}, At: t.At}
}

// packedCount is the current sub-window's, if the tally is packed.
func (a *account) packedCount() (count int, packed bool) {
	return int(a.state.Spent.Lo & countMask), !a.hasOwnDetail()
}

func (a *account) decideSliding(q *Limit, now ratelimit.Instant, cost int) ratelimit.Result {
	t := a.windowCounts(new(windowCounts))
	position, counts := t.of(q)
	before := position.Index
	r := q.sliding.Decide(position, counts, now, cost)
	if a.state.At = position.At; position.Index != before {
		a.setWindowCounts(t)
	}
	return r
}

func (a *account) chargeSliding(q *Limit, cost int) {
	if count, packed := a.packedCount(); packed && cost <= countMask-count {
		a.state.Spent.Lo += uint64(cost)
		return
	}
	t := a.windowCounts(new(windowCounts))
	position, counts := t.of(q)
	q.sliding.Charge(position, counts, cost)
	a.setWindowCounts(t)
}

func (a *account) refundSliding(q *Limit, taken ratelimit.Instant, cost int) {
	t := a.windowCounts(new(windowCounts))
	position, counts := t.of(q)
	q.sliding.Refund(position, counts, taken, cost)
	a.setWindowCounts(t)
}

func (a *account) slidingEmptyAt(q *Limit) ratelimit.Instant {
	if count, packed := a.packedCount(); packed && count > 0 {
		return q.sliding.End(q.sliding.IndexOf(a.state.At) + q.sliding.Parts)
	}
	return q.sliding.EmptyAt(a.windowCounts(new(windowCounts)).of(q))
}
