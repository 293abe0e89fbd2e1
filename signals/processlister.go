package signals

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/process"
)

// processLister is the operating system's list of processes.
type processLister interface {
	pids() ([]int, error)
	// describe fails for a process that is gone.
	describe(pid int) (processInfo, error)
	// isNamed reports whether a described process goes by the name.
	isNamed(p processInfo, name string) bool
	// cpuTime is the CPU time of a process, without its children.
	cpuTime(pid int) (time.Duration, error)
	// memory is the bytes that a process holds in RAM, or 0 if it is gone.
	memory(pid int) uint64
}

type processInfo struct {
	pid, parent int
	name        string
	started     int64         // with the pid, tells a process from a later one
	threads     int           // zero once it has exited and waits to be reaped
	cpu         time.Duration // in coarse ticks, and only from procfs
	reaped      time.Duration // CPU time of the children that it has waited for
}

// procfs reads Linux's /proc. gopsutil would read a process's stat file once
// for each field, and leaves out the CPU time of reaped children.
type procfs struct{ sys *system }

func (t procfs) pids() ([]int, error) { return t.sys.readIDs("/proc") }

func (t procfs) describe(pid int) (processInfo, error) {
	file := procPath(pid, "stat")
	text, err := t.sys.read(file)
	if err != nil {
		return processInfo{}, err
	}
	p, err := parseStat(text)
	p.pid = pid
	return p, wrap(file, err)
}

func parseStat(text string) (processInfo, error) {
	// Fields are numbered as in proc_pid_stat(5). USER_HZ is 100 on every port of Go.
	const state, ppid, utime, stime, cutime, cstime, threads, starttime = 3, 4, 14, 15, 16, 17, 20, 22
	const tick = 10 * time.Millisecond

	// The name may hold spaces and brackets of its own.
	open, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	var fields [starttime + 1]string
	next := state
	for field := range strings.FieldsSeq(text[end+1:]) {
		if next == len(fields) {
			break
		}
		fields[next] = field
		next++
	}
	if open < 0 || end < open || next < len(fields) {
		return processInfo{}, fmt.Errorf("%q is not a process's status", text)
	}
	var firstErr error
	number := func(i int) int64 {
		n, err := parseCount(fields[i])
		firstErr = cmp.Or(firstErr, err)
		return int64(n)
	}
	p := processInfo{
		parent:  int(number(ppid)),
		name:    strings.Clone(text[open+1 : end]),
		started: number(starttime),
		threads: int(number(threads)),
		cpu:     time.Duration(number(utime)+number(stime)) * tick,
		reaped:  time.Duration(number(cutime)+number(cstime)) * tick,
	}
	// A zombie with more threads is a live process whose first thread has ended.
	if (fields[state] == "Z" || fields[state] == "X") && p.threads == 1 {
		p.threads = 0
	}
	return p, firstErr
}

// isNamed tries each place that may hold the name, because a process can rewrite
// all but the last: Node 24 calls itself MainThread, and many servers set a title.
func (t procfs) isNamed(p processInfo, name string) bool {
	if p.name == name {
		return true
	}
	cmdline, _ := t.sys.read(procPath(p.pid, "cmdline"))
	first, rest, _ := strings.Cut(cmdline, "\x00")
	if first == name || programIn(first) == name {
		return true
	}
	// The kernel cuts a name to 15 bytes. A script's whole name is the second argument.
	const kept = 15
	if script, _, _ := strings.Cut(rest, "\x00"); len(name) > kept && p.name == name[:kept] && path.Base(script) == name {
		return true
	}
	executable, err := os.Readlink(t.sys.root + procPath(p.pid, "exe"))
	return err == nil && path.Base(strings.TrimSuffix(executable, " (deleted)")) == name
}

// programIn returns the program's name in a first argument, which is a path or a
// title such as "gunicorn: master [app]".
func programIn(argument string) string {
	if !path.IsAbs(argument) {
		argument, _, _ = strings.Cut(argument, " ")
	}
	return strings.TrimSuffix(path.Base(argument), ":")
}

// memory leaves out the pages of files and of shared memory, which every process
// that maps them would count again.
func (t procfs) memory(pid int) uint64 {
	text, _ := t.sys.read(t.sys.procFile(pid, "statm"))
	var size, resident, shared uint64
	if _, err := fmt.Sscan(text, &size, &resident, &shared); err != nil {
		return 0
	}
	return saturatingSub(resident, shared) * uint64(os.Getpagesize())
}

func (t procfs) cpuTime(pid int) (time.Duration, error) {
	if t.sys.root == "" {
		// Sandboxes may lack the clocks of other processes.
		if cpu, err := processClock(pid); err == nil {
			return cpu, nil
		}
	}
	p, err := t.describe(pid)
	return p.cpu, err
}

// gopsutilProcesses serves the other systems, through gopsutil.
type gopsutilProcesses struct{}

func (gopsutilProcesses) pids() ([]int, error) {
	found, err := process.Pids()
	pids := make([]int, len(found))
	for i, pid := range found {
		pids[i] = int(pid)
	}
	return pids, err
}

func (gopsutilProcesses) describe(pid int) (processInfo, error) {
	p := &process.Process{Pid: int32(pid)}
	started, err := p.CreateTime()
	if err != nil {
		return processInfo{}, err
	}
	parent, parentErr := p.Ppid()
	name, nameErr := p.Name()
	threads, threadsErr := p.NumThreads()
	return processInfo{pid: pid, parent: int(parent), name: name, started: started, threads: int(threads)},
		cmp.Or(parentErr, nameErr, threadsErr)
}

func (gopsutilProcesses) isNamed(p processInfo, name string) bool {
	return p.name == name || p.name == name+".exe"
}

func (gopsutilProcesses) cpuTime(pid int) (time.Duration, error) {
	times, err := (&process.Process{Pid: int32(pid)}).Times()
	if err != nil {
		return 0, err
	}
	return seconds(times.User + times.System), nil
}

func (gopsutilProcesses) memory(pid int) uint64 {
	info, err := (&process.Process{Pid: int32(pid)}).MemoryInfo()
	if err != nil {
		return 0
	}
	return info.RSS
}
