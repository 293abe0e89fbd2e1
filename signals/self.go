package signals

import (
	"runtime"
	"runtime/metrics"
	"time"
)

// Self watches this process, without its children. Its CPU allowance is the
// smallest of its cgroup quota, its CPU set and GOMAXPROCS.
func Self(opts ...Option) Source {
	c := configure(opts)
	return newSampler(c, &self{sys: c.sys})
}

type self struct {
	sys     *system
	goLimit uint64
}

func (t *self) survey(time.Time) (layout, error) {
	l := layout{subject: "this process"}
	l.cpu, l.memory = t.sys.limits(t.sys.confineProcess(t.sys.pid))
	l.tids = t.sys.threadIDs(t.sys.pid)

	stats := t.sys.goStats()
	l.cpu.lower(float64(stats.maxProcs), "GOMAXPROCS")
	if t.sys.binds(stats.limit) {
		l.memory.goLimit = max(stats.limit, 1)
	}
	t.goLimit = l.memory.goLimit
	return l, nil
}

func (t *self) usage(time.Time) usage {
	u := usage{threads: known(float64(runtime.NumGoroutine()))}
	u.cpu, u.cpuErr = t.sys.ownCPU()
	if t.goLimit > 0 {
		u.goMemory = known(float64(t.sys.goStats().needed) / float64(t.goLimit))
	}
	return u
}

// threadIDs lists a process's threads, or none where /proc does not.
func (s *system) threadIDs(pid int) []int {
	tids, _ := s.readIDs(s.procFile(pid, "task"))
	return tids
}

// goStats is the Go runtime's account of this process.
type goStats struct {
	maxProcs uint64
	limit    uint64 // GOMEMLIMIT
	held     uint64 // bytes taken from the system and not given back
	needed   uint64 // the part of held that a collection cannot free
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
	}
	const maxProcs, limit, live, total, released, free, unused, objects = 0, 1, 2, 3, 4, 5, 6, 7
	return func() goStats {
		metrics.Read(samples)
		get := func(i int) uint64 { return samples[i].Value.Uint64() }
		held := less(get(total), get(released))
		garbage := less(get(objects), get(live))
		return goStats{
			maxProcs: get(maxProcs),
			limit:    get(limit),
			held:     held,
			needed:   less(held, get(free)+get(unused)+garbage),
		}
	}
}
