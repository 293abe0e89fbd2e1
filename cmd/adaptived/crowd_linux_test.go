package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
)

const fewFiles = 256

// limitOpenFiles applies to the daemons that the test then starts.
func limitOpenFiles(t *testing.T) {
	program, err := exec.LookPath("adaptived")
	folder := t.TempDir()
	if err == nil {
		script := fmt.Sprintf("#!/bin/sh\nulimit -n %d\nexec '%s' \"$@\"\n", fewFiles, program)
		err = os.WriteFile(filepath.Join(folder, "adaptived"), []byte(script), 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder)
}

// crowd opens more connections than the daemon has descriptors, and leaves each stalled.
func (d *daemon) crowd(address string, openings ...string) {
	d.t.Helper()
	for i := range fewFiles + 50 {
		conn, err := net.DialTimeout("tcp", address, patience)
		if err != nil {
			d.t.Fatal(err)
		}
		d.t.Cleanup(func() { conn.Close() })
		_, _ = io.WriteString(conn, openings[i%len(openings)]) // it may have been closed to make room
	}
}

// wantServed uses a new connection. A 503 is right while the crowd's own calls are being answered.
func (d *daemon) wantServed(url string) {
	d.t.Helper()
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		response, err := client.Get("http://" + url)
		if err == nil {
			if response.Body.Close(); response.StatusCode == http.StatusOK {
				return
			}
		}
		if time.Now().After(deadline) {
			d.t.Fatalf("%s got %v, %v", url, response, err)
		}
	}
}

func (d *daemon) checkGRPC(headers ...string) error {
	conn, err := grpc.NewClient(d.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(d.t.Context(), headers...), patience)
	defer cancel()
	_, err = healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{}, grpc.WaitForReady(true))
	return err
}

func (d *daemon) wantAllServed() {
	d.t.Helper()
	for _, url := range []string{d.Listen + "/healthz", d.Listen + "/allow", d.Admin + "/healthz", d.Admin + "/metrics", d.Proxy + "/page"} {
		d.wantServed(url)
	}
	if err := d.checkGRPC(); err != nil {
		d.t.Fatal(err)
	}
}

const (
	halfAHead    = "GET /healthz HTTP/1.1\r\nHo"
	halfABody    = "POST /allow HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20\r\n\r\nkey="
	http2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
)

func TestIdleAndSlowClientsLockNoOneOut(t *testing.T) {
	limitOpenFiles(t)
	d, arrived, finish := startProxy(t, "--grpc-listen=127.0.0.1:0", "--shutdown-delay=0", "--shutdown-timeout=200ms")
	atWork := make(chan int)
	go func() { atWork <- statusOf(d.Proxy + "/slow") }()
	<-arrived
	for address, idle := range map[string]string{d.Listen: wholeRequest, d.Admin: wholeRequest, d.Proxy: wholeRequest, d.GRPC: http2Preface} {
		d.crowd(address, "", wholeRequest, halfAHead, halfABody, http2Preface)
		d.wantAllServed()
		// No timeout would free these while the test waits.
		d.crowd(address, idle)
		d.wantAllServed()
	}
	close(finish)
	if got := <-atWork; got != http.StatusOK {
		t.Errorf("the call that was at the upstream got %d", got)
	}
	if log := d.stop(syscall.SIGTERM); strings.Contains(log, "too many open files") || !strings.Contains(log, "too many connections") {
		t.Errorf("the log is %s", log)
	}
}

func TestOneClientsStreamsLockNoOneOut(t *testing.T) {
	limitOpenFiles(t)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			w.Header().Set("Content-Type", "text/event-stream")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}))
	t.Cleanup(service.Close)
	d := startDaemon(t, nil, "--upstream", service.URL, "--proxy-listen=127.0.0.1:0", "--grpc-listen=127.0.0.1:0", "--mode=observe")
	h2c := &http.Transport{Protocols: new(http.Protocols)}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	defer h2c.CloseIdleConnections()
	client := http.Client{Transport: h2c}
	var streams int
	for range fewFiles + 50 {
		response, err := client.Get("http://" + d.Proxy + "/events")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusOK {
			streams++
		} else if response.StatusCode != http.StatusServiceUnavailable || response.Header.Get("Retry-After") != "1" {
			t.Fatalf("after %d streams, one got %s with %v", streams, response.Status, response.Header)
		}
	}
	d.wantAllServed()
	if calls := d.status().Calls; streams < fewFiles/4 || calls.Failed != 0 {
		t.Errorf("%d streams were served, and the calls are %+v", streams, calls)
	}
}

func TestDescriptorsThatRunOutAreTakenFromIdleClients(t *testing.T) {
	d, _, _ := startProxy(t, "--grpc-listen=127.0.0.1:0")
	if err := unix.Prlimit(d.cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: fewFiles, Max: fewFiles}, nil); err != nil {
		t.Fatal(err)
	}
	d.crowd(d.Listen, wholeRequest)
	d.wantAllServed()
	d.awaitLog("too many open files")
}

func TestACallThatWaitsKeepsItsConnection(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(path, []byte("rules: [{name: one, algorithm: concurrency, limit: 1, on_limit: wait, max_wait: 1h}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	limitOpenFiles(t)
	d := startDaemon(t, nil, "--policy", path)
	lease := call[struct{ Lease string }](d, http.MethodGet, d.Listen+"/allow?lease=true", http.StatusOK).Lease
	http.DefaultClient.CloseIdleConnections()
	waited := make(chan int, 1)
	go func() { waited <- statusOf(d.Listen + "/allow") }()
	for d.status().Waiting == 0 {
		time.Sleep(time.Millisecond)
	}
	d.crowd(d.Listen, wholeRequest)
	d.wantServed(d.Listen + "/healthz")
	call[struct{}](d, http.MethodPost, d.Listen+"/done?outcome=success&lease="+lease, http.StatusNoContent)
	if got := <-waited; got != http.StatusOK || d.status().Calls.Admitted != 2 {
		t.Errorf("the call that waited got %d", got)
	}
}

func TestAnOversizedHeadIsRefusedOnEveryListener(t *testing.T) {
	d, _, _ := startProxy(t, "--grpc-listen=127.0.0.1:0")
	filler := strings.Repeat("x", 200<<10)
	const tooLarge = http.StatusRequestHeaderFieldsTooLarge
	for address, want := range map[string]int{d.Listen: http.StatusBadRequest, d.Admin: tooLarge, d.Proxy: tooLarge} {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		go fmt.Fprintf(conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\nFiller: %s\r\n\r\n", filler)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%s answered %d, want %d", address, response.StatusCode, want)
		}
	}
	if err := d.checkGRPC("filler", filler); err == nil {
		t.Error("the gRPC listener took the head")
	}
	d.wantAllServed()
}
