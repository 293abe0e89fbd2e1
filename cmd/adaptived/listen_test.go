//go:build unix

package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

func mustListen(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := listen("listen", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func leaveStaleSocket(t *testing.T, path string) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	listener.SetUnlinkOnClose(false)
	listener.Close()
}

// getThrough waits for the socket to answer.
func getThrough(t *testing.T, socket, path string) int {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}}
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if response, err := client.Get("http://localhost" + path); err == nil {
			response.Body.Close()
			return response.StatusCode
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestServesOnSocketsAndRemovesThem(t *testing.T) {
	t.Chdir(t.TempDir())
	leaveStaleSocket(t, "decisions")
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() {
		stopped <- run(ctx, []string{"--listen=unix:decisions", "--admin-listen=unix:admin"}, nil, io.Discard, io.Discard)
	}()
	for socket, path := range map[string]string{"decisions": "/auth/a", "admin": "/status"} {
		if status := getThrough(t, socket, path); status != http.StatusOK {
			t.Errorf("%s gave %d", path, status)
		}
		if file, err := os.Lstat(socket); err != nil || file.Mode() != fs.ModeSocket|socketMode {
			t.Errorf("%s is %v, %v", socket, file, err)
		}
	}
	stop()
	err := <-stopped
	if left, _ := os.ReadDir("."); err != nil || len(left) > 0 {
		t.Errorf("the daemon ended with %v and left %v", err, left)
	}
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	mustListen(t, "unix:live")
	mustListen(t, "unix:"+strings.Repeat("s", maxSocketPath))
	leaveStaleSocket(t, "stale")
	if err := errors.Join(os.WriteFile("file", nil, 0o600), os.Mkdir("folder", 0o700), os.Symlink("stale", "link")); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"live": "another process is listening on live", "file": "not a socket", "folder": "not a socket", "link": "not a socket",
		"": "unix:PATH", "@name": "abstract", "no/folder": "no such file", strings.Repeat("s", maxSocketPath+1): "may be at most",
	} {
		if _, err := listen("listen", "unix:"+path); err == nil || !strings.HasPrefix(err.Error(), "--listen") || !strings.Contains(err.Error(), want) {
			t.Errorf("unix:%s gave %v, want %q", path, err, want)
		}
	}
	if left, _ := os.ReadDir("."); len(left) != 6 {
		t.Errorf("only %v are left", left)
	}
}

func TestAFileThatTookTheSocketsPlaceIsKept(t *testing.T) {
	t.Chdir(t.TempDir())
	listener := mustListen(t, "unix:path")
	if err := errors.Join(os.Remove("path"), os.WriteFile("path", nil, 0o600), listener.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Lstat("path"); err != nil {
		t.Error(err)
	}
}
