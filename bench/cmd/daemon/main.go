// Command daemon measures the adaptived program over loopback, and prints Markdown
// tables: /allow beside empty servers and nginx, its latency at half its top rate,
// and each interface and kind of rule. It needs Linux, wrk, nginx and redis-server.
// Run it from the bench folder:
//
//	go run ./cmd/daemon
//	go run ./cmd/daemon -only 'peers|latency' -rounds 15
//	go run ./cmd/daemon -only 'Unix|Envoy'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
)

type options struct {
	rounds, threads, connections int
	only                         regexp.Regexp
	daemon                       string
}

func main() {
	var o options
	flag.IntVar(&o.rounds, "rounds", 5, "turns of about a second for each contender")
	flag.IntVar(&o.threads, "threads", 2, "wrk's threads")
	flag.IntVar(&o.connections, "connections", 64, "calls at once")
	flag.TextVar(&o.only, "only", regexp.MustCompile(""), "run only what this `regexp` matches: peers, latency, matrix, or rows of the matrix")
	flag.StringVar(&o.daemon, "daemon", "", "measure this `program` (default a fresh build)")
	empty := flag.String("serve", "", "be the empty server of this `library`, at the address in the argument; the benchmark starts these itself")
	flag.Parse()
	if *empty != "" {
		log.Fatal(serveEmpty(*empty, flag.Arg(0)))
	}
	harness.Main("daemon", o.run)
}

func (o *options) run(ctx context.Context) error {
	sections := o.selected()
	switch {
	case min(o.rounds, o.threads) < 1 || o.connections < o.threads:
		return errors.New("-rounds and -threads must be 1 or more, and -connections at least -threads")
	case len(sections) == 0:
		return fmt.Errorf("-only is %q, which matches nothing: see -help", &o.only)
	}
	folder, err := os.MkdirTemp("", "daemon")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	if o.daemon == "" {
		o.daemon = filepath.Join(folder, "adaptived")
		if err := harness.BuildDaemon(ctx, o.daemon); err != nil {
			return err
		}
	}
	fmt.Printf("Medians of %d turns of about a second, on %d CPUs that client and server share; wrk -t%d -c%d. A ratio compares turns of the same round.\n",
		o.rounds, runtime.NumCPU(), o.threads, o.connections)
	for _, measure := range sections {
		bed := &testbed{options: o, processes: procgroup.New(ctx), folder: folder}
		text, err := measure(bed)
		if err = bed.close(err); err != nil {
			return err
		}
		fmt.Print("\n", text)
	}
	return nil
}

// section measures one table.
type section func(*testbed) (markdown string, err error)

func (o *options) selected() (sections []section) {
	if o.only.MatchString("peers") {
		sections = append(sections, besidePeers)
	}
	if o.only.MatchString("latency") {
		sections = append(sections, latency)
	}
	if rows := variationsMatching(&o.only); len(rows) > 0 {
		sections = append(sections, func(bed *testbed) (string, error) { return matrix(bed, rows) })
	}
	return sections
}
