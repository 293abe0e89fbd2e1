package signals

import (
	"errors"
	"fmt"
	"time"
)

// discoverEvery is a little under a second, so that a caller who reads once a
// second gets a discovery every time.
const discoverEvery = 900 * time.Millisecond

// A target is something whose load can be read.
type target interface {
	// discover does the slow work: it finds the target and its limits.
	// The result's subject is set even with an error.
	discover(now time.Time) (discovery, error)
	// usage takes the counters of what the last successful discover found.
	usage(now time.Time) usage
	// memory is the bytes that it holds, apart from others under the same limit.
	memory(now time.Time) (uint64, error)
}

// discovery is what changes seldom about a target: where its counters are, and its limits.
type discovery struct {
	subject string
	counter string // where CPU time comes from; times from two counters do not compare
	cpu     cpuLimit
	memory  memoryLimits
	tids    []int // threads whose waiting is measured
	// unattributed is as in [Reading].
	unattributed bool
}

type usage struct {
	gone       error // the target has ended since it was discovered
	cpu        time.Duration
	ownCPU     time.Duration // the watcher's part of cpu, to be left out
	cpuErr     error
	ownMemory  uint64  // the watcher's bytes, to be left out
	runtime    goStats // zero unless the target is this process
	threads    Value
	threadsErr error
}

// sampler turns a target's counters into readings.
type sampler struct {
	config
	target target

	discovered  time.Time
	discoverErr error
	discovery   discovery
	scope       string

	cpu  cpuRate
	wait runQueueWait
}

// newSampler takes the first sample, so that the first Read has an interval.
func newSampler(c config, t target) *sampler {
	s := &sampler{config: c, target: t}
	s.Read()
	return s
}

// newCheckedSampler is newSampler for a target that must exist already.
func newCheckedSampler(c config, t target) (Source, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	s := newSampler(c, t)
	if s.discoverErr != nil {
		return nil, s.discoverErr
	}
	return s, nil
}

func (s *sampler) Read() Reading {
	now := s.sys.now()
	if !within(s.discovered, now, discoverEvery) {
		s.discover(now)
	}
	if s.discoverErr != nil {
		return s.missing(s.discoverErr)
	}
	u := s.target.usage(now)
	if u.gone != nil {
		return s.missing(u.gone)
	}

	r := Reading{Scope: s.scope, Goroutines: u.threads, Unattributed: s.discovery.unattributed}
	var cpuErr, memoryErr error
	r.CPU, r.CPUWait, cpuErr = s.readCPU(now, u)
	r.Memory, r.MemoryAhead, memoryErr = s.discovery.memory.fractions(s.sys, u, func() (uint64, error) { return s.target.memory(now) })
	r.Err = errors.Join(wrap("CPU", cpuErr), wrap("memory", memoryErr), wrap("threads", u.threadsErr))
	return r
}

func (s *sampler) discover(now time.Time) {
	previous := s.discovery.counter
	s.discovered = now
	s.discovery, s.discoverErr = s.target.discover(now)
	if s.discoverErr != nil {
		return
	}
	if s.cores != 0 {
		s.discovery.cpu = cpuLimit{cores: s.cores, origin: "configured", err: s.check()}
	}
	if s.discovery.counter != previous {
		s.cpu = cpuRate{}
	}
	s.wait.watch(s.discovery.tids)
	s.scope = fmt.Sprintf("%s; %s; %s", s.discovery.subject, s.discovery.cpu, s.discovery.memory)
	if s.discovery.unattributed {
		s.scope += "; shown only, since this load may be anyone's"
	}
}

func (s *sampler) readCPU(now time.Time, u usage) (used, waited Value, err error) {
	if err := errors.Join(s.discovery.cpu.err, u.cpuErr); err != nil {
		s.cpu = cpuRate{}
		return Value{}, Value{}, err
	}
	used = s.cpu.update(now, u.cpu, u.ownCPU)
	waited = s.wait.update(s.sys, now)
	if !used.Known {
		return Value{}, Value{}, ErrTooSoon
	}
	used.Value /= s.discovery.cpu.cores
	waited.Value /= s.discovery.cpu.cores
	return used, waited, nil
}

// missing is the reading of a target that is not there. Old figures must not
// outlive it, so the rates start again.
func (s *sampler) missing(why error) Reading {
	s.cpu, s.wait = cpuRate{}, runQueueWait{}
	return Reading{Scope: s.discovery.subject, Err: wrap(s.discovery.subject, why)}
}

func wrap(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
