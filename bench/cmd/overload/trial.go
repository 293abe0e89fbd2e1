package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
	"github.com/adaptived/adaptived/bench/internal/timeline"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const (
	// The service yields to the generator, so that arrivals stay on time.
	serviceNiceness   = 5
	neighbourNiceness = 19
)

// programs are the paths of what trials run.
type programs struct{ service, daemon string }

// build compiles only what trials need.
func (p programs) build(ctx context.Context, trials []trial) error {
	err := harness.BuildService(ctx, p.service)
	if err == nil && slices.ContainsFunc(trials, func(t trial) bool { return t.limiter.UsesDaemon() }) {
		err = harness.BuildDaemon(ctx, p.daemon)
	}
	return err
}

// trial is one scenario played against one limiter, in fresh processes.
type trial struct {
	scenario scenario.Scenario
	limiter  contender.Limiter
	seed     uint64
	// statusEvery is the timeline's step, or 0 if there is no timeline.
	statusEvery time.Duration
}

// play returns once every process that it started has ended.
func (t trial) play(ctx context.Context, p programs) (loadgen.Run, *timeline.Log, error) {
	calls := t.scenario.Calls(t.seed)
	c := procgroup.New(ctx)
	defer c.Stop()
	statuses := new(timeline.Log)
	addresses, err := t.setUp(c, p, statuses)
	if err != nil {
		return nil, nil, cmp.Or(context.Cause(c.Ctx), err)
	}
	statuses.Start = time.Now()
	run, err := loadgen.Play(c.Ctx, t.scenario, calls, addresses...)
	return run, statuses, cmp.Or(context.Cause(c.Ctx), err)
}

// setUp starts the trial's processes and returns the address of each replica.
func (t trial) setUp(c *procgroup.Group, p programs, statuses *timeline.Log) ([]string, error) {
	if t.scenario.Neighbour {
		for range runtime.NumCPU() {
			if _, err := c.Start(neighbourNiceness, nil, io.Discard, "sh", "-c", "while :; do :; done"); err != nil {
				return nil, err
			}
		}
	}
	// The service must know the daemon's address before the daemon can be told the service's pid.
	free, err := procgroup.FreeAddresses()
	if err != nil {
		return nil, err
	}
	line, pid, err := t.startService(c, p, free[0], statuses)
	addresses := strings.Fields(line)
	if err != nil || !t.limiter.UsesDaemon() {
		return addresses, err
	}
	if admin := free[1]; t.statusEvery > 0 {
		c.Members.Go(func() { statuses.PollDaemon(c.Ctx, t.statusEvery, admin) })
	}
	for i := range addresses {
		if addresses[i], err = t.startDaemon(c, p, free, addresses[i], pid); err != nil {
			return nil, err
		}
		if free, err = procgroup.FreeAddresses(); err != nil {
			return nil, err
		}
	}
	return addresses, nil
}

// startDaemon starts one replica's daemon on the free addresses, and returns the address to call.
func (t trial) startDaemon(c *procgroup.Group, p programs, free [3]string, address string, servicePid int) (string, error) {
	decisions, admin, proxy := free[0], free[1], free[2]
	daemon := []string{p.daemon, "--listen", decisions, "--admin-listen", admin}
	switch t.limiter {
	case contender.DaemonWatch:
		daemon = append(daemon, "--watch-pid", strconv.Itoa(servicePid))
	case contender.DaemonProxy:
		daemon, address = append(daemon, "--upstream", "http://"+address, "--proxy-listen", proxy), proxy
	}
	if _, err := c.Start(serviceNiceness, nil, io.Discard, daemon...); err != nil {
		return "", err
	}
	return address, awaitHealthy(c.Ctx, decisions)
}

// startService reads the service's addresses from its first line of output, and
// our limiter's status from the others.
func (t trial) startService(c *procgroup.Group, p programs, daemon string, statuses *timeline.Log) (address string, pid int, err error) {
	output, stdout := io.Pipe()
	context.AfterFunc(c.Ctx, func() { output.Close() })
	pid, err = c.Start(serviceNiceness, stdout, os.Stderr, p.service,
		"-scenario", t.scenario.Name, "-limiter", string(t.limiter), "-daemon", daemon, "-status-every", t.statusEvery.String())
	if err != nil {
		return "", 0, err
	}
	lines := bufio.NewScanner(output)
	// A status can get in first if the service is slow to start.
	for address == "" || strings.HasPrefix(address, "{") {
		if !lines.Scan() {
			return "", 0, fmt.Errorf("reading the service's address: %w", lines.Err())
		}
		address = lines.Text()
	}
	c.Members.Go(func() {
		for lines.Scan() {
			statuses.Add(lines.Text())
		}
	})
	return address, pid, nil
}

func awaitHealthy(ctx context.Context, address string) error {
	return harness.Await(ctx, func() error {
		_, err := harness.Get(ctx, "http://"+address+"/healthz")
		return err
	})
}
