package signals

import (
	"errors"
	"os"
	"testing"
	"time"
)

const tenth = 100 * time.Millisecond

func wantNotRunning(t *testing.T, r Reading) {
	t.Helper()
	if !errors.Is(r.Err, ErrNotRunning) || r.CPU.Known || r.CPUWait.Known || r.Memory.Known || r.Goroutines.Known {
		t.Errorf("got %+v, want nothing but ErrNotRunning", r)
	}
}

func TestProcessTakesDescendantsOnly(t *testing.T) {
	m := newMachine(t, "sandbox")
	for _, p := range []processInfo{
		{pid: 200, parent: 1, name: "a) R (b", threads: 1},
		{pid: 201, parent: 200, threads: 2},
		{pid: 202, parent: 201, threads: 4},
		{pid: 300, parent: 1, threads: 8},
		{pid: watcherPID, parent: 200, threads: 16},
	} {
		m.writeProcess(p)
	}
	r := m.must(Process(200, m.option)).Read()
	wantValue(t, "threads", r.Goroutines, 7)
	wantText(t, r.Scope, `"a) R (b"`)
}

func TestReusedPIDIsNotWatched(t *testing.T) {
	m := newMachine(t, "sandbox")
	m.writeProcess(processInfo{pid: 200, started: 5})
	s := m.must(Process(200, m.option))
	check(t, m.readAfter(tenth, s).Err)
	m.writeProcess(processInfo{pid: 200, started: 6})
	wantNotRunning(t, m.readAfter(tenth, s))
	wantNotRunning(t, m.readAfter(time.Minute, s))
}

// In each case one child at a time keeps one of the two cores busy.
func TestChildrenThatComeAndGo(t *testing.T) {
	for _, life := range []int{1, 3, 7, 13, 50} { // in tenths of a second
		m := newMachine(t, "sandbox")
		parent := processInfo{pid: 200, cpu: time.Hour, reaped: time.Hour}
		child := processInfo{pid: 201, parent: 200}
		m.writeProcess(parent)
		s := m.must(Process(200, m.option))

		const steps = 200
		var sum float64
		for step := 1; step <= steps; step++ {
			child.cpu += tenth
			m.writeProcess(child)
			if step%life == 0 {
				m.remove(procPath(child.pid, ""))
				parent.reaped += child.cpu
				m.writeProcess(parent)
				child = processInfo{pid: child.pid + 1, parent: 200, started: int64(step)}
			}
			cpu := m.readAfter(tenth, s).CPU
			if !cpu.Known || cpu.Value < 0 || cpu.Value > 0.5001 {
				t.Fatalf("life %d, step %d: CPU = %+v, want at most 0.5", life, step, cpu)
			}
			sum += cpu.Value
		}
		if mean := sum / steps; mean < 0.45 {
			t.Errorf("life %d: mean CPU = %.3f, want near 0.5", life, mean)
		}
	}
}

func TestChildReapedLateIsNotCountedTwice(t *testing.T) {
	m := newMachine(t, "sandbox")
	m.writeProcess(processInfo{pid: 200})
	m.writeProcess(processInfo{pid: 201, parent: 200, cpu: time.Hour})
	s := m.must(Process(200, m.option))
	m.remove("/proc/201")
	wantValue(t, "CPU", m.readAfter(time.Second, s).CPU, 0)
	m.writeProcess(processInfo{pid: 200, reaped: time.Hour})
	wantValue(t, "CPU", m.readAfter(time.Second, s).CPU, 0)
}

func TestNamedFollowsStartsAndRestarts(t *testing.T) {
	m := newMachine(t, "sandbox")
	m.writeProcess(processInfo{pid: watcherPID, name: "app"})
	m.writeProcess(processInfo{pid: 200, name: "sh"})
	m.writeProcess(processInfo{pid: 300, name: "apple"})
	s := m.must(Named("app", m.option))
	for range 5 {
		wantNotRunning(t, m.readAfter(time.Second, s))
	}

	m.writeProcess(processInfo{pid: 200, name: "app", threads: 3, cpu: time.Hour}) // an exec
	m.writeProcess(processInfo{pid: 201, name: "app", parent: 200, threads: 2})
	wantValue(t, "threads", m.readAfter(time.Second, s).Goroutines, 5)
	wantValue(t, "CPU", m.readAfter(time.Second, s).CPU, 0)

	m.remove("/proc/200")
	m.remove("/proc/201")
	wantNotRunning(t, m.readAfter(tenth, s))

	m.writeProcess(processInfo{pid: 400, name: "app", cpu: time.Minute})
	wantValue(t, "threads", m.readAfter(time.Second, s).Goroutines, 1)
	m.writeProcess(processInfo{pid: 400, name: "app", cpu: time.Minute + time.Second})
	wantValue(t, "CPU", m.readAfter(time.Second, s).CPU, 0.5)
}

