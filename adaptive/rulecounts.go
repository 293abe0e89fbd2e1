package adaptive

import "sync/atomic"

// ruleCounts counts what a rule decided, on several cache lines so that cores do
// not take turns.
type ruleCounts [8]struct {
	of [ruleResults]atomic.Uint64
	_  [64 - 8*ruleResults]byte
}

type ruleResult uint8

const (
	passed ruleResult = iota
	refused
	degraded
	shadowed
	waited
	ruleResults
)

func (c *ruleCounts) total(result ruleResult) (total uint64) {
	for i := range c {
		total += c[i].of[result].Load()
	}
	return total
}
