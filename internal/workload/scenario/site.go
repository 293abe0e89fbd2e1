package scenario

import (
	"cmp"
	"math"
	"time"
)

// Route is one kind of request.
type Route struct {
	// Path may hold {id}, which is a fresh number in each request.
	Path string
	// Method is GET unless it is set.
	Method string
	// Backend is the index of the backend that does its work.
	Backend int
	// Loads has one for each phase. The last also holds for any later phases.
	Loads []Load
	// Bystander marks a route that does not cause the overload. It is scored
	// apart, and left out of the goodput.
	Bystander bool
	// Direct marks a client that calls the backend with no limiter in between.
	Direct bool
	// Stream is set if the route answers with a stream of events.
	Stream Stream
}

// Stream is the way that a route answers in events. The zero Stream is a plain answer.
type Stream struct {
	// EventEvery is the time between events while a call is worked on, and from
	// the start of that to the first. The last comes as the work ends.
	EventEvery time.Duration
	// LateHeaders sends the headers with the first event, and not as the request arrives.
	LateHeaders bool
}

// FirstEvent is how long an idle service takes to begin the answer to a call of so
// much work. A plain answer is its own first event.
func (s Stream) FirstEvent(work time.Duration) time.Duration {
	if s.EventEvery == 0 {
		return work
	}
	return min(work, s.EventEvery)
}

// Load is a route's traffic in one phase.
type Load struct {
	// These are as in Phase.
	Rate, RateEnd float64
	Work, WorkEnd time.Duration
	// Prompt is the mean of Call.Prompt.
	Prompt time.Duration
	// Burst more calls come at once as the phase begins, and then every BurstEvery.
	Burst      int
	BurstEvery time.Duration
	// Failures is the share of calls that fail, each after just the mean work, as timeouts do.
	Failures float64
}

// LoadIn returns the route's traffic in a phase.
func (r Route) LoadIn(phase int) Load { return r.Loads[min(phase, len(r.Loads)-1)] }

// MeanRate is the calls a second over a phase of that length, bursts included.
func (l Load) MeanRate(length time.Duration) float64 {
	rate := between(l.Rate, cmp.Or(l.RateEnd, l.Rate), 0.5)
	if l.Burst > 0 {
		rate += float64(l.Burst) * math.Ceil(float64(length)/float64(l.BurstEvery)) / length.Seconds()
	}
	return rate
}

// Backend is one capacity, shared by the routes that name it and by all replicas.
type Backend struct {
	Service Service
	// Slots has a number for each phase. The last also holds for any later phases.
	Slots []int
	Pause Pause
	// RunsAbandoned keeps a call in a Pool's queue after its client has hung up.
	RunsAbandoned bool
	// BatchSlowdown is the part by which each further call slows a pass of a Batching backend.
	BatchSlowdown float64
}

// SlotsIn returns how many calls the backend can work on at full speed in a phase.
func (b *Backend) SlotsIn(phase int) int {
	if b.Service == Ample {
		return math.MaxInt
	}
	return b.Slots[min(phase, len(b.Slots)-1)]
}

// Pause makes a backend stand still for the last Length of each period of Every.
// The zero Pause never does.
type Pause struct{ Length, Every time.Duration }

// End returns when work that begins at start is done. Both count from the start of the run.
func (p Pause) End(start, work time.Duration) time.Duration {
	if p.Length == 0 {
		return start + work
	}
	running := p.Every - p.Length
	ran := start/p.Every*running + min(start%p.Every, running) + work
	return ran/running*p.Every + ran%running
}

// Replica is one copy of the service, with a limiter of its own. A restart is
// one that leaves and another that joins.
type Replica struct {
	// Share is its part of the calls, beside the shares of the others that are there.
	Share float64
	// It gets calls from Joins until Leaves, if that is set. Some replica must be there at all times.
	Joins, Leaves time.Duration
	// ClockAhead is how far its wall clock is ahead of the true time.
	ClockAhead time.Duration
}

func (r Replica) shareAt(at time.Duration) float64 {
	if at < r.Joins || r.Leaves > 0 && at >= r.Leaves {
		return 0
	}
	return r.Share
}

// WithDefaults returns s with everything spelled out that it leaves to a default.
func (s Scenario) WithDefaults() Scenario {
	s.Allowance = cmp.Or(s.Allowance, Allowance)
	s.Patience = cmp.Or(s.Patience, patienceInAllowances*s.Allowance)
	if len(s.Routes) == 0 {
		only := Route{Path: "/work"}
		for _, p := range s.Phases {
			only.Loads = append(only.Loads, Load{Rate: p.Rate, RateEnd: p.RateEnd, Work: p.Work, WorkEnd: p.WorkEnd})
		}
		s.Routes = []Route{only}
	}
	if len(s.Backends) == 0 {
		only := Backend{Service: s.Service}
		for _, p := range s.Phases {
			only.Slots = append(only.Slots, p.Slots)
		}
		s.Backends = []Backend{only}
	}
	if len(s.Replicas) == 0 {
		s.Replicas = []Replica{{Share: 1}}
	}
	return s
}

// FirstOverload returns the first phase that asks more of some backend than it can do, or -1.
func (s Scenario) FirstOverload() int {
	s = s.WithDefaults()
	for phase := range s.Phases {
		for backend := range s.Backends {
			if s.overloadsBackend(backend, phase) {
				return phase
			}
		}
	}
	return -1
}

func (s Scenario) overloadsBackend(backend, phase int) bool {
	var busySlots float64
	for _, r := range s.Routes {
		if load := r.LoadIn(phase); r.Backend == backend {
			busySlots += load.MeanRate(s.Phases[phase].Duration) * load.Work.Seconds()
		}
	}
	return busySlots > float64(s.Backends[backend].SlotsIn(phase))
}
