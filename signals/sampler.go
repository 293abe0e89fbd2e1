package signals

import (
	"errors"
	"fmt"
	"time"
)

// surveyEvery is a little under a second, so that a caller who reads once a
// second gets a survey every time.
const surveyEvery = 900 * time.Millisecond

// A target is something whose load can be read.
type target interface {
	// survey does the slow work: it finds the target and its limits.
	// The layout's subject is set even with an error.
	survey(now time.Time) (layout, error)
	// usage takes the counters of what the last successful survey found.
	usage(now time.Time) usage
}

// layout is the result of a survey.
type layout struct {
	subject string
	counter string // where CPU time comes from; times from two counters do not compare
	cpu     allowance
	memory  memoryLimits
	tids    []int // threads whose waiting is measured
}

type usage struct {
	gone       error // the target has ended since the survey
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

	surveyed  time.Time
	surveyErr error
	layout    layout
	scope     string

	cpu  cpuMeter
	wait waitMeter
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
	if s.surveyErr != nil {
		return nil, s.surveyErr
	}
	return s, nil
}

func (s *sampler) Read() Reading {
	now := s.sys.now()
	if !within(s.surveyed, now, surveyEvery) {
		s.survey(now)
	}
	if s.surveyErr != nil {
		return s.nothing(s.surveyErr)
	}
	u := s.target.usage(now)
	if u.gone != nil {
		return s.nothing(u.gone)
	}

	r := Reading{Scope: s.scope, Goroutines: u.threads}
	var cpuErr, memoryErr error
	r.CPU, r.CPUWait, cpuErr = s.readCPU(now, u)
	r.Memory, r.MemoryAhead, memoryErr = s.layout.memory.fractions(s.sys, u.ownMemory, u.runtime)
	r.Err = errors.Join(about("CPU", cpuErr), about("memory", memoryErr), about("threads", u.threadsErr))
	return r
}

func (s *sampler) survey(now time.Time) {
	previous := s.layout.counter
	s.surveyed = now
	s.layout, s.surveyErr = s.target.survey(now)
	if s.surveyErr != nil {
		return
	}
	if s.cores != 0 {
		s.layout.cpu = allowance{cores: s.cores, origin: "configured", err: s.check()}
	}
	if s.layout.counter != previous {
		s.cpu = cpuMeter{}
	}
	s.wait.watch(s.layout.tids)
	s.scope = fmt.Sprintf("%s; %s; %s", s.layout.subject, s.layout.cpu, s.layout.memory)
}

func (s *sampler) readCPU(now time.Time, u usage) (used, waited Value, err error) {
	if err := errors.Join(s.layout.cpu.err, u.cpuErr); err != nil {
		s.cpu = cpuMeter{}
		return Value{}, Value{}, err
	}
	used = s.cpu.update(now, u.cpu, u.ownCPU)
	waited = s.wait.update(s.sys, now)
	if !used.Known {
		return Value{}, Value{}, ErrTooSoon
	}
	used.Value /= s.layout.cpu.cores
	waited.Value /= s.layout.cpu.cores
	return used, waited, nil
}

// nothing is the reading of a target that is not there. Old figures must not
// outlive it, so the meters start again.
func (s *sampler) nothing(why error) Reading {
	s.cpu, s.wait = cpuMeter{}, waitMeter{}
	return Reading{Scope: s.layout.subject, Err: about(s.layout.subject, why)}
}

func about(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
