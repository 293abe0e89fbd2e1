//go:build unix

package examples_test

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/daemon/sidecar/sidecartest"
	"github.com/adaptived/adaptived/internal/testkit/testport"
	"github.com/adaptived/adaptived/internal/testkit/testprogram"
)

const folder = "../../examples"

// Each caller takes a key and a word. Its work prints "worked", and then fails if the word is "fail".
// If the word is "nest", it goes on to a call of its own, to /shut.
const (
	shellWork = `echo worked; [ "$0" != nest ] || exec sh curl/guard.sh /shut "" true; [ "$0" != fail ]`

	pythonCaller = `
import sys
sys.path.insert(0, "python")
from guard import admitted
with admitted("/search", sys.argv[1]):
    print("worked")
    assert sys.argv[2] != "fail"
    if sys.argv[2] == "nest":
        with admitted("/shut", ""):
            pass`

	nodeCaller = `
import { admitted } from "./node/guard.mjs";
await admitted("/search", process.argv[1], async () => {
  process.stdout.write("worked\n");
  if (process.argv[2] === "fail") throw new Error();
  if (process.argv[2] === "nest") await admitted("/shut", "", () => {});
});`
)

// patientCopy returns a folder of the examples with their time limits raised, so that a busy machine is no outage.
func patientCopy(t *testing.T) string {
	dir := t.TempDir()
	for file, limit := range map[string]string{"curl/guard.sh": "--max-time 3", "python/guard.py": "TIMEOUT = 3", "node/guard.mjs": "timeout = 3000"} {
		text, err := os.ReadFile(filepath.Join(folder, file))
		if err != nil || !strings.Contains(string(text), limit) {
			t.Fatalf("found no %q in %s: %v", limit, file, err)
		}
		patient, path := strings.Replace(string(text), limit, limit+"00", 1), filepath.Join(dir, file)
		if err := errors.Join(os.Mkdir(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(patient), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestMain(m *testing.M) {
	// Each example waits out its own timeout, so all can run at once however few the cores.
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

func TestExamples(t *testing.T) {
	for program, arguments := range map[string]func(path, key, word string) []string{
		"curl": func(_, key, word string) []string {
			return []string{"sh", "curl/guard.sh", "/search", key, "sh", "-c", shellWork, word}
		},
		"python3": func(path, key, word string) []string { return []string{path, "-Bc", pythonCaller, key, word} },
		"node": func(path, key, word string) []string {
			return []string{path, "--input-type=module", "--eval", nodeCaller, key, word}
		},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			path, dir := testprogram.Find(t, program), patientCopy(t)
			// It needs escaping, and the rule matches only if it arrives whole.
			const key = "a&b=c d+%é"
			daemon := sidecartest.New(t, adaptive.Policy{Rules: []adaptive.Rule{{
				Name: "user", Match: adaptive.Match{Resource: []string{"/search"}, Key: []string{key}}, Limit: adaptive.Per(2, 24*time.Hour),
			}, {
				Name: "shut", Match: adaptive.Match{Resource: []string{"/shut"}}, Limit: adaptive.Per(0, time.Second),
			}}})
			address, _ := daemon.Start(t)
			want := func(key, word, output, complaint string, succeeds bool) {
				t.Helper()
				line := arguments(path, key, word)
				var stderr strings.Builder
				cmd := exec.CommandContext(t.Context(), line[0], line[1:]...)
				cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "LIMITER_URL=http://"+address), &stderr
				got, err := cmd.Output()
				if string(got) != output || !strings.Contains(stderr.String(), complaint) || (err == nil) != succeeds {
					t.Errorf("got %q, %q and %v, want %q, %q and success %v", got, &stderr, err, output, complaint, succeeds)
				}
			}

			want(key, "succeed", "worked\n", "", true)
			want(key, "fail", "worked\n", "", false)
			want(key, "succeed", "", "rule", false)
			want("other", "nest", "worked\n", "rule", false)
			want(strings.Repeat("k", adaptive.MaxKeyBytes+1), "succeed", "", "bad call: ", false)
			if got := daemon.Limiter.Status(); got.InFlight != 0 || got.Calls != (adaptive.Calls{Admitted: 3, Succeeded: 1, Failed: 1, Ignored: 1, Limited: 2}) {
				t.Errorf("%d calls are in flight, after %+v", got.InFlight, got.Calls)
			}

			// As shipped, they give up on a daemon that is gone or hangs.
			dir, address = folder, testport.Reserve(t)
			want(key, "succeed", "worked\n", "adaptived is down", true)
			address = sidecartest.Listen(t).Addr().String()
			want(key, "succeed", "worked\n", "adaptived is down", true)
		})
	}
}
