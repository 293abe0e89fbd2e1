package signals

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Process watches a running process and its descendants, against the limits of
// that process. Once it has exited, readings are missing with ErrNotRunning, even
// if another process gets its pid.
func Process(pid int, opts ...Option) (Source, error) {
	c := configure(opts)
	// Only the list tells a process from a thread, which has a directory too.
	pids, err := c.sys.procs.pids()
	if err == nil && !slices.Contains(pids, pid) {
		err = ErrNotRunning
	}
	var root processInfo
	if err == nil {
		root, err = c.sys.procs.describe(pid)
	}
	if err != nil {
		return nil, fmt.Errorf("process %d: %w; give the pid of a running process that is visible from here", pid, err)
	}
	subject := fmt.Sprintf("process %d (%q) and its children", pid, root.name)
	return newCheckedSampler(c, newProcesses(c.sys, subject, func(*processCache) []processInfo {
		return []processInfo{root}
	}))
}

// Named watches every process with this name, other than the caller, and their
// descendants. On Linux the name may be the kernel's for the process, that in its
// first argument, or that of its executable. While there is no such process,
// readings are missing with ErrNotRunning.
func Named(name string, opts ...Option) (Source, error) {
	c := configure(opts)
	if name == "" || strings.ContainsAny(name, "/\x00") {
		return nil, fmt.Errorf("process name is %q: give a program's name without a directory, such as nginx", name)
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	subject := fmt.Sprintf("processes named %q and their children", name)
	t := newProcesses(c.sys, subject, func(all *processCache) (named []processInfo) {
		for pid, e := range all.byPID {
			if pid != c.sys.pid && e.named {
				named = append(named, e.processInfo)
			}
		}
		return named
	})
	t.cache.name = name
	return newSampler(c, t), nil
}

// processes is the target of some chosen processes and their descendants.
type processes struct {
	sys     *system
	subject string
	choose  func(*processCache) []processInfo

	cache        processCache
	roots        []processInfo
	group        processGroup
	held         processMemory
	limitsByRoot map[identity]cgroupLimits
	discoveries  int
}

type identity struct {
	pid     int
	started int64
}

func newProcesses(sys *system, subject string, choose func(*processCache) []processInfo) *processes {
	return &processes{sys: sys, subject: subject, choose: choose, group: processGroup{procs: sys.procs}}
}

func (t *processes) discover(now time.Time) (discovery, error) {
	l := discovery{subject: t.subject}
	if err := t.cache.update(t.sys.procs); err != nil {
		return l, err
	}
	t.roots = t.roots[:0]
	for _, p := range t.choose(&t.cache) {
		if p, ok := stillRunning(t.sys.procs, p); ok {
			t.roots = append(t.roots, p)
		}
	}
	if len(t.roots) == 0 {
		return l, ErrNotRunning
	}
	slices.SortFunc(t.roots, func(a, b processInfo) int { return cmp.Compare(a.pid, b.pid) })

	members := t.cache.withDescendants(t.sys.procs, t.roots, t.sys.pid)
	t.group.update(now, members)
	t.held.watch(members)
	l.cpu, l.memory = t.sys.limits(t.rootLimits(members)...)
	if t.group.threads > maxWaitThreads {
		return l, nil
	}
	for _, p := range members {
		if p.threads == 1 {
			l.tids = append(l.tids, p.pid)
		} else {
			l.tids = append(l.tids, t.sys.threadIDs(p.pid)...)
		}
	}
	return l, nil
}

// rootsPerDiscovery is about how many known processes have their limits read
// again at each discovery. More than that take turns.
const rootsPerDiscovery = 8

// rootLimits returns the limits of the roots that descend from no other member.
func (t *processes) rootLimits(members []processInfo) []cgroupLimits {
	isMember := make(map[int]bool, len(members))
	for _, p := range members {
		isMember[p.pid] = true
	}
	topmost := slices.DeleteFunc(slices.Clone(t.roots), func(p processInfo) bool { return isMember[p.parent] })
	if len(topmost) == 0 { // reused pids can make a ring of parents
		topmost = t.roots
	}

	t.discoveries++
	period := (len(topmost)-1)/rootsPerDiscovery + 1
	byRoot := make(map[identity]cgroupLimits, len(topmost))
	all := make([]cgroupLimits, len(topmost))
	for i, p := range topmost {
		id := identity{p.pid, p.started}
		c, ok := t.limitsByRoot[id]
		if !ok || (i+t.discoveries)%period == 0 {
			c = t.sys.limitsOfProcess(p.pid)
		}
		byRoot[id], all[i] = c, c
	}
	t.limitsByRoot = byRoot
	return all
}

func (t *processes) usage(now time.Time) usage {
	running := func(p processInfo) bool {
		_, ok := stillRunning(t.sys.procs, p)
		return ok
	}
	if !slices.ContainsFunc(t.roots, running) {
		return usage{gone: ErrNotRunning}
	}
	return usage{cpu: t.group.cpuTime(now), threads: known(float64(t.group.threadCount(now)))}
}

func (t *processes) memory(now time.Time) (uint64, error) { return t.held.read(t.sys.procs, now), nil }
