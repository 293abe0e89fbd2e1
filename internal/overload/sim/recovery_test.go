package sim_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// Each service has room for four times its traffic, before and after the incident.
func TestTrafficIsLetBackInSoonAfterAnIncident(t *testing.T) {
	t.Parallel()
	const runs, timeout = 10, 6 * time.Second
	for name, c := range map[string]struct {
		work                time.Duration
		rate                float64
		slotsLeft           int
		length, mostForgone time.Duration
	}{
		"one slot is left":     {30 * ms, 170, 1, 9 * time.Second, 2 * time.Second},
		"a third is left":      {220 * ms, 360, 27, 25 * time.Second, 4 * time.Second},
		"every call times out": {20 * ms, 440, 0, 8 * time.Second, 6 * time.Second},
	} {
		var forgone time.Duration
		for seed := range uint64(runs) {
			random := rand.New(rand.NewPCG(seed, 0))
			r, arrivals, work := newRig(), poisson(random, c.rate), logNormal(random, c.work, 0.5)
			slots := int(4 * c.rate * c.work.Seconds())
			r.serve = r.poolOf(slots, timeout, work)
			r.run(10*time.Second, arrivals)
			if r.takes(timeout, gate.Failure); c.slotsLeft > 0 {
				r.serve = r.poolOf(c.slotsLeft, timeout, work)
			}
			r.run(c.length, arrivals)
			r.serve = r.poolOf(slots, timeout, work)
			r.run(time.Minute, arrivals)
			forgone += time.Duration(float64(r.shed) / c.rate / runs * float64(time.Second))
		}
		if forgone > c.mostForgone {
			t.Errorf("%s: %v of traffic was shed afterwards, want at most %v", name, forgone, c.mostForgone)
		}
	}
}

func TestLongPollsDoNotKeepALimitSheddingAfterItsSurge(t *testing.T) {
	const slots, work, capacity, poll = 10, 20 * ms, 500, 25 * time.Second
	for _, standing := range []float64{30, 200} {
		random := rand.New(rand.NewPCG(1, 0))
		r, polls := newRig(), standing/poll.Seconds()
		pool := r.poolOf(slots, forever, logNormal(random, work, 0.5))
		play := func(load float64, length time.Duration) (shed float64) {
			rate := load*capacity + polls
			r.serve = func() (time.Duration, gate.Outcome) {
				if random.Float64() < polls/rate {
					return poll, gate.Success
				}
				return pool()
			}
			r.run(length, poisson(random, rate))
			return float64(r.shed) / (rate * length.Seconds())
		}
		before, during, after := play(0.5, 30*time.Second), play(3, 40*time.Second), play(0.5, time.Minute)
		if before > 0 || during < 0.6 || after > 0.02 {
			t.Errorf("%v polls: shed %.3f before the surge, %.3f in it and %.3f after, want 0, two thirds and at most 0.02", standing, before, during, after)
		}
	}
}

// Slow calls in a small pool fill its limit as a pulse begins, while the mean demand is still low.
func TestALimitOutlastsTheLullsBetweenPulses(t *testing.T) {
	s := scenario.Scenario{Phases: []scenario.Phase{phase(60, 4, 400, 3)}}
	s.Phases[0].Warmup = true
	for range 8 {
		s.Phases = append(s.Phases, phase(30, 4, 400, 30), phase(30, 4, 400, 3))
	}
	if got, _ := medians(s); got < 0.75 {
		t.Errorf("goodput is %.3f, want at least 0.75", got)
	}
}
