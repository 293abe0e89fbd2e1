// Command pressure plays surges that fill memory, and dependencies that hang,
// over loopback HTTP against a service in its own process, with adaptived and
// with no limiter. Run it from the bench folder; all cases take about 14 minutes:
//
//	go run ./cmd/pressure -check
//	go run ./cmd/pressure -cases cgroup-cold -skip-unlimited -timeline 500ms
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"time"

	"github.com/adaptived/adaptived/bench/internal/harness"
)

type options struct {
	cases, serve                  string
	seed                          uint64
	check, skipUnlimited, limited bool
	timeline                      time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.cases, "cases", "", "play the cases that match this `regexp` (default all):\n"+caseNames())
	flag.Uint64Var(&o.seed, "seed", 1, "picks the calls")
	flag.BoolVar(&o.check, "check", false, "fail if adaptived misses a target")
	flag.BoolVar(&o.skipUnlimited, "skip-unlimited", false, "leave out the runs with no limiter")
	flag.DurationVar(&o.timeline, "timeline", 0, "after each run, print its course in steps of this length")
	flag.StringVar(&o.serve, "serve", "", "be the service of this `case`; the command starts itself so")
	flag.BoolVar(&o.limited, "limited", false, "with -serve, put adaptived in front")
	flag.Parse()
	if o.serve != "" {
		log.SetFlags(0)
		log.Fatal("pressure: ", serve(o.serve, o.limited))
	}
	harness.Main("pressure", o.run)
}

func caseNames() (names string) {
	for _, c := range allCases() {
		names += c.name + " "
	}
	return names
}

func (o options) run(ctx context.Context) error {
	planned, err := selectTrials(o)
	if err != nil {
		return err
	}
	// A second thread would spend the service's CPU on looking for work.
	runtime.GOMAXPROCS(1)

	var played []*trial
	var missed []error
	for _, t := range planned {
		fmt.Fprintf(os.Stderr, "%s, limited: %t\n", t.name, t.limited)
		if err := t.play(ctx, o.seed); errors.Is(err, errNoCgroup) {
			fmt.Fprintln(os.Stderr, "  skipped:", err)
			continue
		} else if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		if o.timeline > 0 {
			fmt.Println(t.timeline(o.timeline))
		}
		if played = append(played, t); o.check && t.limited {
			missed = append(missed, t.check())
		}
	}
	fmt.Print(markdown(played))
	return errors.Join(missed...)
}

func selectTrials(o options) (trials []*trial, err error) {
	wanted, err := regexp.Compile(o.cases)
	if err != nil {
		return nil, fmt.Errorf("-cases is %q: %w", o.cases, err)
	}
	for _, c := range allCases() {
		if !wanted.MatchString(c.name) {
			continue
		}
		if !o.skipUnlimited {
			trials = append(trials, &trial{testCase: c})
		}
		trials = append(trials, &trial{testCase: c, limited: true})
	}
	if len(trials) == 0 {
		return nil, fmt.Errorf("-cases is %q: match one of %s", o.cases, caseNames())
	}
	return trials, nil
}
