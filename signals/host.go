package signals

import (
	"errors"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/cpu"
)

// Host watches the whole host, less this process, and takes all that load for the
// service's. It is for a host that runs nothing else.
func Host(opts ...Option) Source {
	c := configure(opts)
	return newSampler(c, &lessThisProcess{target: host{c.sys}, sys: c.sys})
}

type host struct{ sys *system }

func (t host) discover(time.Time) (discovery, error) {
	return discovery{subject: "the host", counter: "host", cpu: t.sys.hostCPULimit()}, nil
}

func (t host) usage(time.Time) (u usage) {
	u.cpu, u.cpuErr = t.sys.hostCPUTime()
	u.threads, u.threadsErr = t.sys.hostThreads()
	return u
}

func (host) memory(time.Time) (uint64, error) { return allMemory, nil }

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
