package signals

import (
	"errors"
	"math"
	"os"
	"testing"
	"time"
)

// tree says where one tree of testdata/cgroups keeps the cgroup that all describe.
type tree struct {
	name, path           string
	cpu, cpuacct, memory string
	v2                   bool
}

const (
	cgroupFS = "/sys/fs/cgroup"
	v2App    = cgroupFS + "/pod/app"
)

func eachTree(t *testing.T, test func(*testing.T, *machine, tree)) {
	const joint, boxed = cgroupFS + "/cpu,cpuacct/pod/app", "/cgroup fs/cpu,cpuacct"
	for _, tr := range []tree{
		{"v1", "/pod/app", joint, joint, cgroupFS + "/memory/pod/app", false},
		{"hybrid", "/pod/app", cgroupFS + "/cpu/pod/app", cgroupFS + "/cpuacct/pod/app", cgroupFS + "/memory/pod/app", false},
		{"v1-container", "/pod/app", boxed, boxed, "/cgroup fs/memory", false},
		{"v2", "/pod/app", v2App, v2App, v2App, true},
		{"v2-container", "/", cgroupFS, cgroupFS, cgroupFS, true},
	} {
		t.Run(tr.name, func(t *testing.T) { test(t, newMachine(t, tr.name), tr) })
	}
}

func (tr tree) setQuota(m *machine, dir string, microseconds int) {
	if tr.v2 {
		m.write(dir+"/cpu.max", "%d 100000", microseconds)
	} else {
		m.write(dir+"/cpu.cfs_quota_us", "%d", microseconds)
	}
}

func (tr tree) setUsed(m *machine, used time.Duration) {
	if tr.v2 {
		m.write(tr.cpuacct+"/cpu.stat", "usage_usec %d\nuser_usec 1", used.Microseconds())
	} else {
		m.write(tr.cpuacct+"/cpuacct.usage", "%d", used.Nanoseconds())
	}
}

func (tr tree) setMemory(m *machine, dir string, limitMiB, usedMiB, cacheMiB int64) {
	limit, used, stat := "/memory.limit_in_bytes", "/memory.usage_in_bytes", "inactive_file 0\ntotal_inactive_file %d"
	if tr.v2 {
		limit, used, stat = "/memory.max", "/memory.current", "active_file 0\ninactive_file %d"
	}
	m.write(dir+limit, "%d", limitMiB*mib)
	m.write(dir+used, "%d", usedMiB*mib)
	m.write(dir+"/memory.stat", stat, cacheMiB*mib)
}

// eachView runs a test on the sources that must agree about a cgroup whose only
// work is one process. setUsed sets that process's CPU time.
func eachView(t *testing.T, test func(t *testing.T, m *machine, tr tree, s Source, setUsed func(time.Duration))) {
	t.Run("Cgroup", func(t *testing.T) {
		eachTree(t, func(t *testing.T, m *machine, tr tree) {
			test(t, m, tr, m.must(Cgroup(tr.path, m.option)), func(d time.Duration) { tr.setUsed(m, d) })
		})
	})
	t.Run("Self", func(t *testing.T) {
		eachTree(t, func(t *testing.T, m *machine, tr tree) {
			test(t, m, tr, Self(m.option), func(d time.Duration) { m.ownCPU = d })
		})
	})
	t.Run("Process", func(t *testing.T) {
		eachTree(t, func(t *testing.T, m *machine, tr tree) {
			setUsed := func(d time.Duration) { m.writeProcess(processInfo{pid: 200, name: "app", cpu: d}) }
			setUsed(0)
			check(t, os.Link(m.root+"/proc/self/cgroup", m.root+"/proc/200/cgroup"))
			test(t, m, tr, m.must(Process(200, m.option)), setUsed)
		})
	})
}

func TestFractionalQuotaIsNotRounded(t *testing.T) {
	eachView(t, func(t *testing.T, m *machine, tr tree, s Source, setUsed func(time.Duration)) {
		setUsed(1250 * time.Millisecond)
		r := m.readAfter(time.Second, s)
		check(t, r.Err)
		wantValue(t, "CPU", r.CPU, 1)
		wantText(t, r.Scope, "1.25 cores (cgroup quota)")

		tr.setQuota(m, tr.cpu, 25_000)
		setUsed(1450 * time.Millisecond)
		wantValue(t, "CPU under the new quota", m.readAfter(time.Second, s).CPU, 0.8)
	})
}

