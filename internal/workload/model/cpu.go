package model

import (
	"context"
	"runtime"
	"slices"
	"time"
)

// computer turns work into a fixed number of steps, so that a call costs the
// same CPU time however many others contend for the cores. Like an ordinary
// handler, it neither yields nor looks at its context while it computes.
type computer struct{ stepsPerSecond float64 }

// calibrate times many trials that are each far shorter than a time slice: the
// median one was not interrupted, even on a busy machine.
func calibrate() computer {
	const trials, steps = 501, 50_000
	took := make([]time.Duration, trials)
	for i := range took {
		start := time.Now()
		compute(steps)
		took[i] = time.Since(start)
	}
	slices.Sort(took)
	// A coarse clock can read zero.
	return computer{stepsPerSecond: steps / max(took[trials/2], 10*time.Microsecond).Seconds()}
}

func (c computer) do(_ context.Context, a *answer, work time.Duration, _ int) error {
	var computed time.Duration
	a.perform(work, func(done time.Duration) {
		compute(int64((done - computed).Seconds() * c.stepsPerSecond))
		computed = done
	})
	return nil
}

// compute runs one chain of dependent steps, whose speed hardly depends on
// caches or on a sibling hyperthread. It is not inlined, so that calibration
// times the very code that calls run.
//
//go:noinline
func compute(steps int64) {
	x := uint64(1)
	for range steps {
		x = (x ^ x>>29) * 0x9e3779b97f4a7c15
	}
	runtime.KeepAlive(x) // or the compiler may drop the work
}
