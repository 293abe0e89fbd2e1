package main

import (
	"crypto/rand"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestSystemdHearsOfTheStartAndTheStop(t *testing.T) {
	for _, name := range []string{filepath.Join(t.TempDir(), "notify"), "@" + rand.Text()} {
		systemd, err := net.ListenPacket("unixgram", name)
		if err != nil {
			t.Fatal(err)
		}
		defer systemd.Close()
		hears := func(want string) {
			t.Helper()
			state := make([]byte, 100)
			_ = systemd.SetReadDeadline(time.Now().Add(patience))
			if n, _, err := systemd.ReadFrom(state); err != nil || string(state[:n]) != want {
				t.Fatalf("got %q and error %v, want %s", state, err, want)
			}
		}
		d := startDaemon(t, []string{"NOTIFY_SOCKET=" + name}, "--shutdown-delay=1h")
		hears("READY=1")
		call[struct{}](d, http.MethodGet, d.Listen+"/allow", http.StatusOK)
		d.signal(syscall.SIGTERM)
		hears("STOPPING=1")
		d.signal(syscall.SIGKILL)
	}
}

func TestALostSystemdIsLoggedAndStopsNothing(t *testing.T) {
	d := startDaemon(t, []string{"NOTIFY_SOCKET=" + filepath.Join(t.TempDir(), "none")})
	call[struct{}](d, http.MethodGet, d.Listen+"/allow", http.StatusOK)
	if log := d.stop(syscall.SIGTERM); !strings.Contains(log, "cannot notify systemd") {
		t.Errorf("the log is %s", log)
	}
}