func TestOneCoreOfFourIsAQuarter(t *testing.T) {
	eachView(t, func(t *testing.T, m *machine, tr tree, s Source, setUsed func(time.Duration)) {
		tr.setQuota(m, tr.cpu, 400_000)
		for i := range 60 {
			setUsed(time.Duration(i+1) * time.Second)
			wantValue(t, "CPU", m.readAfter(time.Second, s).CPU, 0.25)
		}
		setUsed(63900 * time.Millisecond)
		wantValue(t, "CPU", m.readAfter(time.Second, s).CPU, 0.975)
	})
}

func TestSandboxWithoutCgroups(t *testing.T) {
	m := newMachine(t, "sandbox")
	detected, configured := Self(m.option), Self(m.option, WithCPUAllowance(0.5))
	m.ownCPU = 450 * time.Millisecond

	r := m.readAfter(time.Second, detected)
	check(t, r.Err)
	wantValue(t, "CPU", r.CPU, 0.225)
	wantText(t, r.Scope, "2 cores (host figures)")

	r = configured.Read()
	wantValue(t, "CPU", r.CPU, 0.9)
	wantText(t, r.Scope, "0.5 cores (configured)")
}

func TestBadCPUSamplesAreDropped(t *testing.T) {
	eachView(t, func(t *testing.T, m *machine, tr tree, s Source, setUsed func(time.Duration)) {
		tr.setQuota(m, tr.cpu, 100_000)
		for _, step := range []struct {
			what        string
			after, used time.Duration
			want        float64
		}{
			{"steady", time.Second, 300 * time.Millisecond, 0.3},
			{"same timestamp", 0, 350 * time.Millisecond, 0.3},
			{"same timestamp again", 0, 400 * time.Millisecond, 0.3},
			{"clock went back", -time.Minute, 400 * time.Millisecond, 0.3},
			{"recovered", time.Second, 900 * time.Millisecond, 0.5},
		} {
			setUsed(step.used)
			wantValue(t, step.what, m.readAfter(step.after, s).CPU, step.want)
		}
	})
}

func TestCounterThatWentDownIsDropped(t *testing.T) {
	eachTree(t, func(t *testing.T, m *machine, tr tree) {
		tr.setQuota(m, tr.cpu, 100_000)
		s := m.must(Cgroup(tr.path, m.option))
		tr.setUsed(m, 300*time.Millisecond)
		wantValue(t, "steady", m.readAfter(time.Second, s).CPU, 0.3)
		tr.setUsed(m, 100*time.Millisecond)
		wantValue(t, "counter went down", m.readAfter(time.Second, s).CPU, 0.3)
		tr.setUsed(m, 700*time.Millisecond)
		wantValue(t, "recovered", m.readAfter(time.Second, s).CPU, 0.6)
	})
}

func TestMemoryIsTheContainersNotTheHosts(t *testing.T) {
	eachView(t, func(t *testing.T, m *machine, tr tree, s Source, _ func(time.Duration)) {
		wantValue(t, "memory", s.Read().Memory, 0.9)

		tr.setMemory(m, tr.memory, 4000, 3600, 1600)
		wantValue(t, "memory less cache", s.Read().Memory, 0.5)

		tr.setMemory(m, tr.memory, 256<<10, 3600, 0)
		wantText(t, m.readAfter(time.Second, s).Scope, "RAM (host figures)") // a limit above the host's is none
	})
}

func TestAncestorsLimitsApply(t *testing.T) {
	eachView(t, func(t *testing.T, m *machine, tr tree, s Source, setUsed func(time.Duration)) {
		if tr.name == "v1-container" || tr.name == "v2-container" {
			t.Skip("no ancestor is visible")
		}
		tr.setQuota(m, tr.cpu+"/..", 50_000)
		tr.setMemory(m, tr.memory+"/..", 6_000, 5_850, 0) // larger, but siblings leave only 3,750
		tr.setHeld(m, 3600*mib)
		setUsed(400 * time.Millisecond)
		r := m.readAfter(time.Second, s)
		wantValue(t, "CPU", r.CPU, 0.8)
		wantValue(t, "memory", r.Memory, 0.96)
	})
}

