// Package timeline shows a run step by step, beside the limiter's status.
package timeline

import (
	"fmt"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// Text has a line for each step: what became of the calls that were due in
// it, and the status nearest to its end.
func Text(title string, s scenario.Scenario, run loadgen.Run, step time.Duration, statuses *Log) string {
	statusAt := statuses.BySteps(step)
	var out strings.Builder
	fmt.Fprintf(&out, "\n%s\n   until   sent   good   late refused hung-up failed  p99 added\n", title)
	for from := time.Duration(0); from < s.Duration(); from += step {
		part := run.Between(from, from+step)
		fmt.Fprintf(&out, "%7.2fs %6d %6d %6d %7d %7d %6d %7d ms  %s\n", (from + step).Seconds(), len(part),
			part.Count(loadgen.Good), part.Count(loadgen.Late), part.Count(loadgen.Refused), part.Count(loadgen.HungUp),
			part.Count(loadgen.Failed)+part.Count(loadgen.Broken), p99AddedDelay(s, part).Milliseconds(), statusAt[from+step])
	}
	return out.String()
}

// p99AddedDelay covers warm-up calls too, which a score leaves out.
func p99AddedDelay(s scenario.Scenario, part loadgen.Run) time.Duration {
	s.Phases = make([]scenario.Phase, len(s.Phases))
	return part.Score(s).AddedDelay(0.99)
}
