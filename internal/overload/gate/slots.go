package gate

import (
	"sync/atomic"

	"github.com/adaptived/adaptived/internal/support/striped"
)

// A stripe's word is [epoch: 16 bits | calls of the epoch before: 24 | calls of this epoch: 24].
const (
	countBits  = 24
	countMask  = 1<<countBits - 1
	epochShift = 2 * countBits
)

// slots counts the calls in flight and how they ended.
//
// Calls are counted by the epoch in which they began, and only the last two epochs
// are kept. So a call that never reports back loses its slot, with no record
// of single calls to search.
type slots struct {
	stripes [striped.Stripes]stripe
	next    atomic.Uint32
	// missing counts the calls that lost their slot and have not ended since.
	missing atomic.Int64
}

type stripe struct {
	// With this padding no two stripes share a line, however they are aligned.
	_     [64]byte
	word  atomic.Uint64
	ended [outcomes]atomic.Uint64
	// admitted counts by priority. The normal one is derived, as the total less these.
	admitted [priorities]atomic.Uint64
}

func (p *slots) nextStripe() uint32 { return p.next.Add(1) % striped.Stripes }

func (s *stripe) take() (epoch uint16) { return uint16(s.word.Add(1) >> epochShift) }

// free gives up a slot before it counts the outcome, so that a sum taken in
// between may miss the call but never counts it twice.
func (p *slots) free(s *stripe, epoch uint16, outcome Outcome) {
	for {
		word := s.word.Load()
		age := uint16(word>>epochShift) - epoch
		// An empty count means that the epoch's number has come round again.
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

func (p *slots) inFlight() (total int) {
	for i := range p.stripes {
		word := p.stripes[i].word.Load()
		total += int(word&countMask + word>>countBits&countMask)
	}
	return total
}

func (p *slots) ended() (totals [outcomes]uint64) {
	for i := range p.stripes {
		for outcome := range totals {
			totals[outcome] += p.stripes[i].ended[outcome].Load()
		}
	}
	return totals
}

func (p *slots) admitted(priority int) (total uint64) {
	for i := range p.stripes {
		total += p.stripes[i].admitted[priority].Load()
	}
	return total
}

// nextEpoch frees the slots of the calls that began two epochs ago.
func (p *slots) nextEpoch() {
	for i := range p.stripes {
		for s := &p.stripes[i]; ; {
			word := s.word.Load()
			if s.word.CompareAndSwap(word, (word>>epochShift+1)<<epochShift|word&countMask<<countBits) {
				p.missing.Add(int64(word >> countBits & countMask))
				break
			}
		}
	}
}
