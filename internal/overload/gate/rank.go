package gate

import "time"

// priorities is how many there are. Inside the Gate they count from 0.
const (
	priorities     = 4
	normalPriority = 1
)

func (c *Call) priority() uint8 { return uint8(min(max(c.Priority, -1), 2) + 1) }

// standing says how much of its share a key has taken.
type standing uint8

const (
	atShare standing = iota
	nearShare
	underShare
	standings
)

// rank orders calls by priority, and then by standing. The lowest is shed first.
type rank uint8

const ranks = priorities * rank(standings)

func rankOf(priority uint8, s standing) rank { return rank(priority)*rank(standings) + rank(s) }

// clearlyBelow bounds the ranks that r beats by more than chance: keys that are
// alike drift between neighbouring standings.
func (r rank) clearlyBelow() rank {
	if standing(r)%standings == underShare {
		return r - 1
	}
	return r - r%rank(standings)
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

// partBelow is the part of them that is under r, from 0 to 1.
func (l *latestRanks) partBelow(r rank) float64 {
	count := 0
	for _, held := range l.ranks[:min(l.added, uint64(len(l.ranks)))] {
		if held < r {
			count++
		}
	}
	return float64(count) / float64(len(l.ranks))
}

// sightings holds, for each rank, the time until which it counts as present.
type sightings [ranks]time.Duration

// below is the number of ranks under r that are present.
func (s *sightings) below(r rank, now time.Duration) (count int) {
	for _, until := range s[:r] {
		if now < until {
			count++
		}
	}
	return count
}
