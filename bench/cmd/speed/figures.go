package main

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/tools/benchmark/parse"

	"github.com/adaptived/adaptived/bench/internal/paired"
	"github.com/adaptived/adaptived/bench/internal/table"
)

// contender holds the rounds of the benchmark named BenchmarkGROUP/NAME.
type contender struct {
	group, name string
	// nanoseconds holds the times on one CPU, and on two.
	nanoseconds [2][]float64
	allocations []float64
}

func (c *contender) isOurs() bool { return strings.HasPrefix(c.name, "adaptived") }

// figures is in the order that the benchmarks ran.
type figures []*contender

// read adds the output of one go test -bench -cpu 1,2.
func (f *figures) read(output string) {
	for line := range strings.Lines(output) {
		b, err := parse.ParseLine(line)
		if err != nil {
			continue
		}
		fullName, onTwo := strings.CutSuffix(strings.TrimPrefix(b.Name, "Benchmark"), "-2")
		c := f.contender(fullName)
		column := 0
		if onTwo {
			column = 1
		}
		c.nanoseconds[column] = append(c.nanoseconds[column], b.NsPerOp)
		c.allocations = append(c.allocations, float64(b.AllocsPerOp))
	}
}

func (f *figures) contender(fullName string) *contender {
	group, name, _ := strings.Cut(strings.ReplaceAll(fullName, "_", " "), "/")
	for _, c := range *f {
		if c.group == group && c.name == name {
			return c
		}
	}
	c := &contender{group: group, name: name}
	*f = append(*f, c)
	return c
}

func (f figures) markdown() string {
	var rows [][]string
	for i, c := range f {
		group := c.group
		if i > 0 && f[i-1].group == group {
			group = ""
		}
		rows = append(rows, []string{
			group, c.name, fmt.Sprintf("%.1f", paired.Median(c.nanoseconds[0])), fmt.Sprintf("%.1f", paired.Median(c.nanoseconds[1])),
			fmt.Sprintf("%.0f", paired.Median(c.allocations)), f.ratio(c, 0), f.ratio(c, 1),
		})
	}
	return table.Markdown(2, []string{"benchmark", "limiter", "ns, 1 CPU", "ns, 2 CPUs", "allocations", "ratio, 1 CPU", "ratio, 2 CPUs"}, rows)
}

// ratio compares one of ours with the fastest peer in its group.
func (f figures) ratio(ours *contender, column int) string {
	if !ours.isOurs() {
		return ""
	}
	var peers []float64
	for _, c := range f {
		if c.group == ours.group && !c.isOurs() {
			peers = append(peers, paired.Median(c.nanoseconds[column]))
		}
	}
	if len(peers) == 0 {
		return table.Missing
	}
	return fmt.Sprintf("**%.2f×**", slices.Min(peers)/paired.Median(ours.nanoseconds[column]))
}
