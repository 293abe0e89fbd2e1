package adaptive_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

// ownGoroutines is a source that reads only the number of goroutines, as of this process.
type ownGoroutines struct{}

func (ownGoroutines) Read() signals.Reading {
	return signals.Reading{MemoryAhead: known(0), Goroutines: known(float64(runtime.NumGoroutine()))}
}

// database is a pool of connections that keeps account of its use.
type database struct {
	slots chan struct{}

	mu     sync.Mutex
	random *rand.Rand
	waits  []time.Duration
	busy   map[string]time.Duration
}

func newDatabase(slots int) *database {
	return &database{slots: make(chan struct{}, slots), random: rand.New(rand.NewPCG(1, 2)), busy: map[string]time.Duration{}}
}

func (db *database) query(who string, mean time.Duration) {
	start := time.Now()
	db.slots <- struct{}{}
	db.mu.Lock()
	work := time.Duration(float64(mean) * math.Exp(db.random.NormFloat64()/2-0.125))
	db.waits, db.busy[who] = append(db.waits, time.Since(start)), db.busy[who]+work
	db.mu.Unlock()
	time.Sleep(work)
	<-db.slots
}

// share is the part of the database's time that went to someone.
func (db *database) share(who string, of time.Duration) float64 {
	return db.busy[who].Seconds() / of.Seconds() / float64(cap(db.slots))
}

func (db *database) wait(quantile float64) time.Duration {
	slices.Sort(db.waits)
	return db.waits[int(quantile*float64(len(db.waits)-1))]
}

// job is workers that Wait and query until their time is up.
type job struct {
	adaptive.Request
	workers int
	work    time.Duration
}

func runJobs(t *testing.T, l *adaptive.Limiter, db *database, length time.Duration, jobs ...job) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer time.AfterFunc(length, stop).Stop()
	var workers sync.WaitGroup
	for _, j := range jobs {
		for range j.workers {
			workers.Go(func() {
				for {
					d, err := l.Wait(ctx, j.Request)
					if err != nil {
						if !errors.Is(err, context.Canceled) {
							t.Errorf("Wait: %v", err)
						}
						return
					}
					db.query(j.Key, j.work)
					d.Done(adaptive.Success)
				}
			})
		}
	}
	workers.Wait()
}

func TestWorkersThatWaitFillAPoolAndDoNotQueueInIt(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	for _, c := range []struct {
		workers, slots int
		work, length   time.Duration
		mostWait       time.Duration
	}{
		{500, 10, 20 * time.Millisecond, 10 * time.Second, 100 * time.Millisecond},
		{500, 10, 2 * time.Millisecond, 2 * time.Second, 100 * time.Millisecond},
		{15_000, 10, 20 * time.Millisecond, 10 * time.Second, 100 * time.Millisecond},
		{500, 100, 200 * time.Millisecond, 60 * time.Second, 200 * time.Millisecond},
		{200, 4, 100 * time.Millisecond, 120 * time.Second, 400 * time.Millisecond},
	} {
		bubble(t, fmt.Sprintf("%d workers on %d × %v", c.workers, c.slots, c.work), func(t *testing.T) {
			l, db := newLimiter(t, adaptive.WithSignals(ownGoroutines{})), newDatabase(c.slots)
			runJobs(t, l, db, c.length, job{workers: c.workers, work: c.work})
			between(t, "the share of the capacity", db.share("", c.length), 0.93, 1.05)
			between(t, "the p99 wait in the pool", db.wait(0.99), 0, c.mostWait)
		})
	}
}

func TestWorkersThatWaitAreNotHeldBackByAServiceWithRoom(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	bubble(t, "short calls", func(t *testing.T) {
		l, db := newLimiter(t), newDatabase(500)
		runJobs(t, l, db, 10*time.Second, job{workers: 500, work: 100 * time.Millisecond})
		between(t, "the share of the capacity", db.share("", 10*time.Second), 0.8, 1.05)
	})
	bubble(t, "calls that stay open", func(t *testing.T) {
		l, start := newLimiter(t), time.Now()
		for range 200 {
			_, err := l.Wait(t.Context(), search())
			is(t, err, nil)
		}
		between(t, "the time to let them in", time.Since(start), time.Second, 6*time.Second)
	})
	bubble(t, "a deadline", func(t *testing.T) {
		l := newLimiter(t)
		for range 200 {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			_, err := l.Wait(ctx, search())
			cancel()
			is(t, err, nil)
		}
	})
}

