// Package scenario describes overload experiments: a service, the traffic
// sent to it, and how a run is scored. The simulator and the benchmark over
// real HTTP play the same descriptions.
package scenario

import (
	"math"
	"time"
)

const (
	// Allowance is the added delay up to which an answer is still good. Added delay
	// is latency beyond what an idle service would have taken.
	Allowance = 100 * time.Millisecond
	// Patience is the added delay after which a client hangs up.
	Patience = time.Second
)

// Service is the way a service behaves when it has more calls than slots.
type Service int

const (
	// Pool runs one call in each slot and queues the rest, first in first
	// out. A call whose client hangs up leaves the queue; work that has begun
	// runs to its end.
	Pool Service = iota
	// Thrashing has no queue: see ThrashedWork.
	Thrashing
	// CPU computes on real cores, so only a real run can play it.
	CPU
)

// String returns the service's name in lower case.
func (s Service) String() string { return [...]string{"pool", "thrashing", "cpu"}[s] }

// ThrashedWork is how long a call takes in a Thrashing service that holds
// calls calls once it has arrived, itself included.
func ThrashedWork(work time.Duration, calls, slots int) time.Duration {
	if calls <= slots {
		return work
	}
	crowding := float64(calls) / float64(slots)
	return min(time.Duration(float64(work)*crowding*math.Sqrt(crowding)), max(3*time.Second, 3*work))
}

// Mix is the way that the work of single calls is spread around the mean.
type Mix int

const (
	// Even work is log-normal with σ = 0.5.
	Even Mix = iota
	// Mixed is Even, with one call in ten 9 times as long and the rest a ninth.
	Mixed
	// HeavyTail is log-normal with σ = 1.25.
	HeavyTail
	// Stragglers is Even, with a few 30-second calls that make up a fifth of the work.
	Stragglers
)

// String returns the mix's name in lower case.
func (m Mix) String() string { return [...]string{"even", "mixed", "heavy-tail", "stragglers"}[m] }

// Phase is a stretch of a scenario with one number of slots.
type Phase struct {
	Duration time.Duration
	Slots    int
	// Rate is in calls a second. It moves linearly to RateEnd, if that is set.
	Rate, RateEnd float64
	// Work is a call's mean. It moves linearly to WorkEnd, if that is set.
	Work, WorkEnd time.Duration
	// Warmup marks a phase that is played but not scored.
	Warmup bool
}

// Group is one part of the traffic.
type Group struct {
	// Weight is its part of the calls, beside the other groups' weights.
	Weight float64
	// Priority is from -1 to 2, as in the adaptive package.
	Priority int8
	// Keys is how many keys of its own share its calls evenly. With 0 they carry none.
	Keys int
	// NewKeysEvery, if set, is how often it moves to other keys.
	NewKeysEvery time.Duration
	// Protected marks the calls that should succeed whatever the others do.
	Protected bool
}

// Scenario is one experiment.
type Scenario struct {
	Name    string
	Service Service
	Mix     Mix
	Phases  []Phase
	// QuickFailures is the share of calls that fail almost at once.
	QuickFailures float64
	// Retries is how often a client repeats a call that was refused.
	Retries int
	// Neighbour asks for other processes that fill every core at nice 19.
	Neighbour bool
	// Target is the goodput to reach, from 0 to 1.
	Target float64
	// Groups say who sends the calls. With none, all calls are alike.
	Groups []Group
	// ProtectedTarget is the share of the protected calls that must succeed.
	ProtectedTarget float64
}

// Duration is the length of all phases together.
func (s Scenario) Duration() time.Duration {
	var total time.Duration
	for _, p := range s.Phases {
		total += p.Duration
	}
	return total
}
