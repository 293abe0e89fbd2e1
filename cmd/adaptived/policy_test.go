package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// save replaces a file in one step, as editors do.
func save(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path+"~", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path+"~", path); err != nil {
		t.Fatal(err)
	}
}

func perDay(count int) string {
	return fmt.Sprintf("rules:\n  - {name: per-user, per: [key], limit: %d/day}\n", count)
}

func (d *daemon) await(what string, holds func(adaptive.PolicyStatus) bool) {
	d.t.Helper()
	for deadline := time.Now().Add(patience); !holds(d.status().Policy); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.t.Fatalf("no %s: the policy is %+v", what, d.status().Policy)
		}
	}
}

func (d *daemon) reload(cause func()) {
	d.t.Helper()
	before := d.status().Policy.Reloads
	cause()
	d.await("reload", func(p adaptive.PolicyStatus) bool { return p.Reloads > before })
}

func (d *daemon) hangUp() {
	if runtime.GOOS == "windows" {
		d.t.Skip("Windows cannot send the signal")
	}
	if err := d.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		d.t.Fatal(err)
	}
}

// wantLeft spends the rest of a key's quota.
func (d *daemon) wantLeft(key string, count int) {
	d.t.Helper()
	for range count {
		call[struct{}](d, http.MethodGet, d.Listen+"/allow?key="+key, http.StatusOK)
	}
	call[struct{}](d, http.MethodGet, d.Listen+"/allow?key="+key, http.StatusTooManyRequests)
}

func (d *daemon) wantMetric(line string) {
	d.t.Helper()
	response, err := http.Get("http://" + d.Admin + "/metrics")
	if err != nil {
		d.t.Fatal(err)
	}
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); !strings.Contains(string(page), "\n"+line+"\n") {
		d.t.Errorf("no %s in:\n%s", line, page)
	}
}

func TestReloadsKeepWhatWasSpent(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	save(t, path, perDay(2))
	d := startDaemon(t, nil, "--policy", path)
	d.wantLeft("ada", 2)

	d.reload(func() { save(t, path, perDay(5)) })
	d.wantLeft("ada", 3)
	d.reload(d.hangUp)
	d.wantLeft("ada", 0)

	save(t, path, strings.Replace(perDay(9), "limit", "limt", 1))
	d.await("failure", func(p adaptive.PolicyStatus) bool { return strings.Contains(p.Error, "limt") })
	d.wantMetric("adaptived_policy_last_reload_successful 0")
	d.wantLeft("bob", 5)

	d.reload(func() { save(t, path, perDay(6)) })
	d.wantMetric("adaptived_policy_last_reload_successful 1")
	d.wantLeft("ada", 1)
	if log := d.stop(syscall.SIGTERM); !strings.Contains(log, "limt") {
		t.Errorf("the mistake is not in the log: %s", log)
	}
}

func TestSIGHUPWithNoPolicyIsHarmless(t *testing.T) {
	d := startDaemon(t, nil)
	d.hangUp()
	call[struct{}](d, http.MethodGet, d.Listen+"/allow", http.StatusOK)
	d.stop(syscall.SIGTERM)
}

func TestFlagsAndTheEnvironmentBeatThePolicy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	save(t, path, "adaptive: {mode: lenient, alpha: 0.3, beta: 4, min_qps: 2}\n")
	// A flag counts even at its default value, and max-qps is valid only beside the file's min_qps.
	d := startDaemon(t, []string{"ADAPTIVED_POLICY=" + path, "ADAPTIVED_BETA=3"}, "--alpha=0.8", "--max-qps=5", "--max-keys=5000")
	for range 2 {
		if got := d.status(); got.Alpha != 0.8 || got.Beta != 3 || got.Mode != adaptive.Lenient || got.Keys.Limit != 5000 {
			t.Errorf("the status is %+v", got)
		}
		d.reload(d.hangUp)
	}
	d.stop(syscall.SIGTERM)
}
