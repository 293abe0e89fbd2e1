package signals

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shirou/gopsutil/v3/process"
	"golang.org/x/sys/unix"
)

// shell is a real process that runs commands when told to.
type shell struct {
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func startShell(t testing.TB, name string) *shell {
	t.Helper()
	sh, err := exec.LookPath("bash")
	if err != nil {
		t.Skip(err)
	}
	link := filepath.Join(t.TempDir(), name)
	check(t, os.Symlink(sh, link))
	s := &shell{Cmd: exec.Command(link)}
	s.in, err = s.StdinPipe()
	check(t, err)
	out, err := s.StdoutPipe()
	check(t, err)
	s.out = bufio.NewReader(out)
	check(t, s.Start())
	t.Cleanup(s.stop)
	s.run(t, ":")
	return s
}

func (s *shell) run(t testing.TB, command string) {
	t.Helper()
	_, err := fmt.Fprintf(s.in, "%s; echo done\n", command)
	check(t, err)
	_, err = s.out.ReadString('\n')
	check(t, err)
}

func (s *shell) startChildren(t testing.TB, n int) {
	t.Helper()
	s.run(t, fmt.Sprintf("for ((i = 0; i < %d; i++)); do sleep 600 & done", n))
}

func (s *shell) stop() {
	_, _ = io.WriteString(s.in, "kill -KILL $(jobs -p) 2>/dev/null; wait; exit\n") // fails if it has stopped
	_ = s.Wait()
}

func uniqueName() string { return fmt.Sprintf("watched%d", os.Getpid()) }

// everyRead makes each Read of the real machine seem to come d after the last, so
// that results do not depend on how fast the test runs.
func everyRead(d time.Duration) Option {
	return func(c *config) {
		now := time.Now()
		c.sys.now = func() time.Time {
			now = now.Add(d)
			return now
		}
	}
}

func eachLister(t *testing.T, test func(*testing.T, Option)) {
	// In a container gopsutil works the boot time out afresh, and start times jitter with it.
	process.EnableBootTimeCache(true)
	t.Run("procfs", func(t *testing.T) { test(t, nil) })
	t.Run("gopsutil", func(t *testing.T) { test(t, func(c *config) { c.sys.procs = gopsutilProcesses{} }) })
}

func TestRealProcessAndChildren(t *testing.T) {
	eachLister(t, func(t *testing.T, procs Option) {
		sh := startShell(t, "service")
		s, err := Process(sh.Process.Pid, procs, everyRead(time.Second))
		check(t, err)
		wantValue(t, "threads", s.Read().Goroutines, 1)
		sh.startChildren(t, 3)
		r := s.Read()
		check(t, r.Err)
		wantValue(t, "threads", r.Goroutines, 4)
		sh.stop()
		wantNotRunning(t, s.Read())
	})
}

func TestRealCPUTimeMatchesTheKernelsAccount(t *testing.T) {
	const work = "for ((i = 0; i < 100000; i++)); do :; done"
	sh := startShell(t, "service")
	s, err := Process(sh.Process.Pid, everyRead(time.Second), WithCPUAllowance(1))
	check(t, err)
	var total float64
	for _, command := range []string{work, "(" + work + ")", ":"} { // the child is never seen alive
		sh.run(t, command)
		total += s.Read().CPU.Value
	}
	sh.stop()
	want := (sh.ProcessState.UserTime() + sh.ProcessState.SystemTime()).Seconds()
	if math.Abs(total-want) > 0.03+want/10 {
		t.Errorf("readings add up to %.3f CPU-seconds; the kernel counted %.3f", total, want)
	}
}

func TestRealNamedRestart(t *testing.T) {
	eachLister(t, func(t *testing.T, procs Option) {
		s, err := Named(uniqueName(), procs, everyRead(time.Second))
		check(t, err)
		for range 2 {
			wantNotRunning(t, s.Read())
			sh := startShell(t, uniqueName())
			wantValue(t, "threads", s.Read().Goroutines, 1)
			sh.stop()
		}
	})
}

func TestRealProcessThatRenamesItsThread(t *testing.T) {
	sh := startShell(t, uniqueName())
	sh.run(t, "printf MainThread > /proc/$$/comm")
	s, err := Named(uniqueName())
	check(t, err)
	r := s.Read()
	wantValue(t, "threads", r.Goroutines, 1)
	if r.Memory.Value <= 0 {
		t.Errorf("memory = %+v, want some", r.Memory)
	}
}

func TestRealZombieIsNotRunning(t *testing.T) {
	sh := startShell(t, "service")
	s, err := Process(sh.Process.Pid)
	check(t, err)
	check(t, sh.Process.Kill())
	var info unix.Siginfo
	check(t, unix.Waitid(unix.P_PID, sh.Process.Pid, &info, unix.WEXITED|unix.WNOWAIT, nil))
	wantNotRunning(t, s.Read())
}

func TestGarbageDoesNotCountAgainstGOMEMLIMIT(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(256 * mib))
	m := newMachine(t, "sandbox")
	s := Self(m.option, func(c *config) { c.sys.goStats = newGoStatsReader() })
	wantAbout := func(what string, want float64) {
		t.Helper()
		if got := s.Read().Memory; !got.Known || got.Value < want || got.Value > want+0.15 {
			t.Errorf("memory with %s = %+v, want a little over %v", what, got, want)
		}
	}

	live := make([]byte, 64*mib)
	runtime.GC()
	wantAbout("a live heap", 0.25)
	garbage := make([]byte, 100*mib)
	runtime.KeepAlive(garbage)
	wantAbout("garbage too", 0.25)
	runtime.KeepAlive(live)
	runtime.GC()
	wantAbout("nothing live", 0)
}