func TestWaitersAreServedByPriorityAndThenByBusyTime(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	const length, work = 20 * time.Second, 20 * time.Millisecond
	as := func(key string, priority adaptive.Priority) adaptive.Request {
		return adaptive.Request{Key: key, Priority: priority}
	}
	for name, c := range map[string]struct {
		other       job
		least, most float64
	}{
		"fewer workers":  {job{as("other", adaptive.Normal), 40, work}, 0.45, 0.55},
		"shorter calls":  {job{as("other", adaptive.Normal), 400, work / 5}, 0.4, 0.55},
		"higher ranking": {job{as("other", adaptive.High), 40, work}, 0.9, 1.05},
	} {
		bubble(t, name, func(t *testing.T) {
			l, db := newLimiter(t), newDatabase(10)
			runJobs(t, l, db, length, job{as("flood", adaptive.Normal), 400, work}, c.other)
			between(t, "the other's share", db.share("other", length), c.least, c.most)
		})
	}
}

func TestWaitersAndCallersWhoCannotWaitShareTheService(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	const length, work = 20 * time.Second, 20 * time.Millisecond
	for _, perSecond := range []float64{100, 1000} {
		bubble(t, fmt.Sprint(perSecond, " a second"), func(t *testing.T) {
			l, db := newLimiter(t), newDatabase(10)
			var batch sync.WaitGroup
			batch.Go(func() { runJobs(t, l, db, length, job{workers: 300, work: work}) })
			arrivals(perSecond, length, func(int) {
				if d, err := l.Admit(t.Context(), adaptive.Request{}); err == nil {
					db.query("interactive", work)
					d.Done(adaptive.Success)
				}
			})()
			batch.Wait()
			fair := min(perSecond*work.Seconds()/10, 0.5)
			between(t, "the interactive share", db.share("interactive", length), 0.8*fair, 1.3*fair)
			between(t, "the batch's share", db.share("", length), 0.7*(1-fair), 1)
		})
	}
}

func TestMaxWaitLetsCallsWaitHereAndNotInTheService(t *testing.T) {
	for name, option := range map[string]adaptive.Option{
		"option": adaptive.WithMaxWait(3 * time.Second),
		"entry":  adaptive.WithPolicy(adaptive.Policy{Resources: []adaptive.Resource{{Match: []string{"/search"}, MaxWait: 3 * time.Second}}}),
	} {
		bubble(t, name, func(t *testing.T) {
			l, db := newLimiter(t, option), newDatabase(10)
			var mu sync.Mutex
			var refusedAfter []time.Duration
			call := func(int) {
				start := time.Now()
				if d, err := l.Admit(t.Context(), search()); err == nil {
					db.query("", 20*time.Millisecond)
					d.Done(adaptive.Success)
					return
				}
				mu.Lock()
				defer mu.Unlock()
				refusedAfter = append(refusedAfter, time.Since(start))
			}
			arrivals(250, 5*time.Second, call)()
			arrivals(750, 4*time.Second, call)()
			equal(t, "the refusals of a surge that fits the wait", len(refusedAfter), 0)
			if arrivals(1500, 6*time.Second, call)(); len(refusedAfter) == 0 {
				t.Fatal("a lasting overload had no refusals")
			}
			equal(t, "the soonest refusal", slices.Min(refusedAfter), 3*time.Second)
			equal(t, "the latest refusal", slices.Max(refusedAfter), 3*time.Second)
			between(t, "the p95 wait in the pool", db.wait(0.95), 0, 100*time.Millisecond)
		})
	}
}

func TestAWaitEnds(t *testing.T) {
	waitFor := func(ctx context.Context, l *adaptive.Limiter) <-chan error {
		ended := make(chan error, 1)
		go func() {
			d, err := l.Wait(ctx, search())
			d.Done(adaptive.Ignored)
			ended <- err
		}()
		synctest.Wait()
		return ended
	}
	bubble(t, "with its context", func(t *testing.T) {
		l := newNarrowLimiter(t)
		held, start := fill(t, l), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 800*time.Millisecond)
		defer cancel()
		is(t, <-waitFor(ctx, l), context.DeadlineExceeded)
		equal(t, "the wait", time.Since(start), 800*time.Millisecond)
		held[0].Done(adaptive.Success)
		equal(t, "the calls in flight", l.Status().InFlight, 1)
	})
	bubble(t, "with the Limiter", func(t *testing.T) {
		l := newNarrowLimiter(t)
		fill(t, l)
		ended := waitFor(t.Context(), l)
		equal(t, "the calls that ended", len(ended), 0)
		l.Close()
		is(t, <-ended, nil)
	})
}

func TestWaitWaitsForARuleThatWouldRefuse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "api", Algorithm: adaptive.TokenBucket, Limit: adaptive.Per(1, 10*time.Second)}}}))
		start := time.Now()
		for range 4 {
			d, err := l.Wait(t.Context(), search())
			is(t, err, nil)
			d.Done(adaptive.Success)
		}
		equal(t, "the time for four calls", time.Since(start), 30*time.Second)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := l.Wait(ctx, search())
		is(t, err, adaptive.ErrLimited)
		_, err = l.Wait(t.Context(), adaptive.Request{Cost: 2})
		is(t, err, adaptive.ErrLimited)
		equal(t, "the time after two turns that cannot come", time.Since(start), 30*time.Second)
	})
}
