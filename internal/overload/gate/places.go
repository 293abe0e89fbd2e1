package gate

import (
	"sync/atomic"

	"github.com/adaptived/adaptived/internal/support/striped"
)

// A stripe's word is [era: 16 bits | calls of the era before: 24 | calls of this era: 24].
const (
	countBits = 24
	countMask = 1<<countBits - 1
	eraShift  = 2 * countBits
)

// places counts the calls in flight and how they ended.
//
// Calls are counted by the era in which they began, and only the last two eras
// are kept. So a call that never reports back loses its place, with no record
// of single calls to search.
type places struct {
	stripes [striped.Stripes]stripe
	next    atomic.Uint32
	// missing counts the calls that lost their place and have not ended since.
	missing atomic.Int64
}

type stripe struct {
	// With this padding no two stripes share a line, however they are aligned.
	_     [64]byte
	word  atomic.Uint64
	ended [outcomes]atomic.Uint64
	// admitted counts by priority, but for the normal one.
	admitted [priorities]atomic.Uint64
}

func (p *places) nextStripe() *stripe { return &p.stripes[p.next.Add(1)%striped.Stripes] }

func (s *stripe) take() (era uint16) { return uint16(s.word.Add(1) >> eraShift) }

// free gives up a place before it counts the outcome, so that a sum taken in
// between may miss the call but never counts it twice.
func (p *places) free(s *stripe, era uint16, outcome Outcome) {
	for {
		word := s.word.Load()
		age := uint16(word>>eraShift) - era
		// An empty count means that the era's number has come round again.
		if age > 1 || word>>(age*countBits)&countMask == 0 {
			p.missing.Add(-1)
			break
		}
		if s.word.CompareAndSwap(word, word-1<<(age*countBits)) {
			break
		}
	}
	s.ended[outcome].Add(1)
}

func (p *places) inFlight() (total int) {
	for i := range p.stripes {
		word := p.stripes[i].word.Load()
		total += int(word&countMask + word>>countBits&countMask)
	}
	return total
}

func (p *places) ended() (totals [outcomes]uint64) {
	for i := range p.stripes {
		for outcome := range totals {
			totals[outcome] += p.stripes[i].ended[outcome].Load()
		}
	}
	return totals
}

func (p *places) admitted(priority int) (total uint64) {
	for i := range p.stripes {
		total += p.stripes[i].admitted[priority].Load()
	}
	return total
}

// nextEra frees the places of the calls that began two eras ago.
func (p *places) nextEra() {
	for i := range p.stripes {
		for s := &p.stripes[i]; ; {
			word := s.word.Load()
			if s.word.CompareAndSwap(word, (word>>eraShift+1)<<eraShift|word&countMask<<countBits) {
				p.missing.Add(int64(word >> countBits & countMask))
				break
			}
		}
	}
}
