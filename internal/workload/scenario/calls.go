package scenario

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

const (
	stragglerWork  = 30 * time.Second
	stragglerShare = 0.2
	// failureSpeedup is how much sooner than the mean a quick failure ends.
	failureSpeedup = 50
)

// Call is one request of a scenario.
type Call struct {
	// At is when it is sent, from the start of the run.
	At time.Duration
	// Work is how long an idle service takes to answer it.
	Work time.Duration
	// Prompt is how long a Batching backend takes to read it, before that work.
	Prompt time.Duration
	Phase  int
	// Route and Replica are indexes in its scenario.
	Route, Replica uint16
	Fails          bool

	Protected bool
	Priority  int8
	// Group is the index of its group, and Key the number of its key, or 0 for none.
	Group uint8
	Key   uint32
}

// KeyText returns the call's key as a limiter is told it.
func (c Call) KeyText() string {
	if c.Key == 0 {
		return ""
	}
	return "key-" + strconv.Itoa(int(c.Group)) + "-" + strconv.FormatUint(uint64(c.Key), 10)
}

// IdleLatency is how long an idle service takes to begin its answer to c. s must have its routes.
func (s *Scenario) IdleLatency(c Call) time.Duration {
	return c.Prompt + s.Routes[c.Route].Stream.FirstEvent(c.Work)
}

// Calls draws the scenario's traffic, in order of time: Poisson arrivals that
// do not slow down when the service does. One seed always gives the same calls.
func (s Scenario) Calls(seed uint64) []Call {
	s = s.WithDefaults()
	random := rand.New(rand.NewPCG(seed, 0))
	calls := make([]Call, 0, int(1.02*s.ExpectedCalls()))
	var start time.Duration
	for phase, p := range s.Phases {
		first := len(calls)
		for route := range s.Routes {
			calls = s.appendCalls(calls, random, Call{At: start, Phase: phase, Route: uint16(route)})
		}
		slices.SortFunc(calls[first:], func(a, b Call) int { return cmp.Compare(a.At, b.At) })
		start += p.Duration
	}
	if len(s.Groups) > 0 {
		s.assignGroups(random, calls)
	}
	if len(s.Replicas) > 1 {
		s.assignReplicas(random, calls)
	}
	return calls
}

// appendCalls draws the calls of origin's route and phase, which begins at origin.At.
func (s Scenario) appendCalls(calls []Call, random *rand.Rand, origin Call) []Call {
	load, length := s.Routes[origin.Route].LoadIn(origin.Phase), s.Phases[origin.Phase].Duration.Seconds()
	rateEnd, workEnd := cmp.Or(load.RateEnd, load.Rate), cmp.Or(load.WorkEnd, load.Work)
	send := func(t float64) {
		call, mean := origin, between(float64(load.Work), float64(workEnd), t/length)
		call.At += time.Duration(t * float64(time.Second))
		if call.Fails = random.Float64() < s.QuickFailures; call.Fails {
			call.Work = time.Duration(mean / failureSpeedup)
		} else if call.Fails = load.Failures > 0 && random.Float64() < load.Failures; call.Fails {
			call.Work = time.Duration(mean)
		} else {
			call.Work = time.Duration(s.Mix.draw(random, mean))
		}
		if load.Prompt > 0 {
			call.Prompt = time.Duration(s.Mix.draw(random, float64(load.Prompt)))
		}
		calls = append(calls, call)
	}
	peak := max(load.Rate, rateEnd)
	for t := random.ExpFloat64() / peak; t < length; t += random.ExpFloat64() / peak {
		// Thinning arrivals at the peak rate keeps a ramp Poisson.
		if random.Float64()*peak <= between(load.Rate, rateEnd, t/length) {
			send(t)
		}
	}
	for t := 0.0; load.Burst > 0 && t < length; t += load.BurstEvery.Seconds() {
		for range load.Burst {
			send(t)
		}
	}
	return calls
}

// assignReplicas draws replicas until it accepts one, in proportion to its share at that time.
func (s Scenario) assignReplicas(random *rand.Rand, calls []Call) {
	var largest float64
	for _, r := range s.Replicas {
		largest = max(largest, r.Share)
	}
	for i := range calls {
		for c, accepted := &calls[i], false; !accepted; {
			c.Replica = uint16(random.IntN(len(s.Replicas)))
			accepted = random.Float64()*largest < s.Replicas[c.Replica].shareAt(c.At)
		}
	}
}

func (s Scenario) assignGroups(random *rand.Rand, calls []Call) {
	var total float64
	for _, g := range s.Groups {
		total += g.Weight
	}
	for i := range calls {
		c := &calls[i]
		for left := random.Float64() * total; int(c.Group) < len(s.Groups)-1; c.Group++ {
			if left -= s.Groups[c.Group].Weight; left < 0 {
				break
			}
		}
		g := s.Groups[c.Group]
		c.Priority, c.Protected = g.Priority, g.Protected
		if g.Keys > 0 {
			moves := int(c.At / cmp.Or(g.NewKeysEvery, math.MaxInt64))
			c.Key = uint32(1 + moves*g.Keys + random.IntN(g.Keys))
		}
	}
}

// ExpectedCalls is the mean number of calls that the scenario sends.
func (s Scenario) ExpectedCalls() float64 {
	var total float64
	for _, r := range s.WithDefaults().Routes {
		for phase, p := range s.Phases {
			total += r.LoadIn(phase).MeanRate(p.Duration) * p.Duration.Seconds()
		}
	}
	return total
}

func (m Mix) draw(random *rand.Rand, mean float64) float64 {
	sigma := 0.5
	switch m {
	case Mixed:
		if random.IntN(10) == 0 {
			mean *= 9
		} else {
			mean /= 9
		}
	case HeavyTail:
		sigma = 1.25
	case Stragglers:
		if random.Float64() < stragglerShare*mean/float64(stragglerWork) {
			return float64(stragglerWork)
		}
		mean *= 1 - stragglerShare
	}
	return mean * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2)
}

func between(from, to, part float64) float64 { return from + (to-from)*part }
