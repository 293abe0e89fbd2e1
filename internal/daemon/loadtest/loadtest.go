// Package loadtest finds a service's capacity and no-load latency, and which
// headroom β/α serves it best under overload.
//
// It plays steps of evenly spaced requests and lets the target drain between
// them. The search (search.go) and the advice (advice.go) see only those steps'
// figures, so they are tested against simulated services.
package loadtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

const (
	// Single requests go first, until probeCount have succeeded or probeTime has passed.
	probeCount = 6
	probeTime  = 2 * time.Second
	probePause = 100 * time.Millisecond
	// drainTime outlasts an open breaker, twice over.
	drainTime = 12 * time.Second
)

var (
	errTimeCap    = errors.New("the time cap was reached")
	errNoRecovery = errors.New("the target did not recover")
)

// target takes load.
type target interface {
	// play sends count requests, evenly at rate, and returns when all have ended.
	play(ctx context.Context, rate float64, count int) ([]sample, error)
}

// Run tests the target. Once that has answered there is a report, even if ctx
// ends early or there is also an error.
func Run(ctx context.Context, c Config, progress *Progress) (*Report, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	transport := loadgen.NewTransport()
	defer transport.CloseIdleConnections()
	t := &test{config: c, progress: progress, target: httpTarget{c, transport, progress}}
	if c.Admin != "" {
		t.admin = &admin{url: c.Admin, token: c.AdminToken, transport: transport}
	}
	return t.run(ctx)
}

// test is one run.
type test struct {
	config   Config
	target   target
	admin    *admin
	progress *Progress

	search search
	report Report
}

func (t *test) run(ctx context.Context) (*Report, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, t.config.MaxTime, errTimeCap)
	defer cancel()
	t.report = newReport(t.config)
	if t.admin != nil {
		if _, err := t.admin.status(ctx); err != nil {
			return nil, err
		}
	}
	probes, err := t.probe(ctx)
	if err != nil {
		return nil, err
	}
	t.search = newSearch(probes, t.config.MaxRate)
	if t.search.answers() {
		err = t.findCapacity(ctx)
	}
	t.report.Finding = t.search.finding()
	if 5*t.report.NoLoadP99 >= millis(t.config.Timeout) && slices.ContainsFunc(t.report.Steps, func(s Step) bool { return s.Stage == refine && s.TimedOut > 0 }) {
		t.report.note("These slow requests time out as soon as they queue, so the capacity may read low: raise --timeout.")
	}
	if err == nil && t.admin != nil {
		err = t.compareRatios(ctx)
	}
	err = t.explain(ctx, err)
	t.report.Seconds = time.Since(t.report.Started).Seconds()
	t.report.conclude()
	return &t.report, err
}

// explain notes why the test ended early, and returns what the caller should fail with.
func (t *test) explain(ctx context.Context, err error) error {
	switch {
	case t.report.Limit == LimitErrors:
		return fmt.Errorf("%s answers only errors (%s)", t.report.Target, t.report.Detail)
	case err == nil:
	case errors.Is(err, errNotRestored):
		t.report.note("The limiter's tuning was not restored. The test's own ends with its ttl.")
	case errors.Is(err, errNoRecovery):
		t.report.note("The test stopped early: %v after a step, single requests were still slow or unsuccessful.", drainTime)
		return nil
	case errors.Is(context.Cause(ctx), errTimeCap):
		t.report.note("The test stopped early, at --max-time %v.", t.config.MaxTime)
		return nil
	case ctx.Err() != nil:
		t.report.note("The test was interrupted.")
		return errors.New("interrupted")
	default:
		t.report.note("The test stopped early: the admin listener failed, or someone else changed the tuning.")
	}
	return err
}

// probe sends one request at a time. It fails if none gets an answer.
func (t *test) probe(ctx context.Context) ([]sample, error) {
	var probes []sample
	var counts Counts
	for start := time.Now(); counts.Succeeded < probeCount && time.Since(start) < probeTime; {
		s, err := t.single(ctx, func(s sample) bool { return s.outcome == succeeded })
		if err != nil {
			return nil, fmt.Errorf("stopped before %s had been measured: %w", t.report.Target, context.Cause(ctx))
		}
		probes = append(probes, s)
		counts.add(s.outcome)
	}
	switch len(probes) {
	case counts.TimedOut:
		return nil, fmt.Errorf("%s gave no answer in %v: check the address, or raise --timeout", t.report.Target, t.config.Timeout)
	case counts.TimedOut + counts.Broken + counts.Unsent:
		return nil, fmt.Errorf("cannot reach %s: %s", t.report.Target, probes[0].detail)
	}
	return probes, nil
}

// single sends one request, and pauses unless it went well.
func (t *test) single(ctx context.Context, well func(sample) bool) (sample, error) {
	samples, err := t.target.play(ctx, 1, 1)
	if err != nil {
		return sample{}, err
	}
	if !well(samples[0]) {
		time.Sleep(probePause)
	}
	return samples[0], nil
}

// drain waits until the target answers as an idle one does. It may still be
// working on requests that were given up, or have a breaker open.
func (t *test) drain(ctx context.Context) error {
	usual := 2*t.search.idle().tail + t.config.MaxDelay
	idle := func(s sample) bool { return s.outcome == succeeded && s.latency <= usual }
	for start := time.Now(); time.Since(start) < drainTime; {
		if s, err := t.single(ctx, idle); err != nil || idle(s) {
			return err
		}
	}
	return errNoRecovery
}

func (t *test) findCapacity(ctx context.Context) error {
	for {
		p, more := t.search.next(time.Since(t.report.Started))
		if !more {
			return nil
		}
		step, err := t.play(ctx, p)
		if err != nil {
			return err
		}
		t.search.add(step)
	}
}

// play runs one step on a drained target, and records it.
func (t *test) play(ctx context.Context, p stepSpec) (Step, error) {
	if steps := t.report.Steps; len(steps) > 0 && steps[len(steps)-1].mayLinger() {
		if err := t.drain(ctx); err != nil {
			return Step{}, err
		}
	}
	t.progress.begin(p)
	samples, err := t.target.play(ctx, p.rate, p.count())
	t.progress.end()
	if err != nil {
		return Step{}, err
	}
	step := measure(p, samples, t.search.idle(), t.config.MaxDelay)
	t.report.Steps = append(t.report.Steps, step)
	t.progress.show(step)
	return step, nil
}
