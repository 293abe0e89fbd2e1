// Command soak keeps a daemon, built with the race detector, under mixed traffic
// while it reloads the policy, tunes the loop and restarts Redis. It fails unless
// memory, goroutines and descriptors stop growing, the daemon's counts are those of
// its callers, and nothing races. It needs Linux, redis-server and a C compiler.
// Run it from the bench folder:
//
//	go run ./cmd/soak
//	go run ./cmd/soak -duration 2m
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/adaptived/adaptived/bench/internal/harness"
)

// shortest leaves time for each kind of reload and tuning, and for Redis to restart.
const shortest = time.Minute

type options struct {
	duration time.Duration
	rate     int
	daemon   string
}

func main() {
	var o options
	flag.DurationVar(&o.duration, "duration", 20*time.Minute, "how long the traffic lasts")
	flag.IntVar(&o.rate, "rate", 200, "calls a second")
	flag.StringVar(&o.daemon, "daemon", "", "run this `program` (default a fresh build with -race)")
	flag.Parse()
	harness.Main("soak", o.run)
}

func (o options) run(ctx context.Context) error {
	switch {
	case o.duration < shortest:
		return fmt.Errorf("-duration is %v, and must be at least %v", o.duration, shortest)
	case o.rate < 100 || o.rate > 10_000:
		return fmt.Errorf("-rate is %d, and must be from 100 to 10000", o.rate)
	}
	bed := new(testbed)
	defer bed.close()
	if err := bed.start(ctx, o.daemon); err != nil {
		return errors.Join(err, bed.stopDaemon())
	}
	found, err := soak(ctx, bed, o)
	if err = errors.Join(err, bed.stopDaemon()); err != nil {
		return err
	}
	fmt.Print(found.markdown())
	return found.check()
}

func soak(ctx context.Context, bed *testbed, o options) (*findings, error) {
	c, err := newCallers(bed)
	if err != nil {
		return nil, err
	}
	defer c.close()
	found := new(findings)
	timed, cancel := context.WithTimeout(ctx, o.duration)
	defer cancel()
	all, running := errgroup.WithContext(timed)
	all.Go(func() error { return c.run(running, o.rate) })
	all.Go(func() error { return every(running, 3*time.Second, c.reload) })
	all.Go(func() error { return every(running, 2*time.Second, c.tune) })
	all.Go(func() error { return every(running, 11*time.Second, c.restartRedis) })
	all.Go(func() error { return every(running, time.Second, c.readPages) })
	all.Go(func() error {
		return every(running, time.Second, func(round int) error {
			s, err := c.scrape()
			if found.history = append(found.history, s.gauges()); round%60 == 59 {
				fmt.Fprintf(os.Stderr, "minute %d: %s\n", round/60+1, describe(s.gauges()))
			}
			return err
		})
	})
	if err := errors.Join(all.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	time.Sleep(2 * leaseTimeout)
	found.callers = c.counts.all()
	found.daemon, err = c.scrape()
	return found, err
}

// every lets a step that has begun finish, so that no call is left uncounted.
func every(ctx context.Context, period time.Duration, step func(round int) error) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for round := 0; ; round++ {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := step(round); err != nil {
			return err
		}
	}
}
