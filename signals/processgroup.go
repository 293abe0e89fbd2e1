package signals

import (
	"cmp"
	"slices"
	"time"
)

// processGroup keeps one CPU counter for a changing set of processes. It has
// nothing to do with the process groups of job control.
//
// The time of known members is counted as it is spent. Other time shows only when
// the members are updated: what a child used before it was found, and all of a child
// that came and went unseen. Adding that at once would be a spike, so it waits in a
// backlog, and is added only while the rate is below the last period's mean.
type processGroup struct {
	procs   processLister
	members map[int]*member

	total      time.Duration // the counter
	totalAt    time.Time
	unreported time.Duration // members' time that is not yet in total

	updated  time.Time
	inPeriod time.Duration // members' time since the last update
	backlog  time.Duration // time found late, and not yet in total
	mean     float64       // cores used in the last period
	departed time.Duration // counted time of ex-members that no parent has reported yet

	threads   int
	threadsAt time.Time
}

type member struct {
	processInfo
	counted time.Duration // its own CPU time at the last look
	gone    bool
}

// update makes these processes the members.
func (g *processGroup) update(now time.Time, current []processInfo) {
	g.readMembers()
	// Parents go first, to be known when their children come up.
	current = slices.SortedFunc(slices.Values(current), func(a, b processInfo) int {
		return cmp.Or(cmp.Compare(a.started, b.started), cmp.Compare(a.pid, b.pid))
	})
	members := make(map[int]*member, len(current))
	inGroup := make(map[int]bool, len(current)) // members, and their new descendants
	var reaped, beforeDiscovery time.Duration
	g.threads, g.threadsAt = 0, now
	for _, p := range current {
		m := g.members[p.pid]
		if m != nil && m.started == p.started {
			delete(g.members, p.pid)
			reaped += max(0, p.reaped-m.reaped)
			inGroup[p.pid] = true
		} else {
			cpu, err := g.procs.cpuTime(p.pid)
			if err != nil {
				continue
			}
			m = &member{counted: cpu}
			if inGroup[p.parent] {
				beforeDiscovery += cpu + p.reaped
				inGroup[p.pid] = true
			}
		}
		m.processInfo, m.gone = p, false
		members[p.pid] = m
		g.threads += p.threads
	}

	// A parent reports a dead child's whole life, most of which is counted already.
	// The report may come one update after the child went, or never, for an orphan.
	var departed time.Duration
	for _, m := range g.members {
		departed += m.counted + m.reaped
	}
	reaped = max(0, reaped-g.departed)
	g.departed = max(0, departed-reaped)
	found := beforeDiscovery + max(0, reaped-departed)
	spent := g.inPeriod + found
	g.backlog, g.mean = found+min(g.backlog, spent), 0 // the old backlog is dropped once the work stops
	if period := now.Sub(g.updated); period > 0 {
		g.mean = spent.Seconds() / period.Seconds()
	}
	g.members, g.updated, g.inPeriod = members, now, 0
}

// readMembers adds up what the members have spent since the last look.
func (g *processGroup) readMembers() {
	for pid, m := range g.members {
		if m.gone {
			continue
		}
		cpu, err := g.procs.cpuTime(pid)
		if m.gone = err != nil || cpu < m.counted; m.gone {
			continue
		}
		g.unreported += cpu - m.counted
		g.inPeriod += cpu - m.counted
		m.counted = cpu
	}
}

// cpuTime returns the counter, which never goes down.
func (g *processGroup) cpuTime(now time.Time) time.Duration {
	g.readMembers()
	shortfall := seconds(g.mean*now.Sub(g.totalAt).Seconds()) - g.unreported
	released := max(0, min(shortfall, g.backlog))
	g.total += g.unreported + released
	g.backlog -= released
	g.unreported, g.totalAt = 0, now
	return g.total
}

func (g *processGroup) threadCount(now time.Time) int {
	if within(g.threadsAt, now, max(minInterval, rereadInterval(len(g.members)))) {
		return g.threads
	}
	g.threads, g.threadsAt = 0, now
	for _, m := range g.members {
		if p, ok := stillRunning(g.procs, m.processInfo); ok {
			g.threads += p.threads
		}
	}
	return g.threads
}

// stillRunning describes p afresh, if it is the same process and has not exited.
func stillRunning(procs processLister, p processInfo) (processInfo, bool) {
	current, err := procs.describe(p.pid)
	return current, err == nil && current.started == p.started && current.threads > 0
}
