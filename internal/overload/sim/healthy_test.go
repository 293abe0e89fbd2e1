package sim_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
)

func TestABurstAfterALullIsNoStall(t *testing.T) {
	for name, last := range map[string]runningCall{
		"a success within one tick": {ends: ms, outcome: gate.Success},
		"a failure":                 {ends: 50 * ms, outcome: gate.Failure},
		"a call given up":           {ends: 50 * ms, outcome: gate.Ignored},
		"a long poll":               {ends: forever, outcome: gate.Success},
	} {
		r := newRig()
		r.takes(50*ms, gate.Success)
		r.run(3*time.Second, r.every(20*ms))
		r.run(100*ms, idle)
		r.takes(last.ends, last.outcome)
		r.run(15*time.Second, burst(1, 1))
		r.takes(50*ms, gate.Success)
		if r.run(time.Second, burst(400, 10)); r.shed > 0 || r.waited > 0 {
			t.Errorf("after %s: %d calls were shed and %d made to wait", name, r.shed, r.waited)
		}
	}
}

func TestAServiceWithRoomIsLeftAloneWhateverTheTraffic(t *testing.T) {
	t.Parallel()
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 7))
		spanning := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
		anyOf := func(values ...float64) float64 { return values[random.IntN(len(values))] }
		work, sigma := spanning(0.001, 1), anyOf(0, 0.1, 0.5, 1.25)
		failures, longPolls := anyOf(0, 0, 0.02, 0.3), anyOf(0, 0, 0, 0.01)

		r := newRig()
		r.serve = func() (time.Duration, gate.Outcome) {
			latency := logNormal(random, time.Duration(work*float64(time.Second)), sigma)()
			switch draw := random.Float64(); {
			case draw < failures:
				return latency, gate.Failure
			case draw < failures+longPolls:
				return 25 * time.Second, gate.Success
			}
			return latency, gate.Success
		}
		for range 12 {
			arrivals := idle
			if kind := random.IntN(4); kind == 1 {
				calls := spanning(10, 500)
				arrivals = burst(int(calls), 1+int(calls/spanning(1, 60)))
			} else if kind > 1 {
				arrivals = poisson(random, spanning(0.5, min(2000, 500/work)))
			}
			if r.run(time.Duration(spanning(100, 20_000))*ms, arrivals); r.shed > 0 {
				t.Fatalf("seed %d: %d calls were shed by %v", seed, r.shed, r.now)
			}
		}
	}
}

func TestASlowdownOfLikeCallsDuringALeapInTrafficIsShedForTwoSecondsAtMost(t *testing.T) {
	r := newRig()
	r.takes(150*ms, gate.Success)
	r.run(5*time.Second, r.every(50*ms))
	r.run(100*ms, r.every(ms))
	r.takes(450*ms, gate.Success)
	r.run(2*time.Second, r.every(2*ms))
	if r.run(5*time.Second, r.every(2*ms)); r.shed > 0 {
		t.Errorf("%d calls were shed after the first two seconds", r.shed)
	}
}

// Later calls are slower, as in a queue. Only the review can tell that the limit does not help.
func TestASlowdownDuringALeapInTrafficIsShedBriefly(t *testing.T) {
	t.Parallel()
	shed := medianOfSeeds(func(seed uint64) float64 {
		r, random := newRig(), rand.New(rand.NewPCG(seed, 7))
		work := logNormal(random, 150*ms, 0.2)
		r.serve = func() (time.Duration, gate.Outcome) { return work(), gate.Success }
		r.run(5*time.Second, poisson(random, 50))
		r.run(100*ms, poisson(random, 600))
		work = logNormal(random, 450*ms, 0.2)
		r.run(10*time.Second, poisson(random, 600))
		return float64(r.shed)
	})
	if shed > 1500 {
		t.Errorf("%v of 6,000 calls were shed", shed)
	}
}
