package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/table"
	"github.com/adaptived/adaptived/bench/internal/timeline"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

// surges are the trials of the servers that are scored as sites are.
type surges []trial

func (trials surges) needs() (programs []program) {
	for _, t := range trials {
		programs = append(programs, t.program)
	}
	return programs
}

func (trials surges) play(ctx context.Context, b bench) (findings, error) {
	results, err := playAll(ctx, b, trials)
	return findings{markdown(results), check(results)}, err
}

// result is a trial that has been played.
type result struct {
	trial
	run      loadgen.Run
	statuses *timeline.Log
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

// timeline shows the run route by route.
func (r result) timeline(step time.Duration) (text string) {
	for i, route := range r.Routes {
		calls := slices.DeleteFunc(slices.Clone(r.run), func(c loadgen.Result) bool { return int(c.Route) != i })
		text += timeline.Text(r.String()+": "+route.Path, r.Scenario, calls, step, r.statuses)
	}
	return text
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func millis(d time.Duration) string { return fmt.Sprintf("%d ms", d.Milliseconds()) }

func markdown(results []result) string {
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
			percent(score.Goodput()), users, locked, millis(score.AddedDelay(0.99)),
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
