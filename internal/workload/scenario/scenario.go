// Package scenario describes overload experiments: a service, the traffic
// sent to it, and how a run is scored. The simulator and the benchmark over
// real HTTP play the same descriptions.
package scenario

import (
	"math"
	"time"
)

const (
	// Allowance is the added delay up to which an answer is still good, by default.
	// Added delay is latency beyond what an idle service would have taken.
	Allowance = 100 * time.Millisecond
	// Patience is the added delay after which a client hangs up, by default.
	Patience             = patienceInAllowances * Allowance
	patienceInAllowances = 10
	// RetryPause is how long a client waits before a retry, whatever it was told.
	RetryPause = 100 * time.Millisecond
)

// Service is the way a backend behaves when it has more calls than slots.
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
	// NoQueue answers 503 at once while its slots are taken.
	NoQueue
	// Ample has room for every call.
	Ample
	// Batching is a model server, for routes that stream, in the simulator. It is a Pool
	// that works in passes, each of which gives every call in a slot one event. A pass
	// first reads the prompts of the calls that join it, and is slower in a larger batch.
	Batching
)

// String returns the service's name in lower case.
func (s Service) String() string {
	return [...]string{"pool", "thrashing", "cpu", "no-queue", "ample", "batching"}[s]
}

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

// Phase is a stretch of a scenario. Its slots, rate and work are those of the
// default backend and route.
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

// Scenario is one experiment. By default it has one route, one backend and one replica.
type Scenario struct {
	Name string
	// Service is that of the default backend.
	Service Service
	Mix     Mix
	Phases  []Phase

	Routes   []Route
	Backends []Backend
	Replicas []Replica

	// Allowance defaults to the constant of that name, and Patience to ten allowances.
	Allowance, Patience time.Duration
	// Jitter is the mean time by which the simulator makes each answer and each
	// tick late. A real run has the jitter of its machine.
	Jitter time.Duration
	// QuickFailures is the share of calls that fail almost at once.
	QuickFailures float64
	// Retries is how often a client repeats a call that was refused.
	Retries int
	// RetriesAll makes it also repeat one that failed, or that it hung up on.
	RetriesAll bool
	// Neighbour asks for other processes that fill every core at nice 19.
	Neighbour bool
	// Target is the goodput to reach, from 0 to 1.
	Target float64
	// BystanderTarget is the share of the bystanders' calls that must be good.
	BystanderTarget float64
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

// IsSite reports whether s names its routes, as those of Sites do.
func (s Scenario) IsSite() bool { return len(s.Routes) > 0 }

// BoundsDelay reports whether the p99 of added delay must stay under Allowance.
func (s Scenario) BoundsDelay() bool { return !s.IsSite() && s.Target >= 0.95 }

// FillsCPU reports whether s needs real cores, and all of them.
func (s Scenario) FillsCPU() bool { return s.Service == CPU || s.Neighbour }

// Repeats reports whether a client sends a call again that did not succeed, after so many retries.
func (s Scenario) Repeats(retries int, refused bool) bool {
	return retries < s.Retries && (refused || s.RetriesAll)
}
