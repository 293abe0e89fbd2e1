// Command servers overloads real servers over loopback HTTP, with adaptived and
// with no limiter. Run it from the bench folder, with nothing else busy on the machine:
//
//	go run ./cmd/servers -check
//	go run ./cmd/servers -servers node -limiters ours -max-phase 3s -timeline
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/harness"
)

type options struct {
	servers, limiters string
	maxPhase          time.Duration
	check, timeline   bool
}

func main() {
	if len(os.Args) == 5 && os.Args[1] == shopCommand {
		log.Fatal(serveShop(os.Args[2], os.Args[3], contender.Limiter(os.Args[4])))
	}
	var o options
	flag.StringVar(&o.servers, "servers", serverNames(), "comma-separated `names`")
	flag.StringVar(&o.limiters, "limiters", "none,ours", "comma-separated `names`")
	flag.DurationVar(&o.maxPhase, "max-phase", 0, "cut each phase to this length, for a quick look")
	flag.BoolVar(&o.check, "check", false, "fail if adaptived misses a target")
	flag.BoolVar(&o.timeline, "timeline", false, "after each run, print what became of each second's calls")
	flag.Parse()

	// A second thread would spend the server's CPU on looking for work.
	runtime.GOMAXPROCS(1)
	harness.Main("servers", o.run)
}

func (o options) run(ctx context.Context) error {
	trials, err := o.trials()
	if err != nil {
		return err
	}
	// A missing program should not come to light minutes into the run.
	for i, t := range trials {
		if trials[i].path, err = t.program.find(); err != nil {
			return err
		}
	}
	folder, err := os.MkdirTemp("", "servers")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	daemon := filepath.Join(folder, "adaptived")
	if slices.ContainsFunc(trials, trial.usesDaemon) {
		if err := harness.BuildDaemon(ctx, daemon); err != nil {
			return err
		}
	}

	var results []result
	for _, t := range trials {
		log.Print("playing ", t)
		run, err := t.play(ctx, daemon)
		if err != nil {
			return fmt.Errorf("%v: %w", t, err)
		}
		r := result{t, run}
		r.warn()
		if o.timeline {
			fmt.Println(r.timeline())
		}
		results = append(results, r)
	}
	fmt.Print(markdown(results))
	if o.check {
		return check(results)
	}
	return nil
}

func (o options) trials() (trials []trial, _ error) {
	limiters := strings.Split(o.limiters, ",")
	if o.maxPhase != 0 && o.maxPhase < time.Second {
		return nil, fmt.Errorf("-max-phase is %v: give 1s or more", o.maxPhase)
	}
	if o.check && !slices.Contains(limiters, string(contender.Ours)) {
		return nil, errors.New("-check has no run with a target: add ours to -limiters")
	}
	all := servers(o.maxPhase)
	for name := range strings.SplitSeq(o.servers, ",") {
		i := slices.IndexFunc(all, func(s server) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("-servers has %q: choose from %s", name, serverNames())
		}
		for _, name := range limiters {
			l := contender.Limiter(name)
			if l != contender.None && l != contender.Ours {
				return nil, fmt.Errorf("-limiters has %q: choose from none,ours", name)
			}
			trials = append(trials, trial{server: all[i], limiter: l})
		}
	}
	return trials, nil
}
