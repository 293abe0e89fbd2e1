package signals

// census knows every process's parent and name without describing all of them
// each time. New processes are described at once, and old ones in turn, because
// an exec changes a name and a pid can be reused.
type census struct {
	entries map[int]censusEntry
	round   int
}

type censusEntry struct {
	processInfo
	firstRound, lastRound int
}

const (
	// youngRounds is how long a new process is described every round: most
	// execs come soon after the fork.
	youngRounds = 2
	// oldPerRound is about how many other processes are described each round.
	oldPerRound = 64
)

func (c *census) update(table processTable) error {
	pids, err := table.pids()
	if err != nil {
		return err
	}
	if c.entries == nil {
		c.entries = make(map[int]censusEntry, len(pids))
	}
	c.round++
	turns := len(pids)/oldPerRound + 1
	for _, pid := range pids {
		e, seen := c.entries[pid]
		if !seen {
			e.firstRound = c.round
		}
		if c.round-e.firstRound <= youngRounds || (pid+c.round)%turns == 0 {
			// One that cannot be described stays in, blank, to wait for its turn.
			e.processInfo, _ = table.describe(pid)
		}
		e.lastRound = c.round
		c.entries[pid] = e
	}
	for pid, e := range c.entries {
		if e.lastRound != c.round {
			delete(c.entries, pid)
		}
	}
	return nil
}

// withDescendants returns the roots and all beneath them, freshly described and
// each once, but for the branch that starts at the pid skip.
func (c *census) withDescendants(table processTable, roots []processInfo, skip int) []processInfo {
	children := map[int][]int{}
	for pid, e := range c.entries {
		children[e.parent] = append(children[e.parent], pid)
	}
	taken := map[int]bool{skip: true}
	all := make([]processInfo, 0, len(roots))
	for _, root := range roots {
		all, taken[root.pid] = append(all, root), true
	}
	for i := 0; i < len(all); i++ {
		parent := all[i]
		for _, pid := range children[parent.pid] {
			if taken[pid] {
				continue
			}
			// Windows keeps the pid of a dead parent, which a later process may have.
			if p, err := table.describe(pid); err == nil && p.parent == parent.pid && p.started >= parent.started {
				all, taken[pid] = append(all, p), true
			}
		}
	}
	return all
}
