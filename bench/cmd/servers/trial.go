package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
	"github.com/adaptived/adaptived/bench/internal/timeline"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

// niceness makes the servers yield to the generator, so that arrivals stay on time.
const niceness = 5

// trial is one server played against one limiter, in fresh processes.
type trial struct {
	server
	limiter contender.Limiter
}

func (t trial) String() string { return t.Name + " with " + t.limiter.Title() }

// inFolder gives play an empty folder, and returns once every process that it started has ended.
func inFolder(ctx context.Context, play func(c *procgroup.Group, folder string) error) error {
	folder, err := os.MkdirTemp("", "server")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	c := procgroup.New(ctx)
	defer c.Stop()
	err = play(c, folder)
	return cmp.Or(context.Cause(c.Ctx), err)
}

func playAll(ctx context.Context, b bench, trials []trial) (results []result, _ error) {
	for _, t := range trials {
		log.Print("playing ", t)
		r := result{trial: t, statuses: new(timeline.Log)}
		err := inFolder(ctx, func(c *procgroup.Group, folder string) (err error) {
			r.run, err = t.play(c, b, folder, r.statuses)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%v: %w", t, err)
		}
		r.warn()
		if b.timeline {
			fmt.Println(r.timeline(b.interval))
		}
		results = append(results, r)
	}
	return results, nil
}

func (t trial) play(c *procgroup.Group, b bench, folder string, statuses *timeline.Log) (run loadgen.Run, _ error) {
	address, err := t.startServer(c, folder)
	if err != nil {
		return nil, err
	}
	if t.proxied && t.limiter != contender.None {
		var admin string
		if address, admin, err = t.startProxy(c, b.daemon, folder, address); err != nil {
			return nil, err
		}
		if b.timeline {
			c.Members.Go(func() { statuses.PollDaemon(c.Ctx, b.interval, admin) })
		}
	}
	calls := t.calls()
	group, playing := errgroup.WithContext(c.Ctx)
	if t.locks {
		from, to := t.locked()
		group.Go(func() error { return lockOrders(playing, folder, from, to) })
	}
	statuses.Start = time.Now()
	group.Go(func() (err error) {
		run, err = loadgen.PlayAs(playing, t.Scenario, calls, t.ask, address)
		return err
	})
	err = group.Wait()
	return run, err
}

func (t trial) startServer(c *procgroup.Group, folder string) (address string, _ error) {
	path, err := t.program.find()
	if err != nil {
		return "", err
	}
	free, err := procgroup.FreeAddresses()
	if err != nil {
		return "", err
	}
	if err := t.program.start(c, launch{path: path, folder: folder, address: free[0], limiter: t.limiter}); err != nil {
		return "", err
	}
	return free[0], awaitPage(c.Ctx, free[0]+"/health")
}

func (t trial) startProxy(c *procgroup.Group, daemon, folder, upstream string) (proxy, admin string, _ error) {
	free, err := procgroup.FreeAddresses()
	if err != nil {
		return "", "", err
	}
	decisions, admin, proxy := free[0], free[1], free[2]
	command := []string{daemon, "--listen", decisions, "--admin-listen", admin, "--upstream", "http://" + upstream, "--proxy-listen", proxy}
	if limit, ok := t.limiter.Fixed(); ok {
		policy := filepath.Join(folder, "policy.yaml")
		if err := os.WriteFile(policy, fmt.Appendf(nil, "rules: [{name: cap, algorithm: concurrency, limit: %d}]\n", limit), 0o600); err != nil {
			return "", "", err
		}
		// So long a delay leaves the rule to act alone, or the adaptive limit would be measured against itself.
		command = append(command, "--policy", policy, "--state-file", "off", "--max-delay", "1m")
	}
	if _, err := c.Start(niceness, nil, io.Discard, command...); err != nil {
		return "", "", err
	}
	return proxy, admin, awaitPage(c.Ctx, decisions+"/healthz")
}

func awaitPage(ctx context.Context, page string) error {
	return harness.Await(ctx, func() error {
		_, err := harness.Get(ctx, "http://"+page)
		return err
	})
}
