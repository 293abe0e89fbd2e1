package demo

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const ms = time.Millisecond

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// start runs the demo until the test ends, and returns its output up to the first line that holds until.
func start(t *testing.T, c Config, until string) (text string) {
	ctx, interrupt := context.WithCancel(t.Context())
	output, out := io.Pipe()
	go func() { out.CloseWithError(Run(ctx, c, out)) }()
	t.Cleanup(func() {
		interrupt()
		if _, err := io.Copy(io.Discard, output); err != nil {
			t.Error(err)
		}
	})
	for lines := bufio.NewScanner(output); !strings.Contains(text, until); text += lines.Text() + "\n" {
		if !lines.Scan() {
			t.Fatalf("the demo ended with %v after:\n%s", lines.Err(), text)
		}
	}
	return text
}

func TestPlaysBothRunsAndShowsThemOnTheDashboard(t *testing.T) {
	dashboard := listen(t)
	const tick = 50 * ms
	text := start(t, Config{Dashboard: dashboard, Tick: tick, Keep: true}, "until Ctrl-C")
	parts := regexp.MustCompile(`(?s)Dashboard: (http://127\.0\.0\.1:\d+/)\n.*Without protection.*With adaptived.*answered on time +\d+/s +\d+/s`).FindStringSubmatch(text)
	if parts == nil || !strings.Contains(parts[1], dashboard.Addr().String()) {
		t.Fatalf("the demo said:\n%s", text)
	}
	response, err := http.Get(parts[1] + "status")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var status struct {
		Mode   adaptive.Mode
		Calls  adaptive.Calls
		Routes []adaptive.RouteStatus
	}
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil || status.Mode != adaptive.Adaptive || status.Calls.Succeeded == 0 || status.Routes[0].Route != "/work" {
		t.Errorf("got %v and %+v", err, status)
	}
}

func TestInterruptEndsItWithoutError(t *testing.T) {
	if text := start(t, Config{Dashboard: listen(t), Tick: time.Second}, "Without protection"); !strings.Contains(text, "Dashboard: ") {
		t.Errorf("the demo said:\n%s", text)
	}
}

func TestStopWaitsForTheCallsInProgress(t *testing.T) {
	began := make(chan struct{})
	var ended atomic.Bool
	s := serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(began)
		<-r.Context().Done()
		time.Sleep(work)
		ended.Store(true)
	}), listen(t))
	var client sync.WaitGroup
	defer client.Wait()
	client.Go(func() {
		if response, err := http.Get(s.url); err == nil {
			response.Body.Close()
		}
	})
	<-began
	if s.stop(); !ended.Load() {
		t.Error("a call outlived its server")
	}
}

func TestEndsWithinAMinute(t *testing.T) {
	if length := 2 * (surgeScenario(time.Second).Duration() + 2*scenario.Patience); length > 45*time.Second {
		t.Errorf("the demo can take %v", length)
	}
}

func TestComparesTheSurgeAlone(t *testing.T) {
	run := func(outcome loadgen.Outcome, latency time.Duration) loadgen.Run {
		results := loadgen.Run{{Outcome: loadgen.HungUp, Latency: time.Hour}}
		for range 2 * surgeTicks {
			results = append(results, loadgen.Result{Call: scenario.Call{At: calmTicks * time.Second}, Outcome: outcome, Latency: latency})
		}
		return results
	}
	var out strings.Builder
	err := player{tick: time.Second, out: &out}.compare(run(loadgen.Late, 900*ms), run(loadgen.Refused, ms))
	want := "answered on time 0/s 0/s late or timed out 2/s 0/s shed with 503 0/s 2/s p99 of those admitted 900 ms -"
	if got := strings.Join(strings.Fields(out.String()), " "); err != nil || !strings.Contains(got, want) {
		t.Errorf("got %v and %s", err, got)
	}
}
