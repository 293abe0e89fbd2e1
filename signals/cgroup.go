package signals

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Cgroup watches a cgroup and those beneath it. It takes a path as in
// /proc/PID/cgroup, or a directory under a cgroup mount; in cgroup v1 either stands
// for the same path in every hierarchy. The cgroup must exist. If it is removed,
// readings are missing until it is made again.
func Cgroup(name string, opts ...Option) (Source, error) {
	c := configure(opts)
	mounts, err := c.sys.cgroupMounts()
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, fmt.Errorf("cgroup is %q: %w", name, errNoCgroup)
	}
	t := &namedCgroup{cgroupReader: cgroupReader{sys: c.sys}, mounts: mounts, paths: map[string]string{}}
	t.path = c.sys.cgroupPath(mounts, name)
	for _, m := range mounts {
		for _, controller := range m.controllers {
			t.paths[controller] = t.path
		}
	}
	return newCheckedSampler(c, t)
}

var errNoCgroup = errors.New("no such cgroup; give a path as in /proc/PID/cgroup, or a directory under a cgroup mount")

// cgroupPath turns a directory under a mount into its cgroup's path. Any other
// name is such a path already.
func (s *system) cgroupPath(mounts []mount, name string) string {
	name = "/" + strings.Trim(name, "/")
	dir := path.Clean(name)
	// /sys/fs/cgroup/cpu is usually a link to cpu,cpuacct.
	if resolved, err := filepath.EvalSymlinks(s.root + dir); err == nil {
		dir = strings.TrimPrefix(resolved, s.root)
	}
	for _, m := range mounts {
		if rest, ok := beneath(m.point, dir); ok {
			return cmp.Or(strings.TrimSuffix(m.root, "/")+rest, "/")
		}
	}
	return name
}

type namedCgroup struct {
	cgroupReader
	mounts []mount
	path   string
	paths  map[string]string
}

func (t *namedCgroup) discover(now time.Time) (discovery, error) {
	subject := fmt.Sprintf("cgroup %q", t.path)
	p := t.sys.findCgroup(t.mounts, t.paths)
	watched := cmp.Or(p.cpu, p.cpuacct, p.memory, p.unified, p.cpuset, p.pids)
	if !watched.found() {
		return discovery{subject: subject}, errNoCgroup
	}
	l := t.discoverAt(now, watched, p)
	l.subject = subject
	return l, nil
}

// cgroupReader reads the use of one cgroup.
type cgroupReader struct {
	sys *system

	watched    cgroupDir     // whose members are watched
	cpuCounter cgroupDir     // has their CPU time, unless group is set
	group      *processGroup // adds up the members where no controller does
	pids       cgroupDir     // counts their threads, if found

	memoryCounter cgroupDir     // has their memory, if found
	held          processMemory // adds it up otherwise

	threads      int
	membersErr   error
	processesErr error
}

// discoverAt finds the counters and limits of watched, whose directories are p.
// In v1 the other controllers may put its members in wider cgroups, whose
// counters are no use.
func (r *cgroupReader) discoverAt(now time.Time, watched cgroupDir, p cgroupDirs) discovery {
	r.watched, r.cpuCounter, r.pids = watched, cgroupDir{}, cgroupDir{}
	for _, n := range []cgroupDir{p.unified, p.cpuacct} { // v1 wins
		if n.path == watched.path && r.sys.exists(n.file("cpuacct.usage", "cpu.stat")) {
			r.cpuCounter = n
		}
	}
	if p.pids.path == watched.path && r.sys.exists(p.pids.dir+"/pids.current") {
		r.pids = p.pids
	}

	l := discovery{counter: r.cpuCounter.dir}
	l.cpu, l.memory = r.sys.limits(r.sys.limitsOfCgroup(p))
	l.tids, r.membersErr = r.sys.members(watched, "tasks", "cgroup.threads")
	r.threads = len(l.tids)
	r.memoryCounter = cgroupDir{}
	if p.memory.path == watched.path && (r.sys.isRoot(p.memory) || r.sys.exists(p.memory.file("memory.usage_in_bytes", "memory.current"))) {
		r.memoryCounter = p.memory
	}
	var members []processInfo
	if !r.cpuCounter.found() || !r.memoryCounter.found() {
		members, r.processesErr = r.sys.memberProcesses(watched)
		r.held.watch(members)
	}
	if r.cpuCounter.found() {
		r.group = nil
		return l
	}

	if r.group == nil {
		r.group = &processGroup{procs: r.sys.procs}
	}
	l.counter = "members of " + watched.dir
	l.cpu.err = cmp.Or(l.cpu.err, r.processesErr)
	r.group.update(now, members)
	return l
}

func (r *cgroupReader) usage(now time.Time) usage {
	if !r.sys.exists(r.watched.dir) {
		return usage{gone: errNoCgroup}
	}
	var u usage
	u.cpu, u.cpuErr = r.cpuTime(now)
	threads, err := uint64(r.threads), r.membersErr
	if r.pids.found() {
		threads, err = r.sys.readCount(r.pids.dir + "/pids.current")
	}
	if u.threadsErr = err; err == nil {
		u.threads = known(float64(threads))
	}
	return u
}

func (r *cgroupReader) cpuTime(now time.Time) (time.Duration, error) {
	switch {
	case r.group != nil:
		return r.group.cpuTime(now), nil
	case r.cpuCounter.v2:
		us, err := r.sys.readKeyedCount(r.cpuCounter.dir+"/cpu.stat", "usage_usec")
		return time.Duration(us) * time.Microsecond, err
	default:
		ns, err := r.sys.readCount(r.cpuCounter.dir + "/cpuacct.usage")
		return time.Duration(ns), err
	}
}

func (r *cgroupReader) memory(now time.Time) (uint64, error) {
	switch {
	case !r.memoryCounter.found():
		return r.held.read(r.sys.procs, now), r.processesErr
	case r.sys.isRoot(r.memoryCounter):
		return allMemory, nil
	default:
		return r.sys.workingSet(r.memoryCounter)
	}
}

// maxCgroups bounds the walk through a cgroup's descendants.
const maxCgroups = 64

var errTooManyCgroups = fmt.Errorf("more than %d cgroups to list", maxCgroups)

// members returns the ids in one file of n and of every cgroup beneath it.
func (s *system) members(n cgroupDir, v1, v2 string) ([]int, error) {
	var ids []int
	for queue, i := []cgroupDir{n}, 0; i < len(queue); i++ {
		at := queue[i]
		text, err := s.read(at.file(v1, v2))
		if err != nil && i == 0 {
			return nil, err
		}
		ids = appendIDs(ids, strings.Fields(text))
		entries, _ := os.ReadDir(s.root + at.dir) // a descendant may be removed at any time
		for _, entry := range entries {
			if entry.IsDir() {
				queue = append(queue, cgroupDir{dir: at.dir + "/" + entry.Name(), v2: n.v2})
			}
		}
		if len(queue) > maxCgroups {
			return nil, errTooManyCgroups
		}
	}
	return ids, nil
}

func (s *system) memberPIDs(n cgroupDir) ([]int, error) {
	return s.members(n, "cgroup.procs", "cgroup.procs")
}

func (s *system) memberProcesses(n cgroupDir) ([]processInfo, error) {
	pids, err := s.memberPIDs(n)
	slices.Sort(pids)
	var members []processInfo
	for _, pid := range slices.Compact(pids) { // v1 may list a process more than once
		if p, err := s.procs.describe(pid); err == nil {
			members = append(members, p)
		}
	}
	return members, err
}
