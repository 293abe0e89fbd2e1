package main

import (
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func TestOnlyTheSurgesOnTimeTokensCountAgainstTheRules(t *testing.T) {
	p := pace(10 * time.Millisecond)
	played := func(l contender.Limiter, tokens time.Duration) result {
		inSurge := scenario.Call{At: 20 * time.Second, Phase: 1, Work: tokens * time.Duration(p)}
		return result{trial: trial{p.server(), l}, run: loadgen.Run{
			{Call: scenario.Call{Work: time.Second}, Outcome: loadgen.Good},
			{Call: inSurge, Outcome: loadgen.Good},
			{Call: inSurge, Outcome: loadgen.Late},
			{Call: inSurge, Outcome: loadgen.Broken},
		}}
	}
	met := p.findings([]result{played(contender.None, 1), played(contender.Ours, 90), played(handSet, 100)})
	if want := "| adaptived | 90 | 90.0% | 1 | 1 | 0 | 0 | 1 |"; met.misses != nil || !strings.Contains(met.table, want) {
		t.Errorf("got misses %v, and want %s in:\n%s", met.misses, want, met.table)
	}
	if p.findings([]result{played(contender.Ours, 89), played(handSet, 100)}).misses == nil {
		t.Error("89% of the rule's tokens met the target")
	}
	if p.findings([]result{played(contender.Ours, 90)}).misses == nil {
		t.Error("the target was met with no rule to compare with")
	}
}
