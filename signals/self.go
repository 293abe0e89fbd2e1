package signals

import (
	"runtime"
	"runtime/metrics"
	"time"
)

// Self watches this process, without its children. Its CPU limit is the
// smallest of its cgroup quota, its CPU set and GOMAXPROCS.
func Self(opts ...Option) Source {
	c := configure(opts)
	return newSampler(c, &self{sys: c.sys})
}

// MemoryLimit returns the bytes that this process may use: the least of its cgroups'
// limits, GOMEMLIMIT and the host's memory. It is 0 if the last cannot be read.
func MemoryLimit() uint64 {
	sys := configure(nil).sys
	_, limit, _ := sys.hostMemory()
	for _, cgroup := range sys.limitsOfProcess(sys.pid).memory {
		limit = min(limit, cgroup.bytes)
	}
	return min(limit, sys.goStats().limit)
}

type self struct{ sys *system }

func (t *self) discover(time.Time) (discovery, error) {
	l := discovery{subject: "this process"}
	l.cpu, l.memory = t.sys.limits(t.sys.limitsOfProcess(t.sys.pid))
	l.tids = t.sys.threadIDs(t.sys.pid)

	stats := t.sys.goStats()
	l.cpu.lower(float64(stats.maxProcs), "GOMAXPROCS")
	if t.sys.isReachable(stats.limit) {
		l.memory.goLimit = max(stats.limit, 1)
	}
	return l, nil
}

func (t *self) usage(time.Time) usage {
	u := usage{threads: known(float64(runtime.NumGoroutine()))}
	u.cpu, u.cpuErr = t.sys.ownCPU()
	u.runtime = t.sys.goStats()
	return u
}

// memory takes the kernel's count where there is one, since it includes C's heap.
func (t *self) memory(time.Time) (uint64, error) {
	return max(t.sys.goStats().held, procfs{t.sys}.memory(t.sys.pid)), nil
}

// threadIDs lists a process's threads, or none where /proc does not.
func (s *system) threadIDs(pid int) []int {
	tids, _ := s.readIDs(s.procFile(pid, "task"))
	return tids
}

// goStats is the Go runtime's view of this process.
type goStats struct {
	maxProcs uint64
	limit    uint64 // GOMEMLIMIT
	held     uint64 // bytes taken from the system and not given back
	needed   uint64 // the part of held that a collection cannot free
	atNextGC uint64 // what it will take to hold the heap at the next collection
}

// ahead predicts the bytes that will count against limit at the next collection,
// given that used bytes do now.
func (g goStats) ahead(used, limit uint64) uint64 {
	if saturatingSub(used, g.held)+g.limit <= limit {
		// GOMEMLIMIT has garbage collected before it can reach this limit.
		return saturatingSub(used+g.needed, g.held)
	}
	return saturatingSub(used+g.atNextGC, g.held)
}

func newGoStatsReader() func() goStats {
	samples := []metrics.Sample{
		{Name: "/sched/gomaxprocs:threads"},
		{Name: "/gc/gomemlimit:bytes"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/gc/heap/goal:bytes"},
	}
	const maxProcs, limit, live, total, released, free, unused, objects, goal = 0, 1, 2, 3, 4, 5, 6, 7, 8
	return func() goStats {
		metrics.Read(samples)
		get := func(i int) uint64 { return samples[i].Value.Uint64() }
		held := saturatingSub(get(total), get(released))
		garbage := saturatingSub(get(objects), get(live))
		var growth uint64
		if get(goal) < noLimit { // with GOGC=off and no GOMEMLIMIT, no collection is due
			growth = saturatingSub(get(goal), get(objects))
		}
		return goStats{
			maxProcs: get(maxProcs),
			limit:    get(limit),
			held:     held,
			needed:   saturatingSub(held, get(free)+get(unused)+garbage),
			atNextGC: saturatingSub(held, get(free)) + growth,
		}
	}
}
