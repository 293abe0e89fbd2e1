package limiters

// tally is the state of an account's sliding window.
//
// While no count is above 1,023 they are all packed into the account's level,
// the current one in the lowest bits. That spares nearly every key an allocation
// and a second cache miss. Past that the tally lies in terms of the account's own.
type tally struct {
	slidingPosition
	counts [QuotaSubWindows + 1]int
}

const (
	countBits     = 10
	countMask     = 1<<countBits - 1
	countsPerWord = 64 / countBits
)

func (t *tally) of(q *Quota) (*slidingPosition, []int) {
	return &t.slidingPosition, t.counts[:q.sliding.parts+1]
}

// tally returns a's, unpacked into room if need be. Follow a change with setTally.
func (a *account) tally(room *tally) *tally {
	if a.hasOwnTerms() {
		return &a.terms.tally
	}
	r := &a.terms.quota.sliding
	unpack := func(word, newest uint64) (sum int) {
		for i := newest; word != 0; i, word = i-1, word>>countBits {
			room.counts[i] = int(word & countMask)
			sum += int(word & countMask)
		}
		return sum
	}
	sum := unpack(a.level.spent.lo, r.parts) + unpack(a.level.spent.hi, r.parts-countsPerWord)
	room.slidingPosition = slidingPosition{at: a.level.at, index: r.indexOf(a.level.at), inside: sum - room.counts[0]}
	return room
}

func (a *account) setTally(t *tally) {
	if a.hasOwnTerms() {
		return // it was changed in place
	}
	var words [2]uint64
	parts := a.terms.quota.sliding.parts
	for age := range parts + 1 {
		count := uint64(t.counts[parts-age])
		if count > countMask {
			a.ownTerms().tally = *t
			return
		}
		words[age/countsPerWord] |= count << (age % countsPerWord * countBits)
	}
	a.level = level{uint128{lo: words[0], hi: words[1]}, t.at}
}

// packedCount is the current sub-window's, if the tally is packed.
func (a *account) packedCount() (count int, packed bool) {
	return int(a.level.spent.lo & countMask), !a.hasOwnTerms()
}

func (a *account) decideSliding(q *Quota, now instant, cost int) Result {
	t := a.tally(new(tally))
	position, counts := t.of(q)
	before := position.index
	r := q.sliding.decide(position, counts, now, cost)
	if a.level.at = position.at; position.index != before {
		a.setTally(t)
	}
	return r
}

func (a *account) chargeSliding(q *Quota, cost int) {
	if count, packed := a.packedCount(); packed && cost <= countMask-count {
		a.level.spent.lo += uint64(cost)
		return
	}
	t := a.tally(new(tally))
	position, counts := t.of(q)
	q.sliding.charge(position, counts, cost)
	a.setTally(t)
}

func (a *account) refundSliding(q *Quota, taken instant, cost int) {
	t := a.tally(new(tally))
	position, counts := t.of(q)
	q.sliding.refund(position, counts, taken, cost)
	a.setTally(t)
}

func (a *account) slidingEmptyAt(q *Quota) instant {
	if count, packed := a.packedCount(); packed && count > 0 {
		return q.sliding.end(q.sliding.indexOf(a.level.at) + q.sliding.parts)
	}
	return q.sliding.emptyAt(a.tally(new(tally)).of(q))
}
