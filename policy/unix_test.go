//go:build unix

package policy

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAPipeOrADeviceIsRefusedWithoutWaiting(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	check(t, unix.Mkfifo(pipe, 0o600))
	for _, path := range []string{pipe, "/dev/zero"} {
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "a pipe or a device") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestARealHangupReloads(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.yaml")
	write(t, path, hourly(5))
	l := newLimiter(t)
	w, err := Watch(l, path)
	check(t, err)
	defer w.Close()
	check(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	for deadline := time.Now().Add(time.Minute); l.Status().Policy.Reloads < 2; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the file was not loaded again")
		}
	}
}