func TestOtherMemoryLimits(t *testing.T) {
	t.Run("above a v1 mount", func(t *testing.T) {
		m := newMachine(t, "v1-container")
		m.write("/cgroup fs/memory/memory.stat", "hierarchical_memory_limit %d\ntotal_inactive_file 0", int64(3750*mib))
		wantValue(t, "memory", Self(m.option).Read().Memory, 0.96)
	})
	t.Run("memory.high", func(t *testing.T) {
		m := newMachine(t, "v2")
		m.write(v2App+"/memory.high", "%d", int64(3750*mib))
		wantValue(t, "memory", Self(m.option).Read().Memory, 0.96)
	})
	t.Run("GOMEMLIMIT", func(t *testing.T) {
		m := newMachine(t, "v2")
		m.runtime.limit, m.runtime.needed = 1000*mib, 500*mib
		s := Self(m.option)
		wantValue(t, "the cgroup is fuller", s.Read().Memory, 0.9)
		m.runtime.needed = 950 * mib
		wantValue(t, "the heap is fuller", s.Read().Memory, 0.95)
		m.write(v2App+"/memory.max", "max")
		m.runtime.needed = 10 * mib
		wantValue(t, "the only limit", m.readAfter(time.Second, s).Memory, 0.01)
	})
}

func TestMemoryAhead(t *testing.T) {
	// The cgroup uses 3,600 of 4,000 MiB, of which the Go runtime holds 3,000.
	for name, c := range map[string]struct {
		goLimit, atNextGC uint64
		want              float64
	}{
		"the heap will grow":       {math.MaxInt64, 4400 * mib, 1.25},
		"most of the heap is free": {math.MaxInt64, 1400 * mib, 0.5},
		"GOMEMLIMIT fits":          {3400 * mib, 3400 * mib, 0.4},
		"GOMEMLIMIT is too high":   {3800 * mib, 3800 * mib, 1.1},
	} {
		m := newMachine(t, "v2")
		m.runtime.limit, m.runtime.held, m.runtime.needed, m.runtime.atNextGC = c.goLimit, 3000*mib, 1000*mib, c.atNextGC
		r := Self(m.option).Read()
		wantValue(t, name, r.MemoryAhead, c.want)
		wantValue(t, name+": memory", r.Memory, 0.9)
		wantMissing(t, "another source's", m.must(Cgroup("/pod/app", m.option)).Read().MemoryAhead)
	}
}

func TestCPUSetsApply(t *testing.T) {
	m := newMachine(t, "v2")
	m.write(v2App+"/cpu.max", "max 100000")
	m.write(cgroupFS+"/pod/cpuset.cpus.effective", "0-3,6")
	wantText(t, m.must(Cgroup("/pod/app", m.option)).Read().Scope, "5 cores (CPU set)")
	m.write("/proc/self/status", "Cpus_allowed:\t43\nCpus_allowed_list:\t0-1,6")
	wantText(t, Self(m.option).Read().Scope, "3 cores (CPU set)")
	m.runtime.maxProcs = 1
	wantText(t, Self(m.option).Read().Scope, "1 core (GOMAXPROCS)")

	m = newMachine(t, "v1")
	m.write(cgroupFS+"/cpuset/pod/app/cpuset.effective_cpus", "7")
	wantText(t, m.must(Cgroup("/pod/app", m.option)).Read().Scope, "1 core (CPU set)")
}

func TestUnreadableFigureIsMissing(t *testing.T) {
	for file, figure := range map[string]string{
		"cpu.max": "CPU", "cpu.stat": "CPU", "pids.current": "threads",
		"memory.max": "memory", "memory.current": "memory", "memory.stat": "memory",
	} {
		for _, text := range []string{"", "-5", "NaN", "0 0", "99999999999999999999999"} {
			m := newMachine(t, "v2")
			s := m.must(Cgroup("/pod/app", m.option))
			check(t, m.readAfter(time.Second, s).Err)
			m.write(v2App+"/"+file, "%s", text)
			r := m.readAfter(time.Second, s)
			wantText(t, r.Err, file)
			for name, v := range map[string]Value{"CPU": r.CPU, "memory": r.Memory, "threads": r.Goroutines} {
				if v.Known == (name == figure) {
					t.Errorf("with %q in %s, %s = %+v", text, file, name, v)
				}
			}
		}
	}
}

func TestUnreadableHostIsMissing(t *testing.T) {
	m := newMachine(t, "sandbox")
	s := Surroundings(m.option)
	m.remove("/proc/stat")
	m.remove("/proc/meminfo")
	r := m.readAfter(time.Second, s)
	wantMissing(t, "CPU", r.CPU)
	wantMissing(t, "memory", r.Memory)
	wantText(t, r.Err, "CPU times cannot be read")
}

