package signals

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/cpu"
)

// Surroundings watches the container of this process if it shares it with another,
// and otherwise the host. This process's own use is left out. A cgroup with a CPU
// quota or a memory limit counts as a container. The choice is made again about once
// a second, so it does not matter which of the two starts first.
func Surroundings(opts ...Option) Source {
	c := configure(opts)
	return newSampler(c, &containerOrHost{sys: c.sys, container: cgroupReader{sys: c.sys}})
}

// containerOrHost is the target of Surroundings.
type containerOrHost struct {
	sys        *system
	container  cgroupReader
	shared     bool
	ownThreads int
}

func (t *containerOrHost) discover(now time.Time) (discovery, error) {
	p, err := t.sys.cgroupOfProcess(t.sys.pid)
	if err != nil {
		return discovery{subject: "the surroundings"}, err
	}
	own := t.sys.threadIDs(t.sys.pid)
	t.ownThreads = len(own)

	watched := t.sharedContainer(p)
	if t.shared = watched.found(); !t.shared {
		return discovery{subject: "the host, less this process", counter: "host", cpu: t.sys.hostCPULimit()}, nil
	}
	for _, n := range p.all() {
		for ancestor := range n.upward() {
			if ancestor.path == watched.path {
				*n = ancestor
			}
		}
	}
	l := t.container.discoverAt(now, watched, p)
	l.subject = fmt.Sprintf("this container (cgroup %q), less this process", watched.path)
	l.tids = slices.DeleteFunc(l.tids, func(tid int) bool { return slices.Contains(own, tid) })
	return l, nil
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

func (t *containerOrHost) usage(now time.Time) usage {
	var u usage
	if t.shared {
		u = t.container.usage(now)
	} else {
		u.cpu, u.cpuErr = t.sys.hostCPUTime()
		u.threads, u.threadsErr = t.sys.hostThreads()
	}
	var err error
	u.ownCPU, err = t.sys.ownCPU()
	u.cpuErr = cmp.Or(u.cpuErr, err)
	u.ownMemory = t.sys.goStats().held
	u.threads.Value = max(0, u.threads.Value-float64(t.ownThreads))
	return u
}

// hostCPUTime is the time that all cores were busy, or taken by the hypervisor.
func (s *system) hostCPUTime() (time.Duration, error) {
	times, err := cpu.TimesWithContext(s.gopsutil, false)
	if err != nil {
		return 0, err
	}
	if len(times) == 0 { // how gopsutil reports a file that it could not read
		return 0, errors.New("the host's CPU times cannot be read")
	}
	t := times[0] // guests' time is part of User and Nice already
	return seconds(t.User + t.Nice + t.System + t.Irq + t.Softirq + t.Steal), nil
}

func (s *system) hostThreads() (Value, error) {
	text, err := s.read("/proc/loadavg")
	if absent(err) {
		return Value{}, nil
	}
	if err != nil {
		return Value{}, err
	}
	_, rest, _ := strings.Cut(text, "/") // "0.10 0.05 0.01 runnable/all last-pid"
	all, _, _ := strings.Cut(rest, " ")
	threads, err := parseCount(all)
	if err != nil {
		return Value{}, wrap("/proc/loadavg", err)
	}
	return known(float64(threads)), nil
}
