package main

import (
	"fmt"
	"slices"
	"strings"
)

// gauge is a metric of the daemon that must stop growing.
type gauge struct {
	name, metric string
	unit         float64
	// slack is the rise that is taken for noise, in units, on top of a tenth.
	slack float64
}

func allGauges() []gauge {
	return []gauge{
		{"heap, MB", "go_memstats_heap_alloc_bytes", 1e6, 0.5},
		{"resident memory, MB", "process_resident_memory_bytes", 1e6, 10},
		{"goroutines", "go_goroutines", 1, 8},
		{"descriptors", "process_open_fds", 1, 4},
	}
}

// readings has a value for each of allGauges.
type readings []float64

func (s scrape) gauges() (now readings) {
	for _, g := range allGauges() {
		now = append(now, s.sum(g.metric)/g.unit)
	}
	return now
}

func describe(now readings) string {
	var parts []string
	for i, g := range allGauges() {
		parts = append(parts, fmt.Sprintf("%s %.1f", g.name, now[i]))
	}
	return strings.Join(parts, "; ")
}

// floors gives the 10th percentile of a gauge in each quarter
// of the history. A leak raises it, and garbage or a burst of calls does not.
func floors(history []readings, gauge int) (quarters [4]float64) {
	for q := range quarters {
		var values []float64
		for _, now := range history[q*len(history)/4 : (q+1)*len(history)/4] {
			values = append(values, now[gauge])
		}
		slices.Sort(values)
		quarters[q] = values[len(values)/10]
	}
	return quarters
}

// check fails if the gauge rose from the second quarter to the last. In the first,
// tables and connection pools are still filling.
func (g gauge) check(quarters [4]float64) error {
	switch settled, last := quarters[1], quarters[3]; {
	case settled == 0:
		return fmt.Errorf("%s: /metrics has no %s", g.name, g.metric)
	case last > 1.1*settled+g.slack:
		return fmt.Errorf("%s: rose from %.1f in the second quarter to %.1f in the last", g.name, settled, last)
	}
	return nil
}
