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

func goList(t *testing.T, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	list := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	list.Stderr = &stderr
	out, err := list.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", list, err, &stderr)
	}
	return string(out)
}

// linked returns the packages that importing one of this module's links, other
// than itself, whose paths match pattern.
func linked(t *testing.T, name, pattern string) []string {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	return slices.DeleteFunc(strings.Fields(goList(t, "-deps", module+name)), func(path string) bool {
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

// layers lists the module's folders from the top down. A package belongs to the
// longest entry that starts its path, and may import its own entry and lower layers.
var layers = [][]string{
	{"cmd", "internal/dist"},
	{"internal/daemon"},
	{"policy"},
	{"adaptive/adaptivehttp", "adaptive/adaptivegrpc", "adaptive/adaptiveprom", "adaptive/adaptiveadmin"},
	{"internal/adapter"},
	{"adaptive"},
	{"internal/overload", "internal/quota"},
	{"signals", "limiters", "breaker", "degrade"},
	{"internal/circuit", "internal/ratelimit", "internal/workload", "internal/testkit"},
	{"internal/support"},
}

func layerOf(path string) (entry string, depth int) {
	for i, layer := range layers {
		for _, folder := range layer {
			if strings.HasPrefix(path+"/", module+folder+"/") && len(folder) > len(entry) {
				entry, depth = folder, i
			}
		}
	}
	return entry, depth
}

func mayImport(from, to string) bool {
	fromEntry, fromDepth := layerOf(from)
	toEntry, toDepth := layerOf(to)
	return fromEntry != "" && (fromEntry == toEntry || fromDepth < toDepth)
}

func TestImportsPointDown(t *testing.T) {
	checked := 0
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...")) {
		paths := strings.Fields(line)
		if entry, _ := layerOf(paths[0]); entry == "" && len(paths) > 1 {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, imported := range paths[1:] {
			if !strings.HasPrefix(imported, module) {
				continue
			}
			if checked++; !mayImport(paths[0], imported) {
				t.Errorf("%s imports %s, which is not beneath it", paths[0], imported)
			}
		}
	}
	if checked == 0 {
		t.Error("no import was checked")
	}
}

func TestTheLayersForbidImportsUpAndSideways(t *testing.T) {
	for from, to := range map[string]string{
		"internal/quota": "adaptive", "internal/quota/match": "internal/overload/gate", "internal/overload": "internal/quota",
		"limiters": "breaker", "adaptive": "adaptive/adaptivehttp", "adaptive/adaptivegrpc": "adaptive/adaptivehttp",
	} {
		if mayImport(module+from, module+to) {
			t.Errorf("%s may import %s", from, to)
		}
	}
}

func TestImportingStartsNoGoroutine(t *testing.T) { goleak.VerifyNone(t) }
