package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func hourly(limit int) string {
	return fmt.Sprintf("rules:\n  - {name: hourly, per: key, limit: %d/h}\n", limit)
}

// watched is a Limiter that follows a real file, on fake time.
type watched struct {
	*testing.T
	*adaptive.Limiter
	watcher *Watcher
	hangups chan os.Signal
	keys    int
}

func watching(t *testing.T, path string) *watched {
	w := &watched{T: t, Limiter: newLimiter(t), hangups: make(chan os.Signal)}
	var err error
	w.watcher, err = watch(w.Limiter, path, w.hangups)
	check(t, err)
	t.Cleanup(w.watcher.Close)
	return w
}

// after waits, and then expects a new key to have this limit.
func (w *watched) after(wait time.Duration, limit int) {
	w.Helper()
	time.Sleep(wait)
	synctest.Wait()
	w.keys++
	expect(w.T, w.Limiter, adaptive.Request{Key: fmt.Sprint(w.keys)}, limit, "hourly")
}

// inTime leaves part of the promised 2 s for parsing, which takes no fake time.
const inTime = 1200 * time.Millisecond

func inTempDir(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Chdir(t.TempDir())
		synctest.Test(t, test)
	})
}

func renameInto(t *testing.T, path, text string) {
	write(t, path+".tmp", text)
	check(t, os.Rename(path+".tmp", path))
}

func TestWatchSeesEveryKindOfChange(t *testing.T) {
	const path = "etc/policy.yaml"
	version := func(t *testing.T, text string) string {
		dir := must(filepath.Abs(must(os.MkdirTemp(".", "version"))))
		write(t, filepath.Join(dir, "policy.yaml"), text)
		return dir
	}
	relink := func(t *testing.T, target, link string) {
		if err := os.Symlink(target, link+"_tmp"); err != nil {
			t.Skip("no symbolic links here:", err)
		}
		check(t, os.Rename(link+"_tmp", link))
	}
	large := "# " + strings.Repeat("x", smallFile) + "\n"
	for name, save := range map[string]func(*testing.T, string){
		"in place":        func(t *testing.T, text string) { write(t, path, text) },
		"large, in place": func(t *testing.T, text string) { write(t, path, large+text) },
		"renamed":         func(t *testing.T, text string) { renameInto(t, path, text) },
		"same size and time": func(t *testing.T, text string) {
			write(t, path, fmt.Sprintf("%-99s", text))
			check(t, os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)))
		},
		"ConfigMap": func(t *testing.T, text string) {
			old, err := os.Readlink("etc/..data")
			if relink(t, version(t, text), "etc/..data"); err != nil {
				relink(t, "..data/policy.yaml", path)
			}
			check(t, os.RemoveAll(old))
		},
		"directory replaced": func(t *testing.T, text string) {
			check(t, os.RemoveAll("etc"))
			check(t, os.Rename(version(t, text), "etc"))
		},
		"directory relinked": func(t *testing.T, text string) {
			check(t, os.RemoveAll("etc"))
			relink(t, version(t, text), "etc")
		},
	} {
		inTempDir(t, name, func(t *testing.T) {
			check(t, os.Mkdir("etc", 0o700))
			save(t, hourly(5))
			w := watching(t, path)
			w.after(time.Minute, 5)
			for _, limit := range []int{10, 2, 7} {
				save(t, hourly(limit))
				w.after(inTime, limit)
			}
			save(t, hourly(7))
			w.after(time.Minute, 7)
			if got := w.Status().Policy; got.Reloads != 4 || got.Failures != 0 {
				t.Errorf("after four contents the status is %+v", got)
			}
		})
	}
}

func TestWatch(t *testing.T) {
	const path = "p.yaml"
	run := func(name string, test func(*testing.T, *watched)) {
		inTempDir(t, name, func(t *testing.T) {
			write(t, path, hourly(5))
			test(t, watching(t, path))
		})
	}
	run("keeps the old policy through a failure, and reports each once", func(t *testing.T, w *watched) {
		var failures uint64
		for words, spoil := range map[string]func(){
			"p.yaml:1:1: unknown field":        func() { write(t, path, fmt.Sprintf("rulez: [] # %v", time.Now())) },
			"p.yaml:1:1: the file is empty":    func() { write(t, path, "") },
			"1:1: the file is empty; write":    func() { write(t, path, "# rules: []") },
			"open " + must(filepath.Abs(path)): func() { _ = os.Remove(path) },
			"there is no Redis":                func() { write(t, path, "rules: [{name: a, limit: 1/s, shared: true}]") },
		} {
			failures++
			for range 2 {
				spoil()
				w.after(10*time.Second, 5)
				if got := w.Status().Policy; got.Failures != failures || !strings.Contains(got.Error, words) {
					t.Errorf("the status is %+v, want failure %d with %q", got, failures, words)
				}
			}
			write(t, path, hourly(5))
			if w.after(inTime, 5); w.Status().Policy.Error != "" {
				t.Errorf("%q outlasts the repair", words)
			}
		}
	})
	run("waits for a slow writer", func(t *testing.T, w *watched) {
		check(t, os.Remove(path))
		w.after(600*time.Millisecond, 5)
		text := ""
		for _, part := range []string{"", "rules:\n", "  - {name: a, limit: 99/s}\n", "  - {name: b, limit: 99/s}\n", strings.TrimPrefix(hourly(3), "rules:\n")} {
			text += part
			write(t, path, text)
			w.after(700*time.Millisecond, 5)
		}
		w.after(inTime, 3)
		if got := w.Status().Policy; got.Reloads != 2 || got.Failures != 0 {
			t.Errorf("the status is %+v", got)
		}
	})
	run("keeps up with a file that is replaced all the time", func(t *testing.T, w *watched) {
		for i := range 5 {
			renameInto(t, path, hourly(9)+fmt.Sprint("# ", i))
			time.Sleep(290 * time.Millisecond)
		}
		w.after(0, 9)
	})
	run("keeps spent quota", func(t *testing.T, w *watched) {
		admit(t, w.Limiter, adaptive.Request{Key: "a"}, 4)
		write(t, path, hourly(7))
		w.after(inTime, 7)
		expect(t, w.Limiter, adaptive.Request{Key: "a"}, 3, "hourly")
	})
	run("reloads at once on a hangup", func(t *testing.T, w *watched) {
		write(t, path, hourly(8))
		w.hangups <- syscall.SIGHUP
		w.after(0, 8)
		if w.after(time.Minute, 8); w.Status().Policy.Reloads != 2 {
			t.Errorf("the status is %+v", w.Status().Policy)
		}
	})
	run("stops at Close", func(t *testing.T, w *watched) {
		w.watcher.Close()
		write(t, path, hourly(8))
		w.after(time.Minute, 5)
	})
}

func TestWatchFailsIfTheFirstLoadDoes(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "shared.yaml", "rules:\n  - {name: a, limit: 1/s, shared: true}")
	for path, words := range map[string]string{"shared.yaml": "shared.yaml:2:27: ", "missing.yaml": "missing.yaml", ".": "is a directory"} {
		if _, err := Watch(newLimiter(t), path); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v, want %s", path, err, words)
		}
	}
}
