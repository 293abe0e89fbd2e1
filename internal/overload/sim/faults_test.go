package sim_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func TestTimeoutsThatLookSteadyDriveTheLimitToItsFloor(t *testing.T) {
	t.Parallel()
	for name, history := range map[string]time.Duration{"from the start": 0, "after good service": 10 * time.Second} {
		r := newRig()
		r.takes(50*ms, gate.Success)
		r.run(history, r.keep(100))
		r.takes(5*time.Second, gate.Failure)
		for window := range 100 {
			r.run(5*time.Second, r.keep(100))
			// One more is the call that finds out whether the service is back.
			if r.limit() > 101 {
				t.Fatalf("%s: the limit is %d in window %d", name, r.limit(), window)
			}
		}
		if len(r.running) > 8 {
			t.Errorf("%s: %d calls are in flight at the end, want only the floor and a trial a second", name, len(r.running))
		}
	}
}

func TestCallsFromBeforeATrialDoNotRaiseTheBaseline(t *testing.T) {
	s := scenario.Scenario{Phases: []scenario.Phase{phase(60, 25, 10, 5000)}}
	var trials, last int
	var baselines []time.Duration
	sim.Adaptive(s, s.Calls(1), sim.Watcher{Ticked: func(_ time.Duration, g *gate.Gate) {
		limits, _ := g.Status()
		if limits.Concurrency < 25 && last >= 25 {
			trials++
			baselines = append(baselines, limits.NoLoad)
		}
		last = limits.Concurrency
	}})
	if trials < 10 {
		t.Fatalf("only %d trials below the knee ran", trials)
	}
	latest := baselines[trials-5:]
	slices.Sort(latest)
	if latest[2] < 9*ms || latest[2] > 11*ms {
		t.Errorf("after %d trials the no-load latency is %v, want 10ms", trials, latest[2])
	}
}

func TestHealthChecksAreNoBaselineForRealCalls(t *testing.T) {
	for _, latency := range []time.Duration{50 * ms, 400 * ms} {
		r := newRig()
		r.takes(200*time.Microsecond, gate.Success)
		r.run(10*time.Minute, r.every(5*time.Second))
		r.takes(latency, gate.Success)
		r.run(time.Minute, r.keep(20))
		if limit := r.limit(); r.shed > 0 || limit > 0 && limit < 20 {
			t.Errorf("calls of %v: %d were shed and the limit is %d", latency, r.shed, limit)
		}
	}
}

func TestAHangStaysBoundedAndServiceResumes(t *testing.T) {
	for name, interval := range map[string]time.Duration{"at half load": 4 * ms, "in a surge": ms} {
		r := newRig()
		r.serve = r.pool()
		r.run(10*time.Second, r.every(interval))
		r.takes(forever, gate.Success)
		r.run(2*time.Minute, r.every(interval))
		if hanging := len(r.running); hanging > 500 {
			t.Errorf("%s: %d calls hang after two minutes", name, hanging)
		}

		// The calls that hang never return, as on connections that have gone dead.
		r.serve = r.pool()
		r.run(2*time.Second, r.every(4*ms))
		r.run(time.Second, r.every(4*ms))
		if r.shed > 0 || r.succeeded < 240 {
			t.Errorf("%s: in the third second after the hang, %d calls succeeded and %d were shed", name, r.succeeded, r.shed)
		}
	}
}

func TestServiceResumesAtOnceAfterMinutesOfTimeouts(t *testing.T) {
	r := newRig()
	r.takes(100*ms, gate.Success)
	r.run(10*time.Second, r.every(ms))
	r.takes(time.Second, gate.Ignored)
	r.run(3*time.Minute, r.every(ms))
	if len(r.running) > 8 {
		t.Errorf("%d calls are waiting to time out", len(r.running))
	}
	r.takes(100*ms, gate.Success)
	r.run(2*time.Second, r.every(ms))
	if r.run(time.Second, r.every(ms)); r.shed > 0 {
		t.Errorf("in the third second after the timeouts, %d calls succeeded and %d were shed", r.succeeded, r.shed)
	}
}

