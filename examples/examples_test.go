//go:build unix

package examples_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/sidecar/sidecartest"
	"github.com/adaptived/adaptived/internal/testport"
	"github.com/adaptived/adaptived/internal/testprogram"
)

// Each caller takes a key and a word. Its work prints "worked", and then fails if the word is "fail".
// If the word is "nest", it goes on to a call of its own, to /shut.
const (
	shellWork = `echo worked; [ "$0" != nest ] || exec curl/guard.sh /shut "" true; [ "$0" != fail ]`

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

func TestExamples(t *testing.T) {
	for program, arguments := range map[string]func(path, key, word string) []string{
		"curl": func(_, key, word string) []string {
			return []string{"curl/guard.sh", "/search", key, "sh", "-c", shellWork, word}
		},
		"python3": func(path, key, word string) []string { return []string{path, "-Bc", pythonCaller, key, word} },
		"node": func(path, key, word string) []string {
			return []string{path, "--input-type=module", "--eval", nodeCaller, key, word}
		},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			path := testprogram.Find(t, program)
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
				cmd.Env, cmd.Stderr = append(os.Environ(), "LIMITER_URL=http://"+address), &stderr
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

			address = testport.Reserve(t)
			want(key, "succeed", "worked\n", "adaptived is down", true)
			address = sidecartest.Listen(t).Addr().String()
			want(key, "succeed", "worked\n", "adaptived is down", true)
		})
	}
}
