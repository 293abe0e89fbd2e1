package gate

import "time"

// priorities is how many there are. Inside the Gate they count from 0.
const (
	priorities     = 4
	normalPriority = 1
)

func (c *Call) priority() uint8 { return uint8(min(max(c.Priority, -1), 2) + 1) }

// shareUse says how much of its fair share a key has used.
type shareUse uint8

const (
	atShare shareUse = iota
	nearShare
	underShare
	// modestRoute is that of any key on a route that takes less than its share of the bottleneck's time.
	modestRoute
	shareUses
)

// rank orders calls by priority, and then by share used. The lowest is shed first.
type rank uint8

const ranks = priorities * rank(shareUses)

func rankOf(priority uint8, s shareUse) rank { return rank(priority)*rank(shareUses) + rank(s) }

// clearlyBelow returns the rank under which calls are less deserving than r by
// more than chance. Keys with equal traffic drift between neighbouring values of
// shareUse, so a difference of one step does not count.
func (r rank) clearlyBelow() rank {
	switch shareUse(r) % shareUses {
	case modestRoute:
		return r
	case underShare:
		return r - 1
	}
	return r - r%rank(shareUses)
}

// latestRanks holds the last few ranks that it was given.
type latestRanks struct {
	ranks [64]rank
	added uint64
}

func (l *latestRanks) add(r rank) {
	l.ranks[l.added%uint64(len(l.ranks))] = r
	l.added++
}

// fractionBelow is the fraction of them that is under r.
func (l *latestRanks) fractionBelow(r rank) float64 {
	count := 0
	for _, held := range l.ranks[:min(l.added, uint64(len(l.ranks)))] {
		if held < r {
			count++
		}
	}
	return float64(count) / float64(len(l.ranks))
}

// activeUntil holds, a time for each rank, until which that rank counts as active.
type activeUntil [ranks]time.Duration

// below is the number of ranks under r that are active.
func (s *activeUntil) below(r rank, now time.Duration) (count int) {
	for _, until := range s[:r] {
		if now < until {
			count++
		}
	}
	return count
}
