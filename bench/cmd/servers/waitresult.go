package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/paired"
	"github.com/adaptived/adaptived/bench/internal/table"
)

// The targets of workers that Wait: a share of the pool's capacity, and a bound on the p99 of the time in the pool.
const (
	waitTarget   = 0.95
	inPoolTarget = 100 * time.Millisecond
)

type writes []write

func (all writes) where(keep func(write) bool) writes {
	return slices.DeleteFunc(slices.Clone(all), func(w write) bool { return !keep(w) })
}

func (all writes) between(from, to time.Duration) writes {
	return all.where(func(w write) bool { return w.ended >= from && w.ended < to })
}

func (all writes) made() writes {
	return all.where(func(w write) bool { return w.err == nil && !w.unsent })
}

func (all writes) failed() writes { return all.where(func(w write) bool { return w.err != nil }) }

func (all writes) firstError() error {
	if failed := all.failed(); len(failed) > 0 {
		return failed[0].err
	}
	return nil
}

// inPool is a quantile of the time that the writes which were made waited for a connection.
func (all writes) inPool(quantile float64) time.Duration {
	var times []time.Duration
	for _, w := range all.made() {
		times = append(times, w.inPool)
	}
	if len(times) == 0 {
		return 0
	}
	return paired.Quantile(times, quantile)
}

func (all writes) longestInWait() (longest time.Duration) {
	for _, w := range all {
		longest = max(longest, w.inWait)
	}
	return longest
}

// rate leaves out the writes that ended after the job's time was up.
func (j *job) rate() float64 {
	return float64(len(j.writes.between(0, j.length).made())) / j.length.Seconds()
}

func (j *job) timeline(step time.Duration) string {
	statusAt := j.statuses.BySteps(step)
	var out strings.Builder
	fmt.Fprintf(&out, "\n%v\n   until writes errors  most in pool\n", j)
	for from := time.Duration(0); from < j.length; from += step {
		part := j.writes.between(from, from+step)
		fmt.Fprintf(&out, "%7.2fs %6d %6d %13s  %s\n", (from + step).Seconds(), len(part.made()), len(part.failed()), millis(part.inPool(1)), statusAt[from+step])
	}
	return out.String()
}

// waitFindings takes the first job's rate for the capacity.
func waitFindings(jobs []*job) (f findings) {
	var rows [][]string
	for _, j := range jobs {
		share, inWait := j.rate()/jobs[0].rate(), table.Missing
		if j.limiter == contender.Ours {
			f.misses, inWait = j.misses(share), millis(j.writes.longestInWait())
		}
		rows = append(rows, []string{
			waitName, j.limiter.Title(), strconv.Itoa(j.workers), strconv.Itoa(len(j.writes.failed())), fmt.Sprintf("%.0f", j.rate()), percent(share),
			millis(j.writes.inPool(0.5)), millis(j.writes.inPool(0.99)), millis(j.writes.inPool(1)), inWait,
		})
	}
	f.table = fmt.Sprintf("The target is no error, %s of the capacity, and under %s in the pool at p99.\n\n", percent(waitTarget), millis(inPoolTarget)) +
		table.Markdown(2, []string{"server", "limiter", "workers", "errors", "writes a second", "of capacity", "p50 in pool", "p99", "max", "max in Wait"}, rows)
	return f
}

func (j *job) misses(share float64) error {
	var misses []error
	if n := len(j.writes.failed()); n > 0 {
		misses = append(misses, fmt.Errorf("%v: %d writes ended in an error", j, n))
	}
	if share < waitTarget || j.rate() == 0 {
		misses = append(misses, fmt.Errorf("%v: throughput is %s of the capacity, and the target %s", j, percent(share), percent(waitTarget)))
	}
	if p99 := j.writes.inPool(0.99); p99 >= inPoolTarget {
		misses = append(misses, fmt.Errorf("%v: the p99 in the pool is %s, and must be under %s", j, millis(p99), millis(inPoolTarget)))
	}
	return errors.Join(misses...)
}
