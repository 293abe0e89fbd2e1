package prometheus_test

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/adaptived/adaptived/internal/testkit/testprogram"
)

const folder = "../../deploy/prometheus/"

func TestPromtoolAcceptsTheFiles(t *testing.T) {
	promtool := testprogram.Find(t, "promtool")
	for _, arguments := range [][]string{{"check", "config", folder + "prometheus.yml"}, {"test", "rules", folder + "alerts_test.yml"}} {
		read(t, arguments[2]) // so that go test does not cache the result across a change
		if out, err := exec.CommandContext(t.Context(), promtool, arguments...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", arguments, err, out)
		}
	}
}

func TestEveryAlertIsSeenToFireAndIsDocumented(t *testing.T) {
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllSubmatch(read(t, folder+"alerts.yml"), -1)
	if len(alerts) == 0 {
		t.Fatal("found no alerts")
	}
	tests, manual := read(t, folder+"alerts_test.yml"), read(t, "../../docs/metrics.md")
	for _, alert := range alerts {
		name := string(alert[1])
		if !regexp.MustCompile(`alertname: ` + name + `\s+eval_time: \w+\s+exp_alerts:\s+- `).Match(tests) {
			t.Errorf("no test expects %s to fire", name)
		}
		if !regexp.MustCompile("`" + name + "`").Match(manual) {
			t.Errorf("the manual does not list %s", name)
		}
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}
