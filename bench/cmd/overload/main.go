// Command overload plays the overload scenarios over loopback HTTP against
// adaptived and its peers, and scores them. Run it from the bench folder, with
// nothing else busy on the machine:
//
//	go run ./cmd/overload -out results
//	go run ./cmd/overload -limiters ours -scenarios thrash -timeline
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/timeline"
)

type options struct {
	scenarios, limiters string
	seed                uint64
	maxPhase            time.Duration
	parallel            int
	check               bool
	timeline            bool
	interval            time.Duration
	out                 string
	render              bool
}

func main() {
	var o options
	flag.StringVar(&o.scenarios, "scenarios", "", "comma-separated `names` (default all, and the daemon only where it has a target):\n"+scenarioNames())
	flag.StringVar(&o.limiters, "limiters", "", "comma-separated `names` (default all but fixed-N; for priority and fairness, none and ours):\n"+limiterNames())
	flag.Uint64Var(&o.seed, "seed", 1, "picks the calls, which are the same for every limiter")
	flag.DurationVar(&o.maxPhase, "max-phase", 0, "cut each phase to this length, for a quick look")
	flag.IntVar(&o.parallel, "parallel", 1, "runs at a time; those that fill the CPU always run alone")
	flag.BoolVar(&o.check, "check", false, "fail if adaptived misses a target")
	flag.BoolVar(&o.timeline, "timeline", false, "after each run, print what became of each interval's calls, and adaptived's status")
	flag.DurationVar(&o.interval, "interval", time.Second, "the timeline's step")
	flag.StringVar(&o.out, "out", "", "after each run, add its result to "+resultsFile+" in this `folder` and redraw "+tableFile+" and "+chartFile)
	flag.BoolVar(&o.render, "render", false, "run nothing: redraw, and with -check check, the results in -out")
	flag.Parse()

	// A second thread would spend the service's CPU on looking for work.
	runtime.GOMAXPROCS(max(1, min(o.parallel, runtime.NumCPU())))
	harness.Main("overload", func(ctx context.Context) error {
		if err := o.validate(); err != nil {
			return err
		}
		return run(ctx, o, os.Stdout)
	})
}

func (o options) validate() error {
	switch {
	case o.parallel < 1:
		return fmt.Errorf("-parallel is %d: give 1 or more", o.parallel)
	case o.maxPhase != 0 && o.maxPhase < 100*time.Millisecond:
		return fmt.Errorf("-max-phase is %v: give 100ms or more", o.maxPhase)
	case o.interval < 10*time.Millisecond:
		return fmt.Errorf("-interval is %v: give 10ms or more", o.interval)
	case o.render && o.out == "":
		return errors.New("-render needs -out, the folder that holds " + resultsFile)
	}
	return nil
}

func run(ctx context.Context, o options, stdout io.Writer) error {
	produce := measure
	if o.render {
		produce = redraw
	}
	results, err := produce(ctx, o, stdout)
	if err != nil || !o.check {
		return err
	}
	return check(results)
}

func redraw(_ context.Context, o options, stdout io.Writer) ([]result, error) {
	r, err := loadReport(o.out)
	if err != nil {
		return nil, err
	}
	fmt.Fprint(stdout, r.markdown())
	return r.Results, r.save(o.out)
}

// measure plays the trials that o asks for and returns their results.
func measure(ctx context.Context, o options, stdout io.Writer) ([]result, error) {
	trials, err := selectTrials(o)
	if err != nil {
		return nil, err
	}
	saved, err := openReport(o)
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "overload")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	p := programs{service: filepath.Join(folder, "service"), daemon: filepath.Join(folder, "adaptived")}
	if err := p.build(ctx, trials); err != nil {
		return nil, err
	}

	var results []result
	var recording sync.Mutex
	err = schedule(ctx, trials, o.parallel, func(ctx context.Context, t trial) error {
		played, statuses, err := t.play(ctx, p)
		if err != nil {
			return fmt.Errorf("%s with %s: %w", t.scenario.Name, t.limiter, err)
		}
		r := summarise(t, played)
		r.Parallel = min(o.parallel, len(trials))
		if t.scenario.FillsCPU() {
			r.Parallel = 1
		}
		recording.Lock()
		defer recording.Unlock()
		if o.timeline {
			fmt.Fprint(stdout, timeline.Text(t.scenario.Name+" with "+string(t.limiter), t.scenario, played, o.interval, statuses))
		}
		fmt.Fprintln(stdout, r)
		results = append(results, r)
		if o.out == "" {
			return nil
		}
		saved.add(r)
		return saved.save(o.out)
	})
	return results, err
}

// schedule plays trials in order, up to parallel at a time, until one fails.
func schedule(ctx context.Context, trials []trial, parallel int, play func(context.Context, trial) error) error {
	group, playing := errgroup.WithContext(ctx)
	machine := semaphore.NewWeighted(int64(parallel))
	for _, t := range trials {
		share := int64(1)
		if t.scenario.FillsCPU() {
			share = int64(parallel)
		}
		if machine.Acquire(playing, share) != nil {
			break
		}
		group.Go(func() error {
			defer machine.Release(share)
			return play(playing, t)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