func TestNamedWithALongName(t *testing.T) {
	m := newMachine(t, "sandbox")
	for pid, cmdline := range map[int]string{
		200: "/bin/recommendation-server\x00-v",
		201: "/bin/sh\x00./recommendation-server",
		202: "/bin/recommendation-worker",
	} {
		m.writeProcess(processInfo{pid: pid, name: "recommendation-"})
		m.write(procPath(pid, "cmdline"), "%s\x00", cmdline)
	}
	wantValue(t, "threads", m.must(Named("recommendation-server", m.option)).Read().Goroutines, 2)
}

func TestNamedFindsAProcessThatRenamesItself(t *testing.T) {
	for _, c := range []struct {
		name, comm, cmdline, exe string
		found                    bool
	}{
		{"node", "MainThread", "node\x00server.js", "", true},
		{"node", "MainThread", "/opt/my apps/node\x00server.js", "", true},
		{"recommendation-server", "MainThread", "bin/recommendation-server", "", true},
		{"gunicorn", "gunicorn: maste", "gunicorn: master [shop/wsgi]", "", true},
		{"puma", "ruby", "puma 6.4.2 (tcp://0.0.0.0:3000) [shop]", "", true},
		{"the shop's order worker", "the shop's orde", "the shop's order worker", "", true},
		{"node", "next-server (v1", "next-server (v15.1.0)", "/usr/bin/node", true},
		{"node", "shop", "shop", "/usr/bin/node (deleted)", true},
		{"node", "vim", "vim\x00node", "/usr/bin/vim", false},
		{"node", "nodemon", "/opt/node/nodemon", "", false},
		{"shop", "nginx", "nginx: master process nginx -p /srv/shop", "", false},
	} {
		m := newMachine(t, "sandbox")
		m.writeProcess(processInfo{pid: 200, name: c.comm})
		m.write("/proc/200/cmdline", "%s\x00", c.cmdline)
		if c.exe != "" {
			check(t, os.Symlink(c.exe, m.root+"/proc/200/exe"))
		}
		if found := m.must(Named(c.name, m.option)).Read().Goroutines.Known; found != c.found {
			t.Errorf("%+v: found = %v", c, found)
		}
	}
}

func TestNamedAddsUpDistinctQuotas(t *testing.T) {
	m := newMachine(t, "v2")
	m.write(cgroupFS+"/pod/other/cpu.max", "50000 100000")
	for pid, cgroup := range map[int]string{200: "/pod/app", 201: "/pod/app", 202: "/pod/other"} {
		m.writeProcess(processInfo{pid: pid, name: "app"})
		m.write(procPath(pid, "cgroup"), "0::%s", cgroup)
	}
	wantText(t, m.must(Named("app", m.option)).Read().Scope, "1.75 cores (cgroup quota)")
}

func TestProcessInASiblingContainer(t *testing.T) {
	m := newMachine(t, "v2-container")
	m.writeProcess(processInfo{pid: 200})
	m.write("/proc/200/cgroup", "0::/../service")
	s := m.must(Process(200, m.option))
	wantText(t, s.Read().Scope, "64 cores (host figures)")

	m.write("/proc/200/mountinfo", "30 24 0:26 /../service /sys/fs/cgroup ro - cgroup2 cgroup rw")
	m.write("/proc/200/root/sys/fs/cgroup/cpu.max", "300000 100000")
	wantText(t, m.readAfter(time.Second, s).Scope, "3 cores (cgroup quota)")
}

func TestBadProcessOrName(t *testing.T) {
	m := newMachine(t, "sandbox")
	for _, pid := range []int{-1, 0, 200} {
		if _, err := Process(pid, m.option); !errors.Is(err, ErrNotRunning) {
			t.Errorf("Process(%d) gave %v", pid, err)
		}
	}
	for _, name := range []string{"", "/usr/sbin/nginx"} {
		_, err := Named(name, m.option)
		wantText(t, err, "process name is")
	}
}
