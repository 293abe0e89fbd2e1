package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/adaptived/adaptived/bench/internal/procgroup"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// The service yields to the generator, so that arrivals stay on time.
const serviceNiceness = 5

var errNoCgroup = errors.New("cannot make a memory cgroup")

// trial is one case played once, in a fresh process.
type trial struct {
	testCase
	limited bool

	// death says why the service ended before the traffic did. Then there is no run.
	death   error
	run     loadgen.Run
	reports []timedReport
}

type timedReport struct {
	at time.Duration
	report
}

func (t *trial) play(ctx context.Context, seed uint64) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := []string{"env", "GOGC=100", "GOMEMLIMIT=off"}
	if t.cgroup {
		dir, cgroupErr := newCgroup(t.limit)
		if cgroupErr != nil {
			return fmt.Errorf("%w: %w", errNoCgroup, cgroupErr)
		}
		defer func() { err = errors.Join(err, os.Remove(dir)) }()
		command = append(command, "sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, dir)
	} else if t.limit > 0 {
		command = append(command, "GOMEMLIMIT="+strconv.Itoa(t.limit))
	}
	command = append(command, self, "-serve", t.name, "-limited="+strconv.FormatBool(t.limited))

	calls := t.traffic().Calls(seed)
	c := procgroup.New(ctx)
	defer c.Stop()
	output, stdout := io.Pipe()
	context.AfterFunc(c.Ctx, func() { output.Close() })
	if _, err := c.Start(serviceNiceness, stdout, io.Discard, command...); err != nil {
		return err
	}
	var r report
	reports := json.NewDecoder(output)
	if err := reports.Decode(&r); err != nil {
		return cmp.Or(context.Cause(c.Ctx), err)
	}
	start := time.Now()
	c.Members.Go(func() {
		for r := (report{}); reports.Decode(&r) == nil; r = (report{}) {
			t.reports = append(t.reports, timedReport{time.Since(start), r})
		}
	})
	t.run, err = loadgen.Play(c.Ctx, scenario.Scenario{}, calls, r.Address)
	if t.death = context.Cause(c.Ctx); t.death != nil {
		return ctx.Err()
	}
	return err
}
