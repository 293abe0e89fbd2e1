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
	t := &namedCgroup{group: group{sys: c.sys}, mounts: mounts, paths: map[string]string{}}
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
	group
	mounts []mount
	path   string
	paths  map[string]string
}

func (t *namedCgroup) survey(now time.Time) (layout, error) {
	subject := fmt.Sprintf("cgroup %q", t.path)
	p := t.sys.place(t.mounts, t.paths)
	home := cmp.Or(p.cpu, p.cpuacct, p.memory, p.unified, p.cpuset, p.pids)
	if !home.found() {
		return layout{subject: subject}, errNoCgroup
	}
	l := t.settle(now, home, p)
	l.subject = subject
	return l, nil
}

// group reads the use of one cgroup.
type group struct {
	sys *system

	home    node    // whose members are watched
	account node    // has their CPU time, unless family is set
	family  *family // adds up the members where no controller does
	pids    node    // counts their threads, if found

	threads    int
	membersErr error
}

// settle surveys the cgroup home, which is placed at p. In v1 the other
// controllers may put its members in wider cgroups, whose counters are no use.
func (g *group) settle(now time.Time, home node, p placement) layout {
	g.home, g.account, g.pids = home, node{}, node{}
	for _, n := range []node{p.unified, p.cpuacct} { // v1 wins
		if n.path == home.path && g.sys.exists(n.file("cpuacct.usage", "cpu.stat")) {
			g.account = n
		}
	}
	if p.pids.path == home.path && g.sys.exists(p.pids.dir+"/pids.current") {
		g.pids = p.pids
	}

	l := layout{counter: g.account.dir}
	l.cpu, l.memory = g.sys.limits(g.sys.confineCgroup(p))
	l.tids, g.membersErr = g.sys.members(home, "tasks", "cgroup.threads")
	g.threads = len(l.tids)
	if g.account.found() {
		g.family = nil
		return l
	}

	if g.family == nil {
		g.family = &family{table: g.sys.procs}
	}
	l.counter = "members of " + home.dir
	members, err := g.sys.memberProcesses(home)
	l.cpu.err = cmp.Or(l.cpu.err, err)
	g.family.update(now, members)
	return l
}

func (g *group) usage(now time.Time) usage {
	if !g.sys.exists(g.home.dir) {
		return usage{gone: errNoCgroup}
	}
	var u usage
	u.cpu, u.cpuErr = g.cpuTime(now)
	threads, err := uint64(g.threads), g.membersErr
	if g.pids.found() {
		threads, err = g.sys.readCount(g.pids.dir + "/pids.current")
	}
	if u.threadsErr = err; err == nil {
		u.threads = known(float64(threads))
	}
	return u
}

func (g *group) cpuTime(now time.Time) (time.Duration, error) {
	switch {
	case g.family != nil:
		return g.family.cpuTime(now), nil
	case g.account.v2:
		us, err := g.sys.readKeyedCount(g.account.dir+"/cpu.stat", "usage_usec")
		return time.Duration(us) * time.Microsecond, err
	default:
		ns, err := g.sys.readCount(g.account.dir + "/cpuacct.usage")
		return time.Duration(ns), err
	}
}

// maxCgroups bounds the walk through a cgroup's descendants.
const maxCgroups = 64

var errTooManyCgroups = fmt.Errorf("more than %d cgroups to list", maxCgroups)

// members returns the ids in one file of n and of every cgroup beneath it.
func (s *system) members(n node, v1, v2 string) ([]int, error) {
	var ids []int
	for queue, i := []node{n}, 0; i < len(queue); i++ {
		at := queue[i]
		text, err := s.read(at.file(v1, v2))
		if err != nil && i == 0 {
			return nil, err
		}
		ids = appendIDs(ids, strings.Fields(text))
		entries, _ := os.ReadDir(s.root + at.dir) // a descendant may be removed at any time
		for _, entry := range entries {
			if entry.IsDir() {
				queue = append(queue, node{dir: at.dir + "/" + entry.Name(), v2: n.v2})
			}
		}
		if len(queue) > maxCgroups {
			return nil, errTooManyCgroups
		}
	}
	return ids, nil
}

func (s *system) memberPIDs(n node) ([]int, error) {
	return s.members(n, "cgroup.procs", "cgroup.procs")
}

func (s *system) memberProcesses(n node) ([]processInfo, error) {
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
