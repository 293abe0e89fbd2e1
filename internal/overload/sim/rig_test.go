package sim_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
)

const (
	ms      = time.Millisecond
	forever = 24 * time.Hour
)

// rig plays services that no scenario describes, a millisecond at a time.
type rig struct {
	*gate.Gate
	now time.Duration
	// serve says how a call that is admitted now will end.
	serve   func() (time.Duration, gate.Outcome)
	running []runningCall
	ready   []gate.Permit
	waiting int

	succeeded, waited, shed int
}

type runningCall struct {
	pass    gate.Permit
	ends    time.Duration
	outcome gate.Outcome
}

func newRig() *rig {
	r := &rig{}
	r.Gate = gate.New(gate.Config{
		Law:          law.DefaultConfig(),
		LeaseTimeout: gate.DefaultLeaseTimeout,
		Clock:        func() time.Duration { return r.now },
		Wake:         func() {},
		Resolved: func(p gate.Permit, admitted bool) {
			if r.waiting--; admitted {
				r.ready = append(r.ready, p)
			} else {
				r.shed++
			}
		},
	})
	return r
}

func (r *rig) takes(latency time.Duration, outcome gate.Outcome) {
	r.serve = func() (time.Duration, gate.Outcome) { return latency, outcome }
}

// run sends as many calls in each millisecond as arrivals says. It starts the counts afresh.
func (r *rig) run(length time.Duration, arrivals func() int) {
	r.succeeded, r.waited, r.shed = 0, 0, 0
	for end := r.now + length; r.now < end; r.now += ms {
		r.running = slices.DeleteFunc(r.running, func(c runningCall) bool {
			if c.ends <= r.now && c.pass.Done(c.outcome) && c.outcome == gate.Success {
				r.succeeded++
			}
			return c.ends <= r.now
		})
		if r.now%gate.TickInterval == 0 {
			r.Tick(nil)
		}
		for range arrivals() {
			switch pass, verdict := r.Enter(gate.Call{}); verdict {
			case gate.Admitted:
				r.ready = append(r.ready, pass)
			case gate.Queued:
				r.waiting++
				r.waited++
			default:
				r.shed++
			}
		}
		for _, pass := range r.ready {
			latency, outcome := r.serve()
			r.running = append(r.running, runningCall{pass, r.now + latency, outcome})
		}
		r.ready = r.ready[:0]
	}
}

func (r *rig) every(interval time.Duration) func() int {
	return func() int { return int((r.now+ms)/interval - r.now/interval) }
}

func (r *rig) keep(calls int) func() int {
	return func() int { return max(0, calls-len(r.running)-len(r.ready)-r.waiting) }
}

// pool returns a queue in front of ten workers that serve 500 calls a second, for a rig's serve.
func (r *rig) pool() func() (time.Duration, gate.Outcome) {
	return r.poolOf(10, forever, func() time.Duration { return 20 * ms })
}

// poolOf fails the calls that would wait longer than timeout.
func (r *rig) poolOf(slots int, timeout time.Duration, work func() time.Duration) func() (time.Duration, gate.Outcome) {
	freeAt := make([]time.Duration, slots)
	return func() (time.Duration, gate.Outcome) {
		next := slices.Index(freeAt, slices.Min(freeAt))
		if freeAt[next]-r.now > timeout {
			return timeout, gate.Failure
		}
		freeAt[next] = max(freeAt[next], r.now) + work()
		return freeAt[next] - r.now, gate.Success
	}
}

func (r *rig) limit() int {
	limits, _ := r.Status()
	return limits.Concurrency
}

// burst sends so many calls, each of them in every millisecond, and then no more.
func burst(calls, each int) func() int {
	return func() int {
		now := min(calls, each)
		calls -= now
		return now
	}
}

func logNormal(random *rand.Rand, mean time.Duration, sigma float64) func() time.Duration {
	return func() time.Duration {
		return time.Duration(float64(mean) * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2))
	}
}

func idle() int { return 0 }

func poisson(random *rand.Rand, perSecond float64) func() int {
	gap := func() float64 { return random.ExpFloat64() / (perSecond * ms.Seconds()) }
	next := gap()
	return func() (calls int) {
		for next--; next < 0; next += gap() {
			calls++
		}
		return calls
	}
}
