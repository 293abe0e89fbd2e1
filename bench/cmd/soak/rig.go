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

	"github.com/adaptived/adaptived/bench/internal/compile"
	"github.com/adaptived/adaptived/bench/internal/crew"
)

const (
	maxKeys      = 2000
	leaseTimeout = 2 * time.Second
	// patience is generous, for a loaded machine.
	patience = 30 * time.Second
)

// rig is the daemon, its Redis and the service behind its proxy, all on loopback.
type rig struct {
	folder   string
	upstream *httptest.Server
	daemon   *exec.Cmd

	redis     *crew.Crew
	redisPort int

	decisions, admin, proxy, envoy string
}

func (r *rig) file(name string) string { return filepath.Join(r.folder, name) }

func (r *rig) start(ctx context.Context, program string) (err error) {
	if r.folder, err = os.MkdirTemp("", "soak"); err != nil {
		return err
	}
	if program == "" {
		program = r.file("adaptived")
		if err := compile.Daemon(ctx, program, "-race"); err != nil {
			return err
		}
	}
	if r.redisPort, err = freePort(); err != nil {
		return err
	}
	r.upstream = httptest.NewServer(http.HandlerFunc(serveUpstream))
	if err := errors.Join(r.startRedis(), r.writePolicy(goodPolicy(0))); err != nil {
		return err
	}
	return r.startDaemon(program)
}

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

func serveUpstream(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // the proxy reports a body that broke off
	time.Sleep(5 * time.Millisecond)
	if r.URL.Path == "/broken" {
		w.WriteHeader(http.StatusInternalServerError)
	}
	_, _ = io.WriteString(w, "answered")
}

func (r *rig) startRedis() error {
	r.redis = crew.New(context.Background())
	_, err := r.redis.Start(0, io.Discard, io.Discard,
		"redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(r.redisPort), "--save", "", "--dir", r.folder)
	return err
}

func (r *rig) writePolicy(text string) error {
	if err := os.WriteFile(r.file("next.yaml"), []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(r.file("next.yaml"), r.file("policy.yaml"))
}

func (r *rig) startDaemon(program string) error {
	log, err := os.Create(r.file("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	const anyPort = "127.0.0.1:0"
	daemon := exec.Command(program,
		"--listen", anyPort, "--admin-listen", anyPort, "--grpc-listen", anyPort, "--proxy-listen", anyPort,
		"--upstream", r.upstream.URL, "--redis", fmt.Sprint("redis://127.0.0.1:", r.redisPort), "--policy", r.file("policy.yaml"),
		"--max-keys", strconv.Itoa(maxKeys), "--lease-timeout", leaseTimeout.String(),
		"--watch-pid", strconv.Itoa(os.Getpid()), "--shutdown-delay", "0s")
	daemon.Stderr = log
	if err := daemon.Start(); err != nil {
		return err
	}
	r.daemon = daemon
	serving := regexp.MustCompile(`listen=(\S+) admin_listen=(\S+) proxy_listen=(\S+) .*grpc_listen=(\S+) `)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if found := serving.FindStringSubmatch(r.log()); found != nil {
			r.decisions, r.admin, r.proxy, r.envoy = found[1], found[2], found[3], found[4]
			return nil
		}
	}
	return fmt.Errorf("the daemon did not start within %v", patience)
}

func (r *rig) log() string {
	text, _ := os.ReadFile(r.file("log")) // with no log, the daemon is not seen to start
	return string(text)
}

// stopDaemon fails unless the daemon exits 0 by itself, with no race in its log.
func (r *rig) stopDaemon() error {
	if r.daemon == nil {
		return nil
	}
	_ = r.daemon.Process.Signal(syscall.SIGTERM) // if it has gone, Wait says how
	defer time.AfterFunc(patience, func() { _ = r.daemon.Process.Kill() }).Stop()
	return judgeExit(r.daemon.Wait(), r.log())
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

func (r *rig) close() {
	if r.redis != nil {
		r.redis.Stop()
	}
	if r.upstream != nil {
		r.upstream.Close()
	}
	os.RemoveAll(r.folder)
}
