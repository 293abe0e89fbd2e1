package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
)

const (
	maxKeys      = 2000
	leaseTimeout = 2 * time.Second
)

// testbed is the daemon, its Redis and the service behind its proxy, all on loopback.
type testbed struct {
	folder   string
	upstream *httptest.Server
	daemon   *exec.Cmd

	redis     *procgroup.Group
	redisPort string

	decisions, admin, proxy, envoy string
}

func (bed *testbed) file(name string) string { return filepath.Join(bed.folder, name) }

func (bed *testbed) start(ctx context.Context, program string) (err error) {
	if bed.folder, err = os.MkdirTemp("", "soak"); err != nil {
		return err
	}
	if program == "" {
		program = bed.file("adaptived")
		if err := harness.BuildDaemon(ctx, program, "-race"); err != nil {
			return err
		}
	}
	free, err := procgroup.FreeAddresses()
	if err != nil {
		return err
	}
	_, bed.redisPort, _ = net.SplitHostPort(free[0]) // a listener gave it
	bed.upstream = httptest.NewServer(http.HandlerFunc(serveUpstream))
	if err := errors.Join(bed.startRedis(), bed.writePolicy(goodPolicy(0))); err != nil {
		return err
	}
	return bed.startDaemon(ctx, program)
}

func serveUpstream(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // the proxy reports a body that broke off
	time.Sleep(5 * time.Millisecond)
	if r.URL.Path == "/broken" {
		w.WriteHeader(http.StatusInternalServerError)
	}
	_, _ = io.WriteString(w, "answered")
}

func (bed *testbed) startRedis() error {
	bed.redis = procgroup.New(context.Background())
	_, err := bed.redis.Start(0, io.Discard, io.Discard,
		"redis-server", "--bind", "127.0.0.1", "--port", bed.redisPort, "--save", "", "--dir", bed.folder)
	return err
}

func (bed *testbed) writePolicy(text string) error {
	if err := os.WriteFile(bed.file("next.yaml"), []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(bed.file("next.yaml"), bed.file("policy.yaml"))
}

func (bed *testbed) startDaemon(ctx context.Context, program string) error {
	log, err := os.Create(bed.file("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	const anyPort = "127.0.0.1:0"
	daemon := exec.Command(program,
		"--listen", anyPort, "--admin-listen", anyPort, "--grpc-listen", anyPort, "--proxy-listen", anyPort,
		"--upstream", bed.upstream.URL, "--redis", "redis://127.0.0.1:"+bed.redisPort, "--policy", bed.file("policy.yaml"),
		"--max-keys", strconv.Itoa(maxKeys), "--lease-timeout", leaseTimeout.String(),
		"--watch-pid", strconv.Itoa(os.Getpid()), "--shutdown-delay", "0s")
	daemon.Stderr = log
	if err := daemon.Start(); err != nil {
		return err
	}
	bed.daemon = daemon
	serving := regexp.MustCompile(`listen=(\S+) admin_listen=(\S+) proxy_listen=(\S+) .*grpc_listen=(\S+) `)
	return harness.Await(ctx, func() error {
		found := serving.FindStringSubmatch(bed.log())
		if found == nil {
			return errors.New("the daemon did not start")
		}
		bed.decisions, bed.admin, bed.proxy, bed.envoy = found[1], found[2], found[3], found[4]
		return nil
	})
}

func (bed *testbed) log() string {
	text, _ := os.ReadFile(bed.file("log")) // with no log, the daemon is not seen to start
	return string(text)
}

// stopDaemon fails unless the daemon exits 0 by itself, with no race in its log.
func (bed *testbed) stopDaemon() error {
	if bed.daemon == nil {
		return nil
	}
	_ = bed.daemon.Process.Signal(syscall.SIGTERM) // if it has gone, Wait says how
	defer time.AfterFunc(harness.Patience, func() { _ = bed.daemon.Process.Kill() }).Stop()
	return judgeExit(bed.daemon.Wait(), bed.log())
}

func judgeExit(exit error, log string) error {
	const shown = 8 << 10
	if at := strings.Index(log, "WARNING: DATA RACE"); at >= 0 {
		return fmt.Errorf("the daemon has a data race:\n%.*s", shown, log[at:])
	}
	if exit != nil {
		return fmt.Errorf("the daemon ended badly: %w\n%s", exit, log[max(0, len(log)-shown):])
	}
	return nil
}

func (bed *testbed) close() {
	if bed.redis != nil {
		bed.redis.Stop()
	}
	if bed.upstream != nil {
		bed.upstream.Close()
	}
	os.RemoveAll(bed.folder)
}
