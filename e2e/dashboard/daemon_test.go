package dashboard_test

import (
	"bufio"
	"encoding/json"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

// daemon is the addresses that a running adaptived has logged.
type daemon struct {
	Message string `json:"msg"`
	Admin   string `json:"admin_listen"`
	Proxy   string `json:"proxy_listen"`
}

func buildDaemon(t *testing.T) (path string) {
	path = filepath.Join(t.TempDir(), "adaptived")
	run(t, "go", "-C", "../..", "build", "-o", path, "./cmd/adaptived")
	return path
}

func run(t *testing.T, command ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command, err, out)
	}
	return string(out)
}

// startDaemon runs a command that starts adaptived, until the test ends.
func startDaemon(t *testing.T, command ...string) (d daemon) {
	cmd := exec.CommandContext(t.Context(), command[0], slices.Concat(command[1:], []string{"--listen=127.0.0.1:0", "--log-format=json"})...)
	cmd.Env = []string{"ADAPTIVED_ADMIN_TOKEN=" + token}
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var reading sync.WaitGroup
	t.Cleanup(func() {
		reading.Wait()
		_ = cmd.Wait() // it is killed
	})
	said := ""
	for lines := bufio.NewScanner(log); d.Message != "serving"; {
		if !lines.Scan() {
			t.Fatalf("the daemon ended after:\n%s", said)
		}
		said += lines.Text() + "\n"
		_ = json.Unmarshal(lines.Bytes(), &d) // an error at the start is plain text
	}
	reading.Go(func() { _, _ = io.Copy(io.Discard, log) })
	return d
}