func TestCgroupNames(t *testing.T) {
	m := newMachine(t, "v1")
	check(t, os.Symlink("cpu,cpuacct", m.root+cgroupFS+"/cpu"))
	for _, name := range []string{"/pod/app", "pod/app/", cgroupFS + "/memory/pod/app", cgroupFS + "/cpu/pod/app/"} {
		r := m.must(Cgroup(name, m.option)).Read()
		wantText(t, r.Scope, `cgroup "/pod/app"; CPU against 1.25 cores`)
		wantValue(t, "memory", r.Memory, 0.9)
		wantValue(t, "threads", r.Goroutines, 3)
	}
	for _, name := range []string{"", "/pod/none", "/../memory", "/proc", "/pod/app/tasks", "a\x00b"} {
		if _, err := Cgroup(name, m.option); !errors.Is(err, errNoCgroup) {
			t.Errorf("Cgroup(%q) gave %v", name, err)
		}
	}
}

func TestCgroupRemovedAndMadeAgain(t *testing.T) {
	m := newMachine(t, "v2")
	s := m.must(Cgroup("/pod/app", m.option))
	check(t, m.readAfter(time.Second, s).Err)
	check(t, os.Rename(m.root+v2App, m.root+"/away"))
	for _, after := range []time.Duration{0, time.Second} {
		if r := m.readAfter(after, s); r.CPU.Known || r.Memory.Known || r.Goroutines.Known || r.Err == nil {
			t.Errorf("a removed cgroup read %+v", r)
		}
	}
	check(t, os.Rename(m.root+"/away", m.root+v2App))
	m.readAfter(time.Second, s)
	check(t, m.readAfter(time.Second, s).Err)
}

func TestCgroupWithoutAccountingAddsUpItsMembers(t *testing.T) {
	m := newMachine(t, "hybrid")
	m.remove(cgroupFS + "/cpuacct/pod")
	m.remove(cgroupFS + "/unified/pod")
	m.write(cgroupFS+"/cpu/pod/app/cgroup.procs", "200\n200")
	m.write(cgroupFS+"/cpu/pod/app/inner/cgroup.procs", "201")
	setUsed := func(d time.Duration) {
		m.writeProcess(processInfo{pid: 200, cpu: d})
		m.writeProcess(processInfo{pid: 201, cpu: d})
	}
	setUsed(time.Hour)
	s := m.must(Cgroup("/pod/app", m.option))
	setUsed(time.Hour + 500*time.Millisecond)
	wantValue(t, "CPU", m.readAfter(time.Second, s).CPU, 0.8)
}

func TestCPUWait(t *testing.T) {
	m := newMachine(t, "v2")
	setWaited := func(tid int, d time.Duration) { m.write(procPath(tid, "schedstat"), "5 %d 9", d) }
	setWaited(100, time.Hour)
	setWaited(101, time.Hour)
	s := m.must(Cgroup("/pod/app", m.option))

	setWaited(100, time.Hour+250*time.Millisecond)
	setWaited(101, time.Hour+375*time.Millisecond)
	setWaited(102, time.Hour) // a new thread's past does not count
	wantValue(t, "wait", m.readAfter(time.Second, s).CPUWait, 0.5)

	m.remove("/proc/101")
	setWaited(102, time.Hour+125*time.Millisecond)
	wantValue(t, "wait after a thread ended", m.readAfter(time.Second, s).CPUWait, 0.1)

	m.write("/proc/100/schedstat", "0 0 0")
	m.remove("/proc/102")
	r := m.readAfter(time.Second, s)
	wantMissing(t, "wait on a kernel that does not count", r.CPUWait)
	check(t, r.Err)
}

func TestSurroundings(t *testing.T) {
	eachTree(t, func(t *testing.T, m *machine, tr tree) {
		m.writeProcess(processInfo{pid: 1, name: "tini"})
		m.write(tr.cpu+"/cgroup.procs", "1\n100")
		m.write("/proc/self/task/100/comm", "adaptived")
		m.runtime.held = 1024 * mib
		s := Surroundings(m.option)

		// 33 cores busy, one of them the watcher. Waiting for disk and guests add nothing.
		m.write("/proc/stat", "cpu  4000 0 800 93100 999 0 0 0 500 0")
		m.ownCPU += time.Second
		r := m.readAfter(time.Second, s)
		wantText(t, r.Scope, "the host, less this process; CPU against 64 cores (host figures)")
		wantValue(t, "host CPU", r.CPU, 0.5)
		wantValue(t, "host memory", r.Memory, 7.0/128)
		wantValue(t, "host threads", r.Goroutines, 411)
		if wantText(t, r.Scope, "shown only"); !r.Unattributed {
			t.Error("the host's load is taken for the service's")
		}

		m.writeProcess(processInfo{pid: 200, name: "app"})
		m.write(tr.cpu+"/cgroup.procs", "1\n100\n200")
		m.runtime.held = 400 * mib
		tr.setUsed(m, time.Hour)
		wantMissing(t, "CPU across two counters", m.readAfter(time.Second, s).CPU)

		tr.setUsed(m, time.Hour+1200*time.Millisecond)
		m.ownCPU += 200 * time.Millisecond
		r = m.readAfter(time.Second, s)
		wantText(t, r.Scope, "this container")
		wantValue(t, "container CPU", r.CPU, 0.8)
		wantValue(t, "container memory", r.Memory, 0.8)
		wantValue(t, "container threads", r.Goroutines, 2)
		if r.Unattributed {
			t.Error("a shared container's load is not taken for the service's")
		}

		m.ownCPU += 10 * time.Millisecond
		wantValue(t, "CPU when the watcher's counter is ahead", m.readAfter(time.Second, s).CPU, 0)
	})
}