func TestLongPollsDoNotCloseTheService(t *testing.T) {
	r := newRig()
	r.serve = r.pool()
	r.run(10*time.Second, r.every(ms))
	if r.limit() == 0 {
		t.Fatal("no limit is in force")
	}
	r.takes(forever, gate.Success)
	r.run(200*ms, r.every(ms))
	r.serve = r.pool()
	r.run(2*time.Second, r.every(4*ms))
	if r.run(5*time.Second, r.every(4*ms)); r.shed > 0 {
		t.Errorf("%d calls were shed beside %d long polls", r.shed, len(r.running))
	}
}

// A cache, or a flood of 404s, answers most calls while a database gets 2.5 times what it can take.
func TestAQueueIsSeenThoughMostCallsPassItBy(t *testing.T) {
	t.Parallel()
	const runs, length, capacity = 8, 15 * time.Second, 200.0
	for _, c := range []struct {
		work, quick time.Duration
		// quickRate is the quick calls a second, from the start or only in the surge.
		quickRate float64
		fromStart bool
	}{
		{20 * ms, ms / 10, 500, true}, {20 * ms, 5 * ms, 500, true}, {20 * ms, ms / 10, 5000, false},
		{20 * ms, 5 * ms, 2000, false}, {100 * ms, ms / 10, 500, false}, {100 * ms, 5 * ms, 2000, true},
	} {
		var onTime float64
		for seed := range uint64(runs) {
			r, random := newRig(), rand.New(rand.NewPCG(seed, 2))
			database := r.poolOf(int(capacity*c.work.Seconds()), 5*time.Second, logNormal(random, c.work, 0.5))
			var answered float64
			send := func(length time.Duration, slowRate, quickRate float64) {
				answered, r.serve = 0, func() (time.Duration, gate.Outcome) {
					if random.Float64()*(quickRate+slowRate) < quickRate {
						return c.quick, gate.Success
					}
					latency, outcome := database()
					if latency < 2*c.work+scenario.Allowance {
						answered++
					}
					return latency, outcome
				}
				r.run(length, poisson(random, slowRate+quickRate))
			}
			if c.fromStart {
				send(5*time.Second, capacity/2, c.quickRate)
			} else {
				send(5*time.Second, capacity/2, 0)
			}
			send(length, 2.5*capacity, c.quickRate)
			onTime += answered / (capacity * length.Seconds() * runs)
		}
		if onTime < 0.85 {
			t.Errorf("%+v: the database answered %.2f of what it can on time", c, onTime)
		}
	}
}

func TestClientsThatWaitTheirTurnAreStillKeptOnTime(t *testing.T) {
	r := newRig()
	r.serve = r.pool()
	r.run(10*time.Second, r.keep(300))
	if r.run(10*time.Second, r.keep(300)); r.succeeded < 4800 || r.limit() == 0 || r.limit() > 50 {
		t.Errorf("%d of a possible 5,000 calls succeeded, under a limit of %d", r.succeeded, r.limit())
	}
}

// Neither may leave a no-load latency behind that the surge is judged by.
func TestASurgeGetsFullCapacityAfterOddCalls(t *testing.T) {
	for name, c := range map[string]struct {
		calls             int
		latency, interval time.Duration
	}{"long polls": {100, 25 * time.Second, 50 * ms}, "instant calls": {200, 0, 5 * ms}} {
		r := newRig()
		r.takes(c.latency, gate.Success)
		if r.run(time.Duration(c.calls)*c.interval, r.every(c.interval)); r.shed > 0 {
			t.Errorf("%s: %d were shed", name, r.shed)
		}
		r.run(c.latency+time.Second, idle)
		r.serve = r.pool()
		if r.run(6*time.Second, r.every(ms)); r.succeeded < 2700 {
			t.Errorf("after %s: %d of a possible 3,000 calls succeeded", name, r.succeeded)
		}
	}
}
