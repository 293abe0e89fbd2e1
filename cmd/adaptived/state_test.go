package main

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func (d *daemon) spend(calls int) {
	for range calls {
		call[map[string]any](d, http.MethodGet, d.Listen+"/allow?key=user-42", http.StatusOK)
	}
}

func (d *daemon) remaining() int {
	return call[adaptive.Explanation](d, http.MethodGet, d.Admin+"/explain?key=user-42", http.StatusOK).Rules[0].Remaining
}

func TestSpentQuotaSurvivesARestart(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		environment []string
		// files is the pattern of the state files, and left what the first policy then has.
		files string
		left  int
	}{
		"home":    {[]string{"HOME=DIR"}, ".local/state/adaptived/policy.yaml-*.state", 6},
		"XDG":     {[]string{"XDG_STATE_HOME=DIR"}, "adaptived/*.state", 6},
		"systemd": {[]string{"STATE_DIRECTORY=DIR", "XDG_STATE_HOME=DIR"}, "*.state", 6},
		"off":     {[]string{"STATE_DIRECTORY=DIR", "ADAPTIVED_STATE_FILE=off"}, "", 10},
		"no home": {[]string{"HOME="}, "", 10},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			directory := t.TempDir()
			for i, variable := range test.environment {
				test.environment[i] = strings.Replace(variable, "=DIR", "="+directory, 1)
			}
			first, second := filepath.Join(t.TempDir(), "policy.yaml"), filepath.Join(t.TempDir(), "policy.yaml")
			for _, run := range []struct {
				policy string
				left   int
			}{{first, 10}, {second, 10}, {first, test.left}} {
				save(t, run.policy, perDay(10))
				d := startDaemon(t, test.environment, "--policy", run.policy)
				if left := d.remaining(); left != run.left {
					t.Errorf("%d calls are left, want %d", left, run.left)
				}
				d.spend(4)
				d.stop(syscall.SIGTERM)
			}
			pattern, want := test.files, 2
			if pattern == "" {
				pattern, want = "*", 0
			}
			if files, _ := filepath.Glob(filepath.Join(directory, pattern)); len(files) != want {
				t.Errorf("the files are %q, want %d", files, want)
			}
		})
	}
}

func TestADaemonThatStartsWhileTheLastOneDrainsHasItsSpentQuota(t *testing.T) {
	t.Parallel()
	policy, state := filepath.Join(t.TempDir(), "policy.yaml"), filepath.Join(t.TempDir(), "quota.state")
	save(t, policy, perDay(10))
	args := []string{"--policy", policy, "--state-file", state}
	old, arrived, finish := startProxy(t, append(args, "--shutdown-delay=0", "--shutdown-timeout=1h")...)
	slow := make(chan int)
	go func() { slow <- statusOf(old.Proxy + "/slow") }()
	<-arrived
	old.spend(4)
	old.signal(syscall.SIGTERM)
	for statusOf(old.Proxy+"/healthz") != 0 {
		time.Sleep(time.Millisecond)
	}

	next := startDaemon(t, nil, args...)
	if left := next.remaining(); left != 6 {
		t.Errorf("%d calls are left during the overlap, want 6", left)
	}
	old.spend(1)
	close(finish)
	<-slow
	if err := old.cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	if log := next.stop(syscall.SIGTERM); !strings.Contains(log, "saved from now on") {
		t.Errorf("the log does not say that saving began: %s", log)
	}

	last := startDaemon(t, nil, args...)
	if left := last.remaining(); left != 5 {
		t.Errorf("%d calls are left afterwards, want 5", left)
	}
	if old.State != state || next.State != "" || last.State != state {
		t.Errorf("the serving lines name %q, %q and %q", old.State, next.State, last.State)
	}
}
