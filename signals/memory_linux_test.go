package signals

import (
	"os"
	"testing"
	"time"
)

const gib = 1 << 30

// setHostMemory makes a host of 100 GiB.
func (m *machine) setHostMemory(usedGiB int64) {
	m.write("/proc/meminfo", "MemTotal: %d kB\nMemFree: 0 kB\nMemAvailable: %d kB", 100<<20, (100-usedGiB)<<20)
}

// setResident gives a process memory of its own, and as much again of mapped files.
func (m *machine) setResident(dir string, bytes int64) {
	pages := bytes / int64(os.Getpagesize())
	m.write(dir+"/statm", "%d %d %d 1 0 1 0", 9*pages, 2*pages, pages)
}

func (tr tree) removeMemoryLimit(m *machine) {
	if tr.v2 {
		m.write(tr.memory+"/memory.max", "max")
	} else {
		m.write(tr.memory+"/memory.limit_in_bytes", "9223372036854771712")
		m.write(tr.memory+"/memory.stat", "total_inactive_file 0")
	}
}

// setHeld sets what the one process of eachView holds, by every count.
func (tr tree) setHeld(m *machine, bytes int64) {
	m.write(tr.memory+cgroupDir{v2: tr.v2}.file("memory.usage_in_bytes", "memory.current"), "%d", bytes)
	m.setResident("/proc/self", bytes)
	if _, err := os.Stat(m.root + "/proc/200"); err == nil {
		m.setResident("/proc/200", bytes)
	}
}

func TestMemoryThatIsSharedCountsOnlyTheServicesPart(t *testing.T) {
	run := func(t *testing.T, m *machine, tr tree, s Source, setUsed func(gib int64)) {
		tr.removeMemoryLimit(m)
		for _, c := range []struct {
			what         string
			held, others int64
			want         float64
		}{
			{"at rest", 2, 20, 0.025},
			{"another process fills it", 2, 98, 0.04},
			{"another process fills it beside a large service", 40, 60, 0.8},
			{"the service fills it", 76, 20, 0.95},
		} {
			tr.setHeld(m, c.held*gib)
			setUsed(c.held + c.others)
			wantValue(t, c.what, m.readAfter(time.Second, s).Memory, c.want)
		}
	}
	t.Run("the host's", func(t *testing.T) {
		eachView(t, func(t *testing.T, m *machine, tr tree, s Source, _ func(time.Duration)) {
			run(t, m, tr, s, m.setHostMemory)
		})
	})
	t.Run("an ancestor's", func(t *testing.T) {
		eachView(t, func(t *testing.T, m *machine, tr tree, s Source, _ func(time.Duration)) {
			if tr.name == "v1-container" || tr.name == "v2-container" {
				t.Skip("no ancestor is visible")
			}
			run(t, m, tr, s, func(used int64) { tr.setMemory(m, tr.memory+"/..", 100<<10, used<<10, 0) })
		})
	})
}

func TestSharedContainerWithoutAMemoryLimit(t *testing.T) {
	eachTree(t, func(t *testing.T, m *machine, tr tree) {
		m.writeProcess(processInfo{pid: 200, name: "app"})
		m.write(tr.cpu+"/cgroup.procs", "100\n200")
		tr.removeMemoryLimit(m)
		m.setHostMemory(99)
		tr.setHeld(m, 2*gib)
		s := Surroundings(m.option)
		wantValue(t, "another container fills the host", s.Read().Memory, 0.04)
		tr.setHeld(m, 79*gib)
		wantValue(t, "this one does", s.Read().Memory, 79.0/80)
	})
}

func TestMemoryOfSeveralProcessesAddsUp(t *testing.T) {
	m := newMachine(t, "v2")
	m.remove(v2App + "/memory.max") // as where the memory controller is off
	m.remove(v2App + "/memory.current")
	m.write(v2App+"/cgroup.procs", "200\n201")
	m.setHostMemory(50)
	for _, p := range []processInfo{{pid: 200, name: "app"}, {pid: 201, parent: 200}} {
		m.writeProcess(p)
		m.setResident(procPath(p.pid, ""), 25*gib)
	}
	wantValue(t, "by name", m.must(Named("app", m.option)).Read().Memory, 0.5)
	wantValue(t, "by cgroup", m.must(Cgroup("/pod/app", m.option)).Read().Memory, 0.5)
	m.setHostMemory(95)
	wantValue(t, "the root cgroup", m.must(Cgroup("/", m.option)).Read().Memory, 0.95)
}

func TestMemoryAheadWithoutALimitIsTheHeapsOwn(t *testing.T) {
	m := newMachine(t, "sandbox")
	m.setHostMemory(99)
	m.runtime.held, m.runtime.atNextGC = 2*gib, 3*gib
	s := Self(m.option)
	wantValue(t, "another process fills the host", s.Read().MemoryAhead, 0.06)
	m.setHostMemory(60)
	m.runtime.held, m.runtime.atNextGC = 40*gib, 80*gib
	wantValue(t, "the heap is about to", s.Read().MemoryAhead, 1)
}

func TestCacheThatCanBeReclaimedIsNotInUse(t *testing.T) {
	eachView(t, func(t *testing.T, m *machine, tr tree, s Source, _ func(time.Duration)) {
		// Of 3,600 MiB, 600 are the heap's, 400 are in tmpfs, and the rest is cache.
		stat := "active_file 1\ntotal_cache %[1]d\ntotal_shmem %[2]d\ntotal_dirty %[2]d\ntotal_inactive_file %[3]d\ntotal_active_file %[4]d"
		active := int64(2000 * mib)
		if tr.v2 {
			stat = "file %[1]d\nshmem %[2]d\nfile_dirty %[2]d\ninactive_file %[3]d\nactive_file %[4]d\nslab_reclaimable %[2]d"
			active -= 400 * mib
		}
		m.write(tr.memory+"/memory.stat", stat, int64(3000*mib), 400*mib, 600*mib, active)
		wantValue(t, "memory", s.Read().Memory, 0.25)
	})
}
