package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/pflag"

	"github.com/adaptived/adaptived/adaptive"
)

// patience is generous, for a loaded machine.
const patience = time.Minute

func TestMain(m *testing.M) {
	// These tests wait for other processes, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "8")
	testscript.Main(m, map[string]func(){"adaptived": main})
}

func TestScripts(t *testing.T) {
	t.Parallel()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { busy.Close() })
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(e *testscript.Env) error {
		e.Setenv("BUSY", busy.Addr().String())
		// A bad setting that slips through fails on the port, and does not serve for ever.
		e.Setenv("ADAPTIVED_LISTEN", busy.Addr().String())
		e.Setenv("HOME", e.WorkDir)
		e.Setenv("GORACE", "atexit_sleep_ms=0")
		return nil
	}})
}

// daemon is the real command, in a process of its own.
type daemon struct {
	t       *testing.T
	cmd     *exec.Cmd
	log     *bufio.Reader
	Listen  string `json:"listen"`
	Admin   string `json:"admin_listen"`
	Proxy   string `json:"proxy_listen"`
	GRPC    string `json:"grpc_listen"`
	State   string `json:"state_file"`
	Message string `json:"msg"`
}

// startDaemon keeps the machine's load and slowness from shedding a call or ending a lease.
func startDaemon(t *testing.T, environment []string, args ...string) *daemon {
	d := &daemon{t: t, cmd: exec.CommandContext(t.Context(), "adaptived",
		append(args, "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--log-format=json")...)}
	d.cmd.Env = append([]string{
		"GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + os.Getenv("GOCOVERDIR"), "HOME=" + t.TempDir(),
		"ADAPTIVED_WATCH_PROCESS=never-started", "ADAPTIVED_MAX_DELAY=1m", "ADAPTIVED_LEASE_TIMEOUT=1h", "ADAPTIVED_UPSTREAM_TIMEOUT=1h",
	}, environment...)
	stderr, err := d.cmd.StderrPipe()
	if err == nil {
		err = d.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.cmd.Wait() })
	for d.log = bufio.NewReader(stderr); d.Message != "serving"; {
		d.State = "" // the lines before may name it too
		if line, _ := d.log.ReadBytes('\n'); json.Unmarshal(line, d) != nil {
			t.Fatalf("the daemon said %q", line)
		}
	}
	return d
}

func call[T any](d *daemon, method, url string, want int) (answer T) {
	d.t.Helper()
	request, _ := http.NewRequest(method, "http://"+url, nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		d.t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != want || len(body) > 0 && json.Unmarshal(body, &answer) != nil {
		d.t.Fatalf("%s %s: got %d %s, want %d", method, url, response.StatusCode, body, want)
	}
	return answer
}

func (d *daemon) status() adaptive.Status {
	return call[adaptive.Status](d, http.MethodGet, d.Admin+"/status", http.StatusOK)
}

// stop returns the rest of the log.
func (d *daemon) stop(signal os.Signal) string {
	if runtime.GOOS == "windows" {
		d.t.Skip("Windows cannot send the signal")
	}
	if err := d.cmd.Process.Signal(signal); err != nil {
		d.t.Fatal(err)
	}
	log, _ := io.ReadAll(d.log)
	if err := d.cmd.Wait(); err != nil {
		d.t.Errorf("after %v: %v\n%s", signal, err, log)
	}
	return string(log)
}

func TestServesUntilSignalled(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		d := startDaemon(t, nil, "--max-leases=1")
		lease := call[struct{ Lease string }](d, http.MethodGet, d.Listen+"/allow?lease=true", http.StatusOK).Lease
		call[struct{}](d, http.MethodGet, d.Listen+"/allow?lease=true", http.StatusTooManyRequests)
		call[struct{}](d, http.MethodPost, d.Listen+"/done?outcome=success&lease="+lease, http.StatusNoContent)
		if got := d.status(); got.Calls != (adaptive.Calls{Admitted: 1, Shed: 1, Succeeded: 1}) || got.Mode != adaptive.Adaptive {
			t.Errorf("the status is %+v", got)
		}
		if log := d.stop(signal); !strings.Contains(log, `"msg":"stopped"`) {
			t.Errorf("the log ends with %s", log)
		}
	}
}

func TestFlagsBeatTheEnvironment(t *testing.T) {
	pid := strconv.Itoa(os.Getpid())
	d := startDaemon(t, []string{
		"ADAPTIVED_ALPHA=not-even-read", "ADAPTIVED_BETA=3", "ADAPTIVED_MODE=observe", "ADAPTIVED_MIN_QPS=77", "ADAPTIVED_MAX_QPS=",
		"ADAPTIVED_WATCH_PROCESS=other", "ADAPTIVED_SERVICE_PORT=7070",
	}, "--alpha=0.5", "--watch-pid", pid, "--cpu-allowance=0.75")
	got := d.status()
	if got.Alpha != 0.5 || got.Beta != 3 || got.Mode != adaptive.Observe || got.Threshold != 77 ||
		!strings.Contains(got.Watching, pid) || !strings.Contains(got.Watching, "0.75") {
		t.Errorf("the status is %+v", got)
	}
	if log := d.stop(syscall.SIGTERM); !strings.Contains(log, `"names":"ADAPTIVED_SERVICE_PORT"`) {
		t.Errorf("no warning of the unknown variable in %s", log)
	}
}

func TestEveryFlagIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/daemon.md")
	if err != nil {
		t.Fatal(err)
	}
	newSettings().flags.VisitAll(func(f *pflag.Flag) {
		if !strings.Contains(string(page), "`--"+f.Name+"`") {
			t.Errorf("docs/daemon.md lacks --%s", f.Name)
		}
	})
}
