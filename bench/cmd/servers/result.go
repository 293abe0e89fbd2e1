package main

import (
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/table"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

// result is a trial that has been played.
type result struct {
	trial
	run loadgen.Run
}

// judged returns the one figure that the server has a target for.
func (r result) judged() (name string, got, target float64) {
	score := r.run.Score(r.Scenario)
	if r.BystanderTarget > 0 {
		return "users on time", score.Bystanders(), r.BystanderTarget
	}
	return "goodput", score.Goodput(), r.Target
}

// usersWhileLocked is the share of the users due during the lock that were on time.
func (r result) usersWhileLocked() float64 {
	return r.run.Between(r.locked()).Score(r.Scenario).Bystanders()
}

// warn logs the signs that the run measured something other than the limiter.
func (r result) warn() {
	if lag, fellBehind := r.run.Lag(); fellBehind {
		log.Printf("WARNING: the generator fell behind, by %d ms at p99", lag.Milliseconds())
	}
	if n := failures(r.run); n > 0 {
		log.Printf("WARNING: %d calls ended in an error", n)
	}
}

func failures(run loadgen.Run) int { return run.Count(loadgen.Failed) + run.Count(loadgen.Broken) }

// timeline says what became of the calls due in each second, route by route.
func (r result) timeline() string {
	var rows [][]string
	for i, route := range r.Routes {
		calls := slices.DeleteFunc(slices.Clone(r.run), func(c loadgen.Result) bool { return int(c.Route) != i })
		for from := time.Duration(0); from < r.Duration(); from += time.Second {
			part, row := calls.Between(from, from+time.Second), []string{route.Path, (from + time.Second).String()}
			for _, n := range []int{len(part), part.Count(loadgen.Good), part.Count(loadgen.Late), part.Count(loadgen.Refused), part.Count(loadgen.HungUp), failures(part)} {
				row = append(row, strconv.Itoa(n))
			}
			rows = append(rows, row)
		}
	}
	return table.Markdown(1, []string{"route", "until", "sent", "good", "late", "refused", "hung up", "failed"}, rows)
}

func markdown(results []result) string {
	percent := func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
	var rows [][]string
	for _, r := range results {
		score, users, locked := r.run.Score(r.Scenario), table.Missing, table.Missing
		if r.BystanderTarget > 0 {
			users = percent(score.Bystanders())
		}
		if r.locks {
			locked = percent(r.usersWhileLocked())
		}
		name, _, target := r.judged()
		rows = append(rows, []string{
			r.Name, r.limiter.Title(), fmt.Sprintf("%s %.0f%%", name, 100*target),
			percent(score.Goodput()), users, locked, fmt.Sprintf("%d ms", score.AddedDelay(0.99).Milliseconds()),
		})
	}
	return table.Markdown(3, []string{"server", "limiter", "target", "goodput", "users on time", "while locked", "p99 added"}, rows)
}

// check returns an error that lists each target that adaptived missed.
func check(results []result) error {
	var misses []error
	for _, r := range results {
		if name, got, target := r.judged(); r.limiter == contender.Ours && got < target {
			misses = append(misses, fmt.Errorf("%v: %s is %.2f%%, and the target %.0f%%", r.trial, name, 100*got, 100*target))
		}
	}
	return errors.Join(misses...)
}
