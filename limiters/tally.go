package limiters

// tally is the state of an account's sliding window.
//
// While no count is above 1,023 they are all packed into the account's level,
// which spares nearly every key an allocation and a second cache miss. Past that
// the account has terms of its own, and the tally lies there.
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
	room.at, room.index = a.level.at, a.terms.quota.sliding.indexOf(a.level.at)
	inside := 0
	for i, word := range [...]uint64{a.level.spent.lo, a.level.spent.hi} {
		for j := i * countsPerWord; word != 0; j, word = j+1, word>>countBits {
			room.counts[j] = int(word & countMask)
			inside += room.counts[j]
		}
	}
	room.inside = inside - room.counts[0]
	return room
}

func (a *account) setTally(t *tally) {
	if a.hasOwnTerms() {
		return // it was changed in place
	}
	var words [2]uint64
	for i := range t.counts {
		if n := t.counts[i]; n > countMask {
			a.ownTerms().tally = *t
			return
		} else if n > 0 {
			words[i/countsPerWord] |= uint64(n) << (i % countsPerWord * countBits)
		}
	}
	a.level = level{uint128{lo: words[0], hi: words[1]}, t.at}
}
