package adaptive_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

// freezer stands for a process that is paused: the loop and the calls' work stop, and the clock goes on.
type freezer struct {
	script
	thawsAt atomic.Pointer[time.Time]
}

func (f *freezer) pause(length time.Duration) {
	f.thawsAt.Store(new(time.Now().Add(length)))
	f.hold()
}

func (f *freezer) hold() {
	if at := f.thawsAt.Load(); at != nil {
		time.Sleep(time.Until(*at))
	}
}

func (f *freezer) Read() signals.Reading {
	f.hold()
	return f.script.Read()
}

// traffic sends evenly spaced calls to a healthy service. Those that a pause overtakes end with late.
type traffic struct {
	*freezer
	limiter *adaptive.Limiter
	work    time.Duration
	late    adaptive.Outcome
	calls   sync.WaitGroup
}

func (r *traffic) refusedIn(length time.Duration) (refused int) {
	const gap = 5 * time.Millisecond
	for range length / gap {
		start := time.Now()
		if d, err := r.limiter.Admit(context.Background(), search()); err != nil {
			refused++
		} else {
			r.calls.Go(func() {
				time.Sleep(r.work)
				if r.hold(); time.Since(start) > 2*r.work {
					d.Done(r.late)
				}
				d.Done(adaptive.Success)
			})
		}
		time.Sleep(gap + 1009)
	}
	return refused
}

func TestAPauseIsNotTakenForOverload(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	for _, mode := range []adaptive.Mode{adaptive.Adaptive, adaptive.Strict} {
		for _, work := range []time.Duration{20 * time.Millisecond, 500 * time.Millisecond} {
			for _, late := range []adaptive.Outcome{adaptive.Success, adaptive.Ignored, adaptive.Failure} {
				bubble(t, fmt.Sprint(mode, " ", work, " ", late), func(t *testing.T) {
					r := traffic{freezer: new(freezer), work: work, late: late}
					r.limiter = newLimiter(t, adaptive.WithMode(mode), adaptive.WithSignals(r.freezer))
					defer r.calls.Wait()
					r.refusedIn(15 * time.Second)
					equal(t, "refused before", r.refusedIn(time.Second), 0)
					r.pause(time.Minute)
					if late == adaptive.Failure {
						// So many failures may open the breaker, but only once.
						r.refusedIn(openFor + 2*time.Second)
					}
					equal(t, "refused after", r.refusedIn(3*time.Second), 0)
					between(t, "no-load latency", r.limiter.Status().NoLoadLatency, 0.9*work.Seconds(), 1.1*work.Seconds())
				})
			}
		}
	}
}

// pausedContext holds up its caller just as that begins to wait.
type pausedContext struct {
	context.Context
	*freezer
}

func (c pausedContext) Done() <-chan struct{} {
	c.hold()
	return c.Context.Done()
}

func TestAPauseDoesNotReleaseAWholeLineAtOnce(t *testing.T) {
	const step, waiters = 100 * time.Millisecond, 5
	for _, rule := range []adaptive.Rule{
		waiting(adaptive.TokenBucket, adaptive.Per(10, time.Second), 1, time.Hour),
		waiting(adaptive.LeakyBucket, adaptive.Per(10, time.Second), 100, time.Hour),
		waiting(adaptive.FixedWindow, adaptive.Per(1, step), 0, time.Hour),
		waiting(adaptive.SlidingWindow, adaptive.Per(1, step), 0, time.Hour),
	} {
		bubble(t, rule.Algorithm.String(), func(t *testing.T) {
			l, ctx, resumed := newLimiter(t, withRules(rule)), pausedContext{t.Context(), new(freezer)}, time.Now().Add(time.Minute)
			passes(l, search(), 1)
			ctx.thawsAt.Store(&resumed)
			var line []<-chan answer
			for range waiters {
				line = append(line, wait(ctx, t, l))
			}
			for i, w := range line {
				is(t, (<-w).err, nil)
				between(t, "passed after the pause", time.Since(resumed), time.Duration(i)*step, time.Duration(i)*(step+step/5))
			}
		})
	}
}

func TestAPauseSavesUpNoMoreThanTheLimit(t *testing.T) {
	for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.LeakyBucket, adaptive.FixedWindow, adaptive.SlidingWindow} {
		bubble(t, algorithm.String(), func(t *testing.T) {
			var f freezer
			l := newLimiter(t, adaptive.WithSignals(&f), withRules(adaptive.Rule{Name: "r", Algorithm: algorithm, Limit: adaptive.Per(10, time.Second)}))
			fresh := passes(l, search(), 100)
			f.pause(time.Minute)
			equal(t, "passes", passes(l, search(), 1000), fresh)
		})
	}
}

func TestTheBrakeLetsGoOfAProcessThatHasExited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var source script
		l := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithSignals(&source))
		offer(l, 200, 15*time.Second, instantly)
		source.set(signals.Reading{CPU: known(1), Memory: known(0.99), Goroutines: known(1e6)})
		if offer(l, 200, 3*time.Second, instantly).refused == 0 {
			t.Fatal("the load braked nothing")
		}
		source.set(signals.Reading{Err: signals.ErrNotRunning})
		offer(l, 200, 15*time.Second, instantly)
		equal(t, "refused with no process", offer(l, 200, time.Second, instantly).refused, 0)
		source.reading.Store(nil)
		equal(t, "refused after its restart", offer(l, 200, 5*time.Second, instantly).refused, 0)
	})
}
