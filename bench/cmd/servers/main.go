// Command servers overloads real servers over loopback, with adaptived and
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
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/harness"
)

type options struct {
	servers, limiters string
	maxPhase          time.Duration
	check, timeline   bool
	interval          time.Duration
}

// bench is what every suite is played with.
type bench struct {
	options
	// daemon is the path of adaptived.
	daemon string
}

// suite is the runs that share a table.
type suite interface {
	needs() []program
	play(context.Context, bench) (findings, error)
}

type findings struct {
	table string
	// misses lists each target that adaptived missed.
	misses error
}

func main() {
	if len(os.Args) == 5 && os.Args[1] == shopCommand {
		log.Fatal(serveShop(os.Args[2], os.Args[3], contender.Limiter(os.Args[4])))
	}
	var o options
	flag.StringVar(&o.servers, "servers", serverNames(), "comma-separated `names`")
	flag.StringVar(&o.limiters, "limiters", limiterNames, "comma-separated `names`; only "+llamaName+" plays the concurrency rule "+string(handSet))
	flag.DurationVar(&o.maxPhase, "max-phase", 0, "cut each phase to this length, for a quick look")
	flag.BoolVar(&o.check, "check", false, "fail if adaptived misses a target")
	flag.BoolVar(&o.timeline, "timeline", false, "after each run, print what became of each interval's calls, and the status of the proxy or of Wait's limiter")
	flag.DurationVar(&o.interval, "interval", time.Second, "the timeline's step")
	flag.Parse()

	// A second thread would spend the server's CPU on looking for work.
	runtime.GOMAXPROCS(1)
	harness.Main("servers", o.run)
}

func (o options) run(ctx context.Context) error {
	suites, err := o.suites()
	if err != nil {
		return err
	}
	// A missing program should not come to light minutes into the run.
	for _, s := range suites {
		for _, p := range s.needs() {
			if _, err := p.find(); err != nil {
				return err
			}
		}
	}
	folder, err := os.MkdirTemp("", "servers")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	b := bench{options: o, daemon: filepath.Join(folder, "adaptived")}
	if err := harness.BuildDaemon(ctx, b.daemon); err != nil {
		return err
	}
	var misses []error
	for _, s := range suites {
		found, err := s.play(ctx, b)
		if err != nil {
			return err
		}
		fmt.Println(found.table)
		if o.check {
			misses = append(misses, found.misses)
		}
	}
	return errors.Join(misses...)
}
