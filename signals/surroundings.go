package signals

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Surroundings watches the container of this process if it shares it with another.
// Otherwise it gives the host's figures as [Reading.Unattributed], since they may be
// anyone's. This process's own use is left out. A cgroup with a CPU quota or a memory
// limit counts as a container. The choice is made again about once a second, so it
// does not matter which of the two processes starts first.
func Surroundings(opts ...Option) Source {
	c := configure(opts)
	return newSampler(c, &lessThisProcess{target: &containerOrHost{cgroupReader: cgroupReader{sys: c.sys}}, sys: c.sys})
}

// containerOrHost is the target of Surroundings.
type containerOrHost struct {
	cgroupReader
	shared bool
}

func (t *containerOrHost) discover(now time.Time) (discovery, error) {
	p, err := t.sys.cgroupOfProcess(t.sys.pid)
	if err != nil {
		return discovery{subject: "the surroundings"}, err
	}
	watched := t.sharedContainer(p)
	if t.shared = watched.found(); !t.shared {
		l, err := host{t.sys}.discover(now)
		l.unattributed = true
		return l, err
	}
	for _, n := range p.all() {
		for ancestor := range n.upward() {
			if ancestor.path == watched.path {
				*n = ancestor
			}
		}
	}
	l := t.discoverAt(now, watched, p)
	l.subject = fmt.Sprintf("this container (cgroup %q)", watched.path)
	return l, nil
}

func (t *containerOrHost) usage(now time.Time) usage {
	if t.shared {
		return t.cgroupReader.usage(now)
	}
	return host{t.sys}.usage(now)
}

func (t *containerOrHost) memory(now time.Time) (uint64, error) {
	if t.shared {
		return t.cgroupReader.memory(now)
	}
	return host{t.sys}.memory(now)
}

// sharedContainer returns the first cgroup with another process in it among those
// that set this process's CPU quota, set its memory limit, or are a container's root.
func (t *containerOrHost) sharedContainer(p cgroupDirs) cgroupDir {
	c := t.sys.limitsOfCgroup(p)
	candidates := []cgroupDir{c.cpuQuota.cgroup}
	if len(c.memory) > 0 {
		candidates = append(candidates, c.memory[0].cgroup)
	}
	for n := range cmp.Or(p.cpu, p.memory).upward() {
		if n.dir == n.top && !t.sys.isRoot(n) {
			candidates = append(candidates, n)
		}
	}
	for _, n := range slices.Compact(candidates) {
		if n.found() && t.hasOtherProcess(n) {
			return n
		}
	}
	return cgroupDir{}
}

// hasOtherProcess reports whether a cgroup holds a process besides this one and the
// init or shell that may have started it.
func (t *containerOrHost) hasOtherProcess(n cgroupDir) bool {
	pids, err := t.sys.memberPIDs(n)
	return errors.Is(err, errTooManyCgroups) || slices.ContainsFunc(pids, func(pid int) bool {
		if pid == t.sys.pid {
			return false
		}
		p, err := t.sys.procs.describe(pid)
		return err == nil && !isLauncher(p.name)
	})
}

func isLauncher(name string) bool {
	switch name {
	case "sh", "ash", "bash", "dash", "tini", "tini-static", "docker-init", "podman-init", "dumb-init", "catatonit", "pause":
		return true
	}
	return false
}

// lessThisProcess leaves the watcher's own use out of a target that it is part of.
type lessThisProcess struct {
	target
	sys        *system
	ownThreads int
}

func (t *lessThisProcess) discover(now time.Time) (discovery, error) {
	l, err := t.target.discover(now)
	own := t.sys.threadIDs(t.sys.pid)
	t.ownThreads = len(own)
	l.subject += ", less this process"
	l.tids = slices.DeleteFunc(l.tids, func(tid int) bool { return slices.Contains(own, tid) })
	return l, err
}

func (t *lessThisProcess) usage(now time.Time) usage {
	u := t.target.usage(now)
	var err error
	u.ownCPU, err = t.sys.ownCPU()
	u.cpuErr = cmp.Or(u.cpuErr, err)
	u.ownMemory = t.sys.goStats().held
	u.threads.Value = max(0, u.threads.Value-float64(t.ownThreads))
	return u
}
