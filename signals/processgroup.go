package signals

import (
	"cmp"
	"slices"
	"time"
)

// family keeps one CPU counter for a changing set of processes.
//
// The time of known members is counted as it is spent. Other time comes to light
// only at a survey: what a child used before it was found, and all of a child that
// came and went unseen. Adding that at once would be a spike, so it is paid out
// afterwards, and only to lift the rate to the true mean of the last survey period.
type family struct {
	table   processTable
	members map[int]*member

	total   time.Duration // the counter
	totalAt time.Time
	fresh   time.Duration // members' time that is not yet in total

	surveyed time.Time
	inPeriod time.Duration // members' time since the survey
	late     time.Duration // still to be paid out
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
func (f *family) update(now time.Time, current []processInfo) {
	f.count()
	// Parents go first, to be known when their children come up.
	current = slices.SortedFunc(slices.Values(current), func(a, b processInfo) int {
		return cmp.Or(cmp.Compare(a.started, b.started), cmp.Compare(a.pid, b.pid))
	})
	members := make(map[int]*member, len(current))
	ours := make(map[int]bool, len(current)) // all that these spent lately, they spent as members
	var reaped, newborn time.Duration
	f.threads, f.threadsAt = 0, now
	for _, p := range current {
		m := f.members[p.pid]
		if m != nil && m.started == p.started {
			delete(f.members, p.pid)
			reaped += max(0, p.reaped-m.reaped)
			ours[p.pid] = true
		} else {
			cpu, err := f.table.cpuTime(p.pid)
			if err != nil {
				continue
			}
			m = &member{counted: cpu}
			if ours[p.parent] {
				newborn += cpu + p.reaped
				ours[p.pid] = true
			}
		}
		m.processInfo, m.gone = p, false
		members[p.pid] = m
		f.threads += p.threads
	}

	// A parent reports a dead child's whole life, most of which is counted already.
	// The report may come a survey after the child went, or never, for an orphan.
	var departed time.Duration
	for _, m := range f.members {
		departed += m.counted + m.reaped
	}
	reaped = max(0, reaped-f.departed)
	f.departed = max(0, departed-reaped)
	found := newborn + max(0, reaped-departed)
	spent := f.inPeriod + found
	f.late, f.mean = found+min(f.late, spent), 0 // what is unpaid lapses once the work stops
	if period := now.Sub(f.surveyed); period > 0 {
		f.mean = spent.Seconds() / period.Seconds()
	}
	f.members, f.surveyed, f.inPeriod = members, now, 0
}

// count takes in what the members have spent since the last look.
func (f *family) count() {
	for pid, m := range f.members {
		if m.gone {
			continue
		}
		cpu, err := f.table.cpuTime(pid)
		if m.gone = err != nil || cpu < m.counted; m.gone {
			continue
		}
		f.fresh += cpu - m.counted
		f.inPeriod += cpu - m.counted
		m.counted = cpu
	}
}

// cpuTime returns the counter, which never goes down.
func (f *family) cpuTime(now time.Time) time.Duration {
	f.count()
	shortfall := seconds(f.mean*now.Sub(f.totalAt).Seconds()) - f.fresh
	paid := max(0, min(shortfall, f.late))
	f.total += f.fresh + paid
	f.late -= paid
	f.fresh, f.totalAt = 0, now
	return f.total
}

func (f *family) threadCount(now time.Time) int {
	if within(f.threadsAt, now, max(minInterval, restAfter(len(f.members)))) {
		return f.threads
	}
	f.threads, f.threadsAt = 0, now
	for _, m := range f.members {
		if p, ok := stillRunning(f.table, m.processInfo); ok {
			f.threads += p.threads
		}
	}
	return f.threads
}

// stillRunning describes p afresh, if it is the same process and has not exited.
func stillRunning(table processTable, p processInfo) (processInfo, bool) {
	current, err := table.describe(p.pid)
	return current, err == nil && current.started == p.started && current.threads > 0
}
