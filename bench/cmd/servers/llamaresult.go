package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/table"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

// llamaTarget is the share of the hand-set rule's on-time tokens that adaptived must deliver.
const llamaTarget = 0.9

// surge returns the results that are scored.
func (r result) surge() loadgen.Run { return r.run.Between(r.Phases[0].Duration, r.Duration()) }

func (p pace) tokensOnTime(run loadgen.Run) (tokens int) {
	for _, answer := range run {
		if answer.Outcome == loadgen.Good {
			tokens += p.tokens(answer.Work)
		}
	}
	return tokens
}

func (p pace) findings(results []result) (f findings) {
	byRule := 0
	for _, r := range results {
		if r.limiter == handSet {
			byRule = p.tokensOnTime(r.surge())
		}
	}
	var rows [][]string
	for _, r := range results {
		surge := r.surge()
		tokens, shareCell := p.tokensOnTime(surge), table.Missing
		if byRule > 0 {
			shareCell = percent(float64(tokens) / float64(byRule))
		}
		if r.limiter == contender.Ours && (byRule == 0 || float64(tokens) < llamaTarget*float64(byRule)) {
			f.misses = fmt.Errorf("%v: %d tokens were on time, and the target is %s of the rule's %d", r.trial, tokens, percent(llamaTarget), byRule)
		}
		row := []string{r.Name, r.limiter.Title(), strconv.Itoa(tokens), shareCell}
		for _, outcome := range []loadgen.Outcome{loadgen.Good, loadgen.Late, loadgen.Refused, loadgen.HungUp} {
			row = append(row, strconv.Itoa(surge.Count(outcome)))
		}
		rows = append(rows, append(row, strconv.Itoa(failures(surge)), millis(r.run.Score(r.Scenario).AddedDelay(0.99)+time.Duration(p))))
	}
	f.table = fmt.Sprintf("A full batch makes %d tokens a second, and the mean answer has %d. The target is %s of the rule's tokens.\n\n",
		llamaSlots*time.Second/time.Duration(p), p.tokens(answerTime), percent(llamaTarget)) +
		table.Markdown(2, []string{"server", "limiter", "tokens on time", "of the rule's", "answers on time", "late", "refused", "hung up", "failed", "p99 first token"}, rows)
	return f
}
