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
	return newCheckedSampler(c, newProcesses(c.sys, subject, func(*census) []processInfo {
		return []processInfo{root}
	}))
}

// Named watches every process with this name, other than the caller, and their
// descendants. While there is none, readings are missing with ErrNotRunning.
func Named(name string, opts ...Option) (Source, error) {
	c := configure(opts)
	if name == "" || strings.ContainsAny(name, "/\x00") {
		return nil, fmt.Errorf("process name is %q: give a program's name without a directory, such as nginx", name)
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	subject := fmt.Sprintf("processes named %q and their children", name)
	return newSampler(c, newProcesses(c.sys, subject, func(all *census) (named []processInfo) {
		for pid, e := range all.entries {
			if pid != c.sys.pid && c.sys.procs.isNamed(e.processInfo, name) {
				named = append(named, e.processInfo)
			}
		}
		return named
	})), nil
}

// processes is the target of some chosen processes and their descendants.
type processes struct {
	sys     *system
	subject string
	choose  func(*census) []processInfo

	census   census
	roots    []processInfo
	family   family
	confined map[identity]confinement
	turn     int
}

type identity struct {
	pid     int
	started int64
}

func newProcesses(sys *system, subject string, choose func(*census) []processInfo) *processes {
	return &processes{sys: sys, subject: subject, choose: choose, family: family{table: sys.procs}}
}

func (t *processes) survey(now time.Time) (layout, error) {
	l := layout{subject: t.subject}
	if err := t.census.update(t.sys.procs); err != nil {
		return l, err
	}
	t.roots = t.roots[:0]
	for _, p := range t.choose(&t.census) {
		if p, ok := stillRunning(t.sys.procs, p); ok {
			t.roots = append(t.roots, p)
		}
	}
	if len(t.roots) == 0 {
		return l, ErrNotRunning
	}
	slices.SortFunc(t.roots, func(a, b processInfo) int { return cmp.Compare(a.pid, b.pid) })

	members := t.census.withDescendants(t.sys.procs, t.roots, t.sys.pid)
	t.family.update(now, members)
	l.cpu, l.memory = t.sys.limits(t.confinements(members)...)
	if t.family.threads > maxWaitThreads {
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

// confinementsPerSurvey is about how many known processes have their limits read
// again at each survey. More than that take turns.
const confinementsPerSurvey = 8

// confinements returns the limits of the roots that descend from no other member.
func (t *processes) confinements(members []processInfo) []confinement {
	isMember := make(map[int]bool, len(members))
	for _, p := range members {
		isMember[p.pid] = true
	}
	heads := slices.DeleteFunc(slices.Clone(t.roots), func(p processInfo) bool { return isMember[p.parent] })
	if len(heads) == 0 { // reused pids can make a ring of parents
		heads = t.roots
	}

	t.turn++
	turns := (len(heads)-1)/confinementsPerSurvey + 1
	confined := make(map[identity]confinement, len(heads))
	all := make([]confinement, len(heads))
	for i, p := range heads {
		id := identity{p.pid, p.started}
		c, ok := t.confined[id]
		if !ok || (i+t.turn)%turns == 0 {
			c = t.sys.confineProcess(p.pid)
		}
		confined[id], all[i] = c, c
	}
	t.confined = confined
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
	return usage{cpu: t.family.cpuTime(now), threads: known(float64(t.family.threadCount(now)))}
}
