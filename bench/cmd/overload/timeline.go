package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// statusLog holds the statuses of one trial. One goroutine adds to it, and it
// is read after that has ended.
type statusLog struct {
	start   time.Time
	entries []statusEntry
}

type statusEntry struct {
	at   time.Time
	json string
}

func (s *statusLog) add(status string) {
	var line bytes.Buffer
	if json.Compact(&line, []byte(status)) == nil {
		s.entries = append(s.entries, statusEntry{at: time.Now(), json: line.String()})
	}
}

// timeline has a line for each step: what became of the calls that were due in
// it, and the status nearest to its end.
func timeline(t trial, run loadgen.Run, statuses *statusLog) string {
	step := t.statusEvery
	statusAt := make(map[time.Duration]string)
	for _, e := range statuses.entries {
		statusAt[e.at.Sub(statuses.start).Round(step)] = e.json
	}
	var out strings.Builder
	fmt.Fprintf(&out, "\n%s with %s\n   until   sent   good   late refused hung-up failed  p99 added\n", t.scenario.Name, t.limiter)
	for from := time.Duration(0); from < t.scenario.Duration(); from += step {
		part := run.Between(from, from+step)
		fmt.Fprintf(&out, "%7.2fs %6d %6d %6d %7d %7d %6d %10s  %s\n", (from + step).Seconds(), len(part),
			part.Count(loadgen.Good), part.Count(loadgen.Late), part.Count(loadgen.Refused), part.Count(loadgen.HungUp),
			part.Count(loadgen.Failed)+part.Count(loadgen.Broken), millis(p99AddedDelay(t.scenario, part)), statusAt[from+step])
	}
	return out.String()
}

// p99AddedDelay covers warm-up calls too, which a score leaves out.
func p99AddedDelay(s scenario.Scenario, part loadgen.Run) time.Duration {
	s.Phases = make([]scenario.Phase, len(s.Phases))
	return part.Score(s).AddedDelay(0.99)
}
