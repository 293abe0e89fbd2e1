package main

import (
	"cmp"
	"context"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

// niceness makes the servers yield to the generator, so that arrivals stay on time.
const niceness = 5

// trial is one server played against one limiter, in fresh processes.
type trial struct {
	server
	limiter contender.Limiter
	// path is where its program was found.
	path string
}

func (t trial) String() string { return t.Name + " with " + t.limiter.Title() }

func (t trial) usesDaemon() bool { return t.proxied && t.limiter == contender.Ours }

// play returns once every process that it started has ended.
func (t trial) play(ctx context.Context, daemon string) (run loadgen.Run, _ error) {
	folder, err := os.MkdirTemp("", "server")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	c := procgroup.New(ctx)
	defer c.Stop()
	address, err := t.setUp(c, daemon, folder)
	if err != nil {
		return nil, cmp.Or(context.Cause(c.Ctx), err)
	}
	calls := t.calls()
	group, playing := errgroup.WithContext(c.Ctx)
	if t.locks {
		from, to := t.locked()
		group.Go(func() error { return lockOrders(playing, folder, from, to) })
	}
	group.Go(func() (err error) {
		run, err = loadgen.Play(playing, t.Scenario, calls, address)
		return err
	})
	err = group.Wait()
	return run, cmp.Or(context.Cause(c.Ctx), err)
}

// setUp starts the trial's processes and returns the address to call.
func (t trial) setUp(c *procgroup.Group, daemon, folder string) (string, error) {
	free, err := procgroup.FreeAddresses()
	if err != nil {
		return "", err
	}
	address := free[0]
	if err := t.program.start(c, t, folder, address); err != nil {
		return "", err
	}
	if err := awaitPage(c.Ctx, address+"/healthz"); err != nil || !t.usesDaemon() {
		return address, err
	}
	if free, err = procgroup.FreeAddresses(); err != nil {
		return "", err
	}
	decisions, admin, proxy := free[0], free[1], free[2]
	if _, err := c.Start(niceness, nil, io.Discard, daemon,
		"--listen", decisions, "--admin-listen", admin, "--upstream", "http://"+address, "--proxy-listen", proxy); err != nil {
		return "", err
	}
	return proxy, awaitPage(c.Ctx, decisions+"/healthz")
}

func awaitPage(ctx context.Context, page string) error {
	return harness.Await(ctx, func() error {
		_, err := harness.Get(ctx, "http://"+page)
		return err
	})
}