func TestHostIsTheServicesEvenFromAContainer(t *testing.T) {
	m := newMachine(t, "v2-container")
	m.writeProcess(processInfo{pid: 200, name: "app"})
	m.write(cgroupFS+"/cgroup.procs", "100\n200")
	s := Host(m.option)
	m.write("/proc/stat", "cpu  4000 0 800 93100 70 0 0 0 0 0")
	m.ownCPU += time.Second
	m.setHostMemory(95)
	r := m.readAfter(time.Second, s)
	wantValue(t, "CPU", r.CPU, 0.5)
	wantValue(t, "memory", r.Memory, 0.95)
	if r.Unattributed {
		t.Error("the load is not taken for the service's")
	}
}

func TestSurroundingsWithoutLimits(t *testing.T) {
	for name, c := range map[string]struct{ dir, want string }{
		"v2":           {v2App, "the host"}, // such as a login session
		"v2-container": {cgroupFS, "this container"},
	} {
		m := newMachine(t, name)
		m.write(c.dir+"/cpu.max", "max 100000")
		m.write(c.dir+"/memory.max", "max")
		m.write(c.dir+"/cgroup.procs", "100\n200")
		m.writeProcess(processInfo{pid: 200, name: "app"})
		wantText(t, Surroundings(m.option).Read().Scope, c.want)
	}
}

func TestSurroundingsSharedWithASibling(t *testing.T) {
	m := newMachine(t, "v2")
	m.write(v2App+"/cpu.max", "max 100000")
	m.write(cgroupFS+"/pod/cpu.max", "200000 100000")
	m.write(cgroupFS+"/pod/service/cgroup.procs", "200")
	m.writeProcess(processInfo{pid: 200, name: "app"})
	tree{v2: true}.setMemory(m, cgroupFS+"/pod", 1<<20, 8<<10, 0)
	s := Surroundings(m.option)
	m.write(cgroupFS+"/pod/cpu.stat", "usage_usec 1500000")
	r := m.readAfter(time.Second, s)
	wantValue(t, "CPU", r.CPU, 0.75)
	wantValue(t, "memory, which the watcher's own limit does not bound", r.Memory, 0.0625)
}

func TestBadCPULimit(t *testing.T) {
	m := newMachine(t, "v2")
	m.writeProcess(processInfo{pid: 200})
	for _, cores := range []float64{-1, math.NaN(), math.Inf(1), math.SmallestNonzeroFloat64} {
		bad := WithCPUAllowance(cores)
		_, processErr := Process(200, m.option, bad)
		_, namedErr := Named("app", m.option, bad)
		_, cgroupErr := Cgroup("/pod/app", m.option, bad)
		r := m.readAfter(time.Second, Self(m.option, bad))
		wantMissing(t, "CPU", r.CPU)
		for _, err := range []error{processErr, namedErr, cgroupErr, r.Err} {
			wantText(t, err, "CPU allowance is")
		}
	}
}

func TestWithoutCgroupsTheHostsFiguresComeFromGopsutil(t *testing.T) {
	m := newMachine(t, "sandbox")
	m.write("/proc/meminfo", "MemTotal: 4000 kB\nMemFree: 500 kB\nMemAvailable: 1000 kB")
	m.write("/proc/stat", "cpu 100 0 100 800 0 0 0 0 0 0")
	s := Surroundings(m.option)
	m.write("/proc/stat", "cpu 130 0 120 950 0 0 0 0 0 0")
	r := m.readAfter(time.Second, s)
	check(t, r.Err)
	wantValue(t, "CPU", r.CPU, 0.25)
	wantValue(t, "memory", r.Memory, 0.75)
	wantText(t, r.Scope, "2 cores (host figures)")
}
