package adaptive_test

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	workers  = 5
	meanWork = 20 * time.Millisecond
	// capacity is what a pool serves in a second.
	capacity = int(workers * time.Second / meanWork)
)

// pool is a service with a few workers behind an unbounded queue.
type pool struct {
	jobs chan chan struct{}
	// slowdown multiplies the time that a job takes.
	slowdown atomic.Int64
}

func newPool(t *testing.T) *pool {
	p := &pool{jobs: make(chan chan struct{})}
	p.slowdown.Store(1)
	var running sync.WaitGroup
	for worker := range uint64(workers) {
		running.Go(func() {
			random := rand.New(rand.NewPCG(1, worker))
			for done := range p.jobs {
				time.Sleep(time.Duration(float64(p.slowdown.Load()) * float64(meanWork) * (0.5 + random.Float64())))
				close(done)
			}
		})
		synctest.Wait() // so that the workers line up in the same order in every run
	}
	t.Cleanup(func() {
		close(p.jobs)
		running.Wait()
	})
	return p
}

func (p *pool) work() {
	done := make(chan struct{})
	p.jobs <- done
	<-done
}

func TestASurgeIsSurvived(t *testing.T) {
	for _, mode := range []adaptive.Mode{adaptive.Adaptive, adaptive.Lenient} {
		bubble(t, mode.String(), func(t *testing.T) {
			var log logbook
			l, service := newLimiter(t, adaptive.WithMode(mode), log.option()), newPool(t)
			before := offer(l, capacity/2, 8*time.Second, service.work)
			equal(t, "timely before the surge", before.timely, before.offered)
			equal(t, "enforcing", l.Status().Enforcing, false)
			log.says(t)

			onset := offer(l, 3*capacity, 2*time.Second, service.work)
			between(t, "the longest wait while the surge may be a burst", onset.longestWait, 0, time.Second)
			surge := offer(l, 3*capacity, 13*time.Second, service.work)
			between(t, "timely in the surge", onset.timely+surge.timely, 15*capacity*85/100, 16*capacity)
			between(t, "the longest wait", surge.longestWait, 0, adaptive.DefaultMaxDelay)
			equal(t, "degraded", surge.degraded, surge.offered-surge.served)
			s := l.Status()
			if !s.Enforcing || !s.Shedding || s.Cause != "queueing" {
				t.Errorf("status in the surge = %+v", s)
			}
			between(t, "concurrency limit", s.ConcurrencyLimit, workers/2, 5*workers)
			between(t, "maxSuccessQPS", int(s.MaxSuccessQPS), capacity*9/10, capacity*3/2)
			log.says(t, `level=WARN msg="shedding started" cause=queueing`)
			log.says(t, `evidence="latency climbs with concurrency"`)
			log.saysFirstState(t, `state="own queue" reason="latency climbs with concurrency"`)

			after := offer(l, capacity/2, 5*time.Second, service.work)
			equal(t, "timely after the surge", after.timely, after.offered)
			log.says(t, "shedding started", `level=INFO msg="shedding stopped"`)
			served := uint64(before.served + onset.served + surge.served + after.served)
			equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: served, Succeeded: served, Shed: uint64(onset.degraded + surge.degraded)})
			equal(t, "shedding", l.Status().Shedding, false)
		})
	}
}

func TestStrictModeSurvivesASurgeWithoutDegrading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, service := newLimiter(t, adaptive.WithMode(adaptive.Strict)), newPool(t)
		offer(l, capacity/2, 12*time.Second, service.work)
		surge := offer(l, 3*capacity, 10*time.Second, service.work)
		between(t, "timely", surge.timely, 10*capacity*8/10, 11*capacity)
		equal(t, "degraded", surge.degraded, 0)
	})
}

func TestObserveModeOnlyCountsWhatASurgeWouldLose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		l, service := newLimiter(t, adaptive.WithMode(adaptive.Observe), log.option()), newPool(t)
		before := offer(l, capacity/2, 8*time.Second, service.work)
		equal(t, "shed before the surge", l.Status().Calls.Shed, 0)

		surge := offer(l, 3*capacity, 3*time.Second, service.work)
		equal(t, "served", surge.served, surge.offered)
		equal(t, "the longest wait", surge.longestWait, 0)
		between(t, "timely, with nothing to protect the service", surge.timely, 0, capacity/2)
		s := l.Status()
		between(t, "shed", int(s.Calls.Shed), surge.offered/2, surge.offered)
		equal(t, "admitted", int(s.Calls.Admitted), before.offered+surge.offered)
		equal(t, "enforcing", s.Enforcing, false)
		log.says(t, `"shedding would have started" cause=queueing`, "shedding would have stopped")
	})
}

func TestMaxSuccessQPSFollowsCapacityDownAndUp(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	synctest.Test(t, func(t *testing.T) {
		l, service := newLimiter(t), newPool(t)
		offer(l, capacity/2, 5*time.Second, service.work)
		for _, slowdown := range []int{1, 3, 1} {
			service.slowdown.Store(int64(slowdown))
			offer(l, capacity*3/2, 20*time.Second, service.work)
			between(t, "maxSuccessQPS over capacity", l.Status().MaxSuccessQPS/float64(capacity/slowdown), 0.85, 1.5)
		}
	})
}

func TestAQuietNightDoesNotCapTheMorning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, service := newLimiter(t), newPool(t)
		offer(l, capacity/2, 5*time.Second, service.work)
		if evening := offer(l, 2*capacity, 5*time.Second, service.work); evening.degraded == 0 {
			t.Fatal("the evening's overload shed nothing")
		}
		offer(l, 1, 10*time.Minute, service.work)
		equal(t, "threshold at night", l.Status().Threshold, adaptive.DefaultMinQPS)
		morning := offer(l, capacity*8/10, 5*time.Second, service.work)
		equal(t, "timely in the morning", morning.timely, morning.offered)
	})
}

func TestHealthyGrowthIsNotShed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, work := newLimiter(t), func() { time.Sleep(100 * time.Millisecond) }
		offer(l, 50, 5*time.Second, work)
		step := offer(l, 750, 5*time.Second, work)
		equal(t, "timely", step.timely, step.offered)
	})
}
