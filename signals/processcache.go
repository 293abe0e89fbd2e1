package signals

// processCache knows every process's parent and name without describing all of them
// at each scan. New processes are described at once, and old ones in turn, because
// an exec changes a name and a pid can be reused.
type processCache struct {
	byPID map[int]cachedProcess
	scan  int
	// name, if set, is looked for in each process that is described.
	name string
}

type cachedProcess struct {
	processInfo
	named               bool // it goes by the cache's name
	firstScan, lastScan int
}

const (
	// youngScans is for how many scans a new process is described each time: most
	// execs come soon after the fork.
	youngScans = 2
	// oldPerScan is about how many other processes are described at each scan.
	oldPerScan = 64
)

func (c *processCache) update(procs processLister) error {
	pids, err := procs.pids()
	if err != nil {
		return err
	}
	if c.byPID == nil {
		c.byPID = make(map[int]cachedProcess, len(pids))
	}
	c.scan++
	period := len(pids)/oldPerScan + 1
	for _, pid := range pids {
		e, seen := c.byPID[pid]
		if !seen {
			e.firstScan = c.scan
		}
		if c.scan-e.firstScan <= youngScans || (pid+c.scan)%period == 0 {
			// One that cannot be described stays in, blank, to wait for its turn.
			e.processInfo, err = procs.describe(pid)
			e.named = err == nil && c.name != "" && procs.isNamed(e.processInfo, c.name)
		}
		e.lastScan = c.scan
		c.byPID[pid] = e
	}
	for pid, e := range c.byPID {
		if e.lastScan != c.scan {
			delete(c.byPID, pid)
		}
	}
	return nil
}

// withDescendants returns the roots and all beneath them, freshly described and
// each once, but for the branch that starts at the pid skip.
func (c *processCache) withDescendants(procs processLister, roots []processInfo, skip int) []processInfo {
	children := map[int][]int{}
	for pid, e := range c.byPID {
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
			if p, err := procs.describe(pid); err == nil && p.parent == parent.pid && p.started >= parent.started {
				all, taken[pid] = append(all, p), true
			}
		}
	}
	return all
}
