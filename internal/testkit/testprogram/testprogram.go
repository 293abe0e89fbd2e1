// Package testprogram finds the outside programs that tests run.
package testprogram

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const requireVariable = "ADAPTIVED_TEST_REQUIRE_PROGRAMS"

// Find returns the path of a program, looking in PATH and then in /usr/sbin. If
// there is none it skips the test, or fails it if ADAPTIVED_TEST_REQUIRE_PROGRAMS is 1.
func Find(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, filepath.Join("/usr/sbin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv(requireVariable) == "1" {
		t.Fatalf("%s is not installed, and %s=1 forbids a skip", name, requireVariable)
	}
	t.Skipf("%s is not installed", name)
	return ""
}
