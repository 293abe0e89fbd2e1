package signals

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Whatever one file of /proc or of a cgroup holds, a signal is missing or is a
// number that the loop can use, and the file's repair brings it back.
func FuzzFiles(f *testing.F) {
	trees := []string{"v1", "v2", "hybrid", "v1-container", "v2-container"}
	for i, seed := range []string{
		"", "max", "-1", "0", "0 0", "18446744073709551615", "9223372036854775807 1", "usage_usec 9223372036854775807", "0-65535,3-1",
		"0::/../..", "1 1 0:1 / . rw - cgroup2 none rw", "MemTotal: 1 kB\nMemAvailable: 9 kB", "cpu 1 NaN 3 4 5 6 7 8 9 10",
		"200 (a) S 200 1 1 0 -1 0 0 0 0 0 9223372036854775807 1 9223372036854775807 1 20 0 9223372036854775807 0 0",
	} {
		f.Add(uint8(i), uint8(7*i), seed)
	}
	f.Fuzz(func(t *testing.T, tree, file uint8, text string) {
		m := newMachine(t, trees[int(tree)%len(trees)])
		m.writeProcess(processInfo{pid: 200, name: "app"})
		check(t, os.Link(m.root+"/proc/self/cgroup", m.root+"/proc/200/cgroup"))
		var files []string
		check(t, filepath.WalkDir(m.root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				files = append(files, path)
			}
			return err
		}))
		path := files[int(file)%len(files)]
		good, err := os.ReadFile(path)
		check(t, err)
		open := func() []Source {
			return []Source{Self(m.option), Surroundings(m.option), m.must(Named("app", m.option))}
		}
		read := func(s Source) Reading {
			m.readAfter(time.Second, s)
			r := m.readAfter(time.Second, s)
			for _, v := range []Value{r.CPU, r.CPUWait, r.Memory, r.MemoryAhead, r.Goroutines} {
				if v.Known && (v.Value < 0 || math.IsNaN(v.Value) || math.IsInf(v.Value, 0)) {
					t.Fatalf("with %q in %s the reading is %+v", text, path, r)
				}
			}
			return r
		}
		running, control := open(), open()
		check(t, os.WriteFile(path, []byte(text), 0o600))
		for _, s := range append(open(), running...) {
			read(s)
		}
		check(t, os.WriteFile(path, good, 0o600))
		for i, s := range running {
			if got, want := read(s), read(control[i]); got.Memory != want.Memory || got.CPU.Known != want.CPU.Known {
				t.Errorf("after %q in %s the reading is %+v, want %+v", text, path, got, want)
			}
		}
	})
}

// A process can give itself any name, and that changes none of its figures.
func FuzzProcessName(f *testing.F) {
	for _, seed := range []string{"app", "a) S 1 (b", "\n", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		_, _ = parseStat(name)
		want := processInfo{name: name, parent: 7, threads: 3, started: 99, cpu: 30 * time.Millisecond, reaped: 70 * time.Millisecond}
		if got, err := parseStat("200 (" + name + ") S 7 1 1 0 -1 0 0 0 0 0 1 2 3 4 20 0 3 0 99 4096 1"); got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
