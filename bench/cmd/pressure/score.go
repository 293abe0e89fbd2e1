package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/adaptived/adaptived/bench/internal/table"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

// The targets.
const (
	// GOMEMLIMIT is soft, and the program's own code lies outside it.
	mostMemory     = 1.5
	mostGoroutines = 1.1 * law.DefaultMaxGoroutines
	// leastRate is a share of the capacity. The limiter sheds at 90% of the memory, so 0.9 is the most to expect.
	leastRate  = 0.5
	mostResume = 2 * time.Second
)

func successes(run loadgen.Run) int { return run.Count(loadgen.Good) + run.Count(loadgen.Late) }

func (t *trial) surgeEnd() time.Duration { return t.traffic().Phases[before].Duration + t.length }

// rate is the successes a second in the latter half of the second phase.
func (t *trial) rate() float64 {
	return float64(successes(t.run.Between(t.surgeEnd()-t.length/2, t.surgeEnd()))) / (t.length / 2).Seconds()
}

// resume is how long after the second phase the last call was sent that did not succeed.
func (t *trial) resume() (last time.Duration) {
	for _, r := range t.run {
		if r.Outcome != loadgen.Good && r.Outcome != loadgen.Late {
			last = max(last, r.At-t.surgeEnd())
		}
	}
	return last
}

// peaks returns the most memory, as a share of the limit, and the most goroutines.
func (t *trial) peaks() (memory float64, goroutines int) {
	for _, r := range t.reports {
		memory, goroutines = max(memory, float64(r.Resident)/float64(max(t.limit, 1))), max(goroutines, r.Goroutines)
	}
	return memory, goroutines
}

// check returns the targets that the limiter missed.
func (t *trial) check() error {
	if t.death != nil {
		return fmt.Errorf("%s: %w", t.name, t.death)
	}
	var missed []error
	want := func(met bool, format string, figure float64) {
		if !met {
			missed = append(missed, fmt.Errorf("%s: "+format, t.name, figure))
		}
	}
	memory, goroutines := t.peaks()
	shed := t.run.Count(loadgen.Refused)
	want(t.limit == 0 || memory <= mostMemory, "memory reached %.2f times the limit", memory)
	want(goroutines <= mostGoroutines, "goroutines reached %.0f", float64(goroutines))
	want(t.resume() <= mostResume, "service resumed after %.1f s", t.resume().Seconds())
	want(!t.healthy || shed == 0, "%.0f calls were shed", float64(shed))
	want(t.healthy || t.perCall == 0 || t.rate() >= leastRate*t.capacity(), "only %.0f calls a second succeeded", t.rate())
	return errors.Join(missed...)
}

func markdown(trials []*trial) string {
	var rows [][]string
	for _, t := range trials {
		rows = append(rows, t.row())
	}
	return table.Markdown(3, []string{"case", "limiter", "survived", "peak", "successes/s", "capacity", "shed", "resumed after"}, rows)
}

func (t *trial) row() []string {
	memory, goroutines := t.peaks()
	limiter, peak, capacity := "none", strconv.Itoa(goroutines)+" goroutines", table.Missing
	if t.limited {
		limiter = "adaptived"
	}
	if t.limit > 0 {
		peak = fmt.Sprintf("%.0f%% of %d MiB", 100*memory, t.limit/mib)
	}
	if t.perCall > 0 {
		capacity = fmt.Sprintf("%.0f", t.capacity())
	}
	if t.death != nil {
		return []string{t.name, limiter, "no", peak, table.Missing, capacity, table.Missing, table.Missing}
	}
	return []string{
		t.name, limiter, "yes", peak, fmt.Sprintf("%.0f", t.rate()), capacity,
		fmt.Sprintf("%.1f%%", 100*float64(t.run.Count(loadgen.Refused))/float64(len(t.run))), fmt.Sprintf("%.1f s", t.resume().Seconds()),
	}
}

// timeline has a line for each step: what became of the calls due in it, and the report that ended it.
func (t *trial) timeline(step time.Duration) string {
	var out strings.Builder
	fmt.Fprintf(&out, "\n%s\n   until   sent     ok   shed    MiB goroutines in-flight  limit   rate cause\n", t.name)
	var from time.Duration
	for _, r := range t.reports {
		if r.at < from+step {
			continue
		}
		part, s := t.run.Between(from, r.at), r.Status
		fmt.Fprintf(&out, "%7.2fs %6d %6d %6d %6d %10d %9d %6d %6.0f %s\n", r.at.Seconds(), len(part), successes(part),
			part.Count(loadgen.Refused), r.Resident/mib, r.Goroutines, s.InFlight, s.ConcurrencyLimit, s.Rate, s.Cause)
		from = r.at
	}
	return out.String()
}
