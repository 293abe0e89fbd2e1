package demo

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const (
	// barWidth stands for the surge's rate.
	barWidth    = 30
	lineColumns = "%6v %6v %8v %6v %6v %9v  %s"
)

func (p player) heading(title string) {
	fmt.Fprintf(p.out, "\n%s\n"+lineColumns+"\n", title, "time", "sent", "on time", "late", "shed", "p99", "█ on time  ▒ late  · shed")
}

// late counts the calls that were admitted and not answered on time.
func late(run loadgen.Run) int {
	return len(run) - run.Count(loadgen.Good) - run.Count(loadgen.Refused)
}

func (p player) line(now time.Duration, calls []scenario.Call, ended loadgen.Run) {
	sent := 0
	for _, call := range calls {
		if call.At >= now-p.tick && call.At < now {
			sent++
		}
	}
	bar := func(mark string, count int) string {
		return strings.Repeat(mark, min(barWidth, int(math.Round(barWidth*float64(count)/p.tick.Seconds()/(surgeLoad*capacity)))))
	}
	good, shed := ended.Count(loadgen.Good), ended.Count(loadgen.Refused)
	fmt.Fprintf(p.out, lineColumns+"\n", now, sent, good, late(ended), shed, p99(ended), bar("█", good)+bar("▒", late(ended))+bar("·", shed))
}

// p99 is of the calls that were admitted, up to when their clients gave up.
func p99(run loadgen.Run) string {
	var latencies []time.Duration
	for _, r := range run {
		if r.Outcome != loadgen.Refused {
			latencies = append(latencies, r.Latency)
		}
	}
	if len(latencies) == 0 {
		return "-"
	}
	slices.Sort(latencies)
	return fmt.Sprint(latencies[len(latencies)*99/100].Milliseconds(), " ms")
}

func (p player) compare(without, with loadgen.Run) error {
	from, length := calmTicks*p.tick, surgeTicks*p.tick
	var text strings.Builder
	const columns = "%-28s %10s %10s\n"
	row := func(name string, of func(loadgen.Run) string) {
		fmt.Fprintf(&text, columns, name, of(without.Between(from, from+length)), of(with.Between(from, from+length)))
	}
	perSecond := func(name string, count func(loadgen.Run) int) {
		row(name, func(r loadgen.Run) string { return fmt.Sprintf("%.0f/s", float64(count(r))/length.Seconds()) })
	}
	fmt.Fprintf(&text, "\n"+columns, "During the surge", "without", "with")
	perSecond("  answered on time", func(r loadgen.Run) int { return r.Count(loadgen.Good) })
	perSecond("  late or timed out", late)
	perSecond("  shed with 503", func(r loadgen.Run) int { return r.Count(loadgen.Refused) })
	row("  p99 of those admitted", p99)
	fmt.Fprintf(&text, "On time means under %v of added delay. Clients give up at %v.\n",
		scenario.Allowance, scenario.Patience)
	if lag, behind := slices.Concat(without, with).Lag(); behind {
		fmt.Fprintf(&text, "This machine was busy: some requests went out %v late, which counts against both runs.\n", lag.Round(time.Millisecond))
	}
	_, err := fmt.Fprint(p.out, text.String())
	return err
}
