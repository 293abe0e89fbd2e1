package signals

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
)

const (
	mib        = 1 << 20
	watcherPID = 100
)

// machine is a tree from testdata/cgroups, with a clock that the test moves.
type machine struct {
	t       *testing.T
	root    string
	now     time.Time
	ownCPU  time.Duration
	runtime goStats
}

func newMachine(t *testing.T, tree string) *machine {
	t.Helper()
	archive, err := txtar.ParseFile(filepath.Join("..", "testdata", "cgroups", tree+".txtar"))
	check(t, err)
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	check(t, txtar.Write(archive, root))
	return &machine{t: t, root: root, now: time.Unix(1e9, 0), runtime: goStats{maxProcs: 64, limit: math.MaxInt64}}
}

// option points a source at the machine.
func (m *machine) option(c *config) {
	c.sys = newSystem(m.root)
	c.sys.pid = watcherPID
	c.sys.now = func() time.Time { return m.now }
	c.sys.ownCPU = func() (time.Duration, error) { return m.ownCPU, nil }
	c.sys.goStats = func() goStats { return m.runtime }
}

func (m *machine) write(path, format string, args ...any) {
	m.t.Helper()
	check(m.t, os.MkdirAll(filepath.Dir(m.root+path), 0o755))
	// Not os.WriteFile: ext4 flushes a file that is emptied and written again, which is slow.
	f, err := os.OpenFile(m.root+path, os.O_WRONLY|os.O_CREATE, 0o644)
	check(m.t, err)
	size, err := fmt.Fprintf(f, format+"\n", args...)
	check(m.t, errors.Join(err, f.Truncate(int64(size)), f.Close()))
}

func (m *machine) remove(path string) {
	m.t.Helper()
	check(m.t, os.RemoveAll(m.root+path))
}

// writeProcess adds a process, or changes one.
func (m *machine) writeProcess(p processInfo) {
	m.t.Helper()
	const tick = 10 * time.Millisecond
	m.write(procPath(p.pid, "stat"), "%d (%s) S %d 1 1 0 -1 0 0 0 0 0 %d 0 %d 0 20 0 %d 0 %d 4096 1",
		p.pid, p.name, p.parent, p.cpu/tick, p.reaped/tick, max(p.threads, 1), p.started)
}

func (m *machine) readAfter(d time.Duration, s Source) Reading {
	m.now = m.now.Add(d)
	return s.Read()
}

func (m *machine) must(s Source, err error) Source {
	m.t.Helper()
	check(m.t, err)
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantValue(t *testing.T, what string, got Value, want float64) {
	t.Helper()
	if !got.Known || !(math.Abs(got.Value-want) < 1e-6) {
		t.Errorf("%s = %+v, want %v", what, got, want)
	}
}

func wantMissing(t *testing.T, what string, got Value) {
	t.Helper()
	if got != (Value{}) {
		t.Errorf("%s = %+v, want it missing", what, got)
	}
}

func wantText(t *testing.T, got any, part string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, part) {
		t.Errorf("%q lacks %q", text, part)
	}
}
