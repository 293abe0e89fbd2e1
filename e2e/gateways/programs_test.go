//go:build linux

package gateways_test

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/testkit/testport"
	"github.com/adaptived/adaptived/internal/testkit/testprogram"
)

// clientAddress is not the gateway's, so a key shows whose address was read.
const clientAddress = "127.0.0.2"

// program is a gateway for which a folder in deploy/ holds a configuration.
type program struct {
	name string
	// command writes whatever else the program needs beside the configuration in dir.
	command func(t *testing.T, dir string) *exec.Cmd
	// failClosed is the change that the configuration's comment describes: old text, then new.
	failClosed []string
	// whenDown is the client's status when the daemon is down, as shipped.
	whenDown int
	// fallback is the status and the body that the client gets for a fallback of 200 [].
	fallback     string
	quotaOnAllow bool
	// webSocket is the Upgrade header that the service sees when a client asks for one.
	webSocket string
}

func programs() []program {
	return []program{
		{"nginx", nginx, []string{"return 204;", "return 403;"}, http.StatusOK, "429 too many requests\n", true, ""},
		{"caddy", caddy, []string{"line.\n\t\t\timport service", "line.\nrespond 503"}, http.StatusOK, "200 []", true, "websocket"},
		{"traefik", traefik, nil, http.StatusInternalServerError, "429 []", false, "websocket"},
	}
}

func nginx(t *testing.T, dir string) *exec.Cmd {
	main := "daemon off; master_process off; pid pid; error_log stderr; events {} http { access_log off; include adaptived.conf;"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		main += kind + "_temp_path " + kind + ";"
	}
	write(t, filepath.Join(dir, "nginx.conf"), main+"}")
	return exec.CommandContext(t.Context(), testprogram.Find(t, "nginx"), "-p", dir, "-c", "nginx.conf")
}

func caddy(t *testing.T, dir string) *exec.Cmd {
	write(t, filepath.Join(dir, "main"), "{\n\tadmin off\n\tdefault_bind 127.0.0.1\n}\nimport Caddyfile\n")
	return exec.CommandContext(t.Context(), testprogram.Find(t, "caddy"), "run", "--adapter=caddyfile", "--config=main")
}

func traefik(t *testing.T, _ string) *exec.Cmd {
	path, err := exec.LookPath(cmp.Or(os.Getenv("TEST_TRAEFIK"), "traefik"))
	if err != nil && os.Getenv("TEST_TRAEFIK") == "" {
		t.Skip("put traefik on PATH, or name it in TEST_TRAEFIK")
	} else if err != nil {
		t.Fatal(err)
	}
	return exec.CommandContext(t.Context(), path, "--configFile=traefik.yml")
}

func write(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// gateway is a running program, and the service behind it.
type gateway struct {
	t       *testing.T
	address string
	served  *atomic.Int64
}

// start runs the shipped files with any changes, and otherwise only their ports and
// paths replaced, and their time limits raised so that a busy machine is no outage.
func (p program) start(t *testing.T, daemon string, changes ...string) gateway {
	dir := t.TempDir()
	g, cmd := gateway{t, testport.Reserve(t), new(atomic.Int64)}, p.command(t, dir)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.served.Add(1)
		size, _ := io.Copy(io.Discard, r.Body)
		switch r.URL.Path {
		case "/crash":
			panic(http.ErrAbortHandler)
		case "/forbidden":
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", size, r.Header.Get("X-Priority"), r.Header.Get("Upgrade"))
	}))
	t.Cleanup(service.Close)

	_, number, _ := net.SplitHostPort(g.address)
	local := strings.NewReplacer(append(changes, "timeout 1s", "timeout 20s", "timeout 3s", "timeout 20s",
		"127.0.0.1:7070", daemon, "127.0.0.1:3000", service.Listener.Addr().String(), "/etc/traefik", dir,
		"listen 8080", "listen "+g.address, `":8080"`, g.address, ":8080 {", ":"+number+" {")...)
	files, _ := filepath.Glob(filepath.Join("../../deploy", p.name, "*"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		write(t, filepath.Join(dir, filepath.Base(file)), local.Replace(string(text)))
	}

	var log strings.Builder
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"HOME=" + dir}, &log, &log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s said:\n%.4000s", p.name, &log)
		}
	})
	// Traefik answers 404 until it has read its routes.
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if r, err := g.try("GET /healthz", ""); err == nil && r.status != http.StatusNotFound {
			return g
		} else if time.Now().After(deadline) {
			t.Fatalf("%s did not start: %d, %v", p.name, r.status, err)
		}
	}
}

type reply struct {
	status int
	header http.Header
	body   string
	// served counts the times that the request reached the service.
	served int64
}

// try sends a request byte for byte, as an HTTP client would not.
func (g gateway) try(methodAndTarget, body string, headers ...string) (reply, error) {
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(clientAddress)}}).Dial("tcp", g.address)
	if err != nil {
		return reply{}, err
	}
	defer conn.Close()
	before := g.served.Load()
	if body != "" {
		headers = append(headers, fmt.Sprint("Content-Length: ", len(body)))
	}
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	// The gateway may answer and close before it has read everything.
	_, _ = io.WriteString(conn, methodAndTarget+" HTTP/1.1\r\nHost: shop.example\r\n"+strings.Join(append(headers, "\r\n"), "\r\n")+body)
	for answers := bufio.NewReader(conn); ; {
		response, err := http.ReadResponse(answers, nil)
		if err != nil {
			return reply{}, err
		}
		text, err := io.ReadAll(response.Body)
		if response.Body.Close(); response.StatusCode != http.StatusContinue {
			return reply{response.StatusCode, response.Header, string(text), g.served.Load() - before}, err
		}
	}
}

func (g gateway) send(methodAndTarget, body string, headers ...string) reply {
	g.t.Helper()
	r, err := g.try(methodAndTarget, body, headers...)
	if err != nil {
		g.t.Fatalf("%.80s: %v", methodAndTarget, err)
	}
	return r
}
