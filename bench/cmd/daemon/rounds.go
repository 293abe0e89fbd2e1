package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/paired"
	"github.com/adaptived/adaptived/bench/internal/table"
)

// turn is about a second of load. A lease and its /done are one call.
type turn struct {
	calls, rate float64
	// p50 and p99 are in milliseconds, and cpu is the server's microseconds for a call.
	p50, p99, cpu float64
	allocations   float64
}

func rateOf(t turn) float64 { return t.rate }
func cpuOf(t turn) float64  { return t.cpu }

// contender is a server and its load.
type contender struct {
	name         string
	server       server
	warmUp, take func() (turn, error)
	turns        []turn
}

// play gives each contender a turn in each round, forwards and then backwards.
func (bed *testbed) play(contenders ...*contender) error {
	order := slices.Clone(contenders)
	for round := -1; round < bed.rounds; round++ {
		for _, c := range order {
			if !bed.note(bed.processes.Ctx.Err()) {
				return bed.err
			}
			step := c.measure
			if round < 0 {
				step = c.warmUp
			}
			if _, err := step(); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		slices.Reverse(order)
	}
	return nil
}

func (c *contender) measure() (turn, error) {
	first, err1 := c.server.allocations()
	second, err2 := c.server.allocations()
	ranBefore, err3 := cpuTime(c.server.pid)
	t, err := c.take()
	ran, err4 := cpuTime(c.server.pid)
	last, err5 := c.server.allocations()
	byScrape := second - first
	t.cpu, t.allocations = (ran-ranBefore).Seconds()*1e6/t.calls, max(last-second-byScrape, 0)/t.calls
	c.turns = append(c.turns, t)
	return t, cmp.Or(err, err1, err2, err3, err4, err5)
}

// allocations counts all that the daemon has made: in its libraries, its loop and its scrapes too.
func (s server) allocations() (count float64, err error) {
	if s.admin == "" {
		return 0, nil
	}
	text, err := harness.Get(context.Background(), "http://"+s.admin+"/metrics")
	if err != nil {
		return 0, err
	}
	const metric = "adaptived_go_memstats_mallocs_total"
	_, value, _ := strings.Cut(text, "\n"+metric+" ")
	if _, err := fmt.Sscan(value, &count); err != nil {
		return 0, fmt.Errorf("reading %s: %w", metric, err)
	}
	return count, nil
}

func (c *contender) median(figure func(turn) float64) float64 {
	return c.medianBeside(c, func(t, _ turn) float64 { return figure(t) })
}

// medianBeside compares the turns of the same round.
func (c *contender) medianBeside(other *contender, compare func(ours, others turn) float64) float64 {
	var values []float64
	for round, t := range c.turns {
		values = append(values, compare(t, other.turns[round]))
	}
	return paired.Median(values)
}

func (c *contender) ratioTo(other *contender, figure func(turn) float64) string {
	return fmt.Sprintf("%.2f", c.medianBeside(other, func(ours, others turn) float64 { return figure(ours) / figure(others) }))
}

func costHeader(more ...string) []string {
	return append([]string{"", "calls/s", "server's CPU, µs a call", "allocations a call"}, more...)
}

func (c *contender) costRow(more ...string) []string {
	allocations := table.Missing
	if c.server.admin != "" {
		allocations = fmt.Sprintf("%.1f", c.median(func(t turn) float64 { return t.allocations }))
	}
	return append([]string{c.name, fmt.Sprintf("%.0f", c.median(rateOf)), fmt.Sprintf("%.1f", c.median(cpuOf)), allocations}, more...)
}