func TestTheHeapIsDueToDouble(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	live := make([]byte, 64*mib)
	runtime.GC()
	if atNextGC := newGoStatsReader()().atNextGC / mib; atNextGC < 128 || atNextGC > 192 {
		t.Errorf("%d MiB are due with 64 live, want a little over 128", atNextGC)
	}
	runtime.KeepAlive(live)
}

func TestInsideASynctestBubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		byPID, err := Process(os.Getpid())
		check(t, err)
		for _, s := range []Source{Self(), Surroundings(), byPID} {
			for _, pause := range []time.Duration{0, 1, time.Second, 0, 1000 * time.Hour} {
				time.Sleep(pause)
				r := s.Read()
				for _, v := range []Value{r.CPU, r.CPUWait, r.Memory, r.Goroutines} {
					if !(v.Value >= 0) || math.IsInf(v.Value, 0) {
						t.Errorf("after %v: %+v", pause, r)
					}
				}
				if pause >= time.Second {
					check(t, r.Err)
				}
			}
		}
	})
}

// BenchmarkRead reads the real machine as a busy caller and an idle one would.
// The cost of discovery is part of the mean.
func BenchmarkRead(b *testing.B) {
	run := func(name string, open func(Option) (Source, error)) {
		for _, perSecond := range []time.Duration{50, 10, 1} {
			b.Run(fmt.Sprintf("%s/%d-a-second", name, perSecond), func(b *testing.B) {
				s, err := open(everyRead(time.Second / perSecond))
				if err != nil {
					b.Skip(err)
				}
				for b.Loop() {
					check(b, s.Read().Err)
				}
				b.ReportMetric(100*b.Elapsed().Seconds()/float64(b.N)*float64(perSecond), "%core")
			})
		}
	}
	self := func(o Option) (Source, error) { return Self(o), nil }
	run("Self", self)
	run("Surroundings", func(o Option) (Source, error) { return Surroundings(o), nil })
	run("Cgroup", func(o Option) (Source, error) { return Cgroup("/", o) })

	for _, children := range []int{20, 200} {
		sh := startShell(b, uniqueName())
		sh.startChildren(b, children)
		run(fmt.Sprintf("Process-%d-children", children), func(o Option) (Source, error) { return Process(sh.Process.Pid, o) })
		run(fmt.Sprintf("Named-%d-children", children), func(o Option) (Source, error) { return Named(uniqueName(), o) })
		sh.stop()
	}

	for range 200 {
		go func() {
			runtime.LockOSThread()
			<-b.Context().Done()
		}()
	}
	run("Self-200-threads", self)
}
