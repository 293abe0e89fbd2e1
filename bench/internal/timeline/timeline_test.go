package timeline

import (
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func TestPairsCallsWithStatus(t *testing.T) {
	s := scenario.Scenario{Phases: []scenario.Phase{{Duration: 2 * time.Second, Warmup: true}}}
	statuses := &Log{Start: time.Now()}
	statuses.entries = []entry{{statuses.Start.Add(1990 * time.Millisecond), `{"brake":1}`}}
	run := loadgen.Run{
		{Outcome: loadgen.Good, Latency: 7 * time.Millisecond},
		{Call: scenario.Call{At: time.Second}, Outcome: loadgen.Refused},
	}
	got := strings.Join(strings.Fields(Text("title", s, run, time.Second, statuses)), " ")
	if want := `1.00s 1 1 0 0 0 0 7 ms 2.00s 1 0 0 1 0 0 0 ms {"brake":1}`; !strings.HasSuffix(got, want) {
		t.Errorf("got %s, want it to end in %s", got, want)
	}
}
