package adaptived_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	_ "github.com/adaptived/adaptived/adaptive"
)

const module = "github.com/adaptived/adaptived/"

// linked returns the packages that importing one of this module's links, other
// than itself, whose paths match pattern.
func linked(t *testing.T, name, pattern string) []string {
	t.Helper()
	var stderr strings.Builder
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", module+name)
	list.Stderr = &stderr
	out, err := list.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", list, err, &stderr)
	}
	wanted := regexp.MustCompile(pattern)
	return slices.DeleteFunc(strings.Fields(string(out)), func(path string) bool {
		return path == module+name || !wanted.MatchString(path)
	})
}

func TestTheLibraryLinksNoHeavyCode(t *testing.T) {
	const heavy = `redis|rueidis|valkey|grpc|protobuf|envoy|prometheus|yaml|fasthttp`
	for _, name := range []string{"adaptive", "adaptive/adaptivehttp"} {
		if found := linked(t, name, heavy); len(found) > 0 {
			t.Errorf("%s links %v", name, found)
		}
	}
	if len(linked(t, "cmd/adaptived", heavy)) == 0 {
		t.Error("the check finds nothing even in the daemon, which serves Prometheus metrics")
	}
}

func TestTheLeavesImportNothingFromTheProject(t *testing.T) {
	ours := "^" + regexp.QuoteMeta(module)
	stack := linked(t, "adaptive", ours)
	for _, leaf := range []string{"signals", "limiters", "breaker", "degrade"} {
		if found := slices.DeleteFunc(linked(t, leaf, ours), regexp.MustCompile(ours+"internal/(ratelimit|support)").MatchString); len(found) > 0 {
			t.Errorf("%s imports %v", leaf, found)
		}
		if !slices.Contains(stack, module+leaf) {
			t.Errorf("the check does not find %s even in adaptive", leaf)
		}
	}
}

func TestImportingStartsNoGoroutine(t *testing.T) { goleak.VerifyNone(t) }
