package scenario

import (
	"cmp"
	"math"
	"math/rand/v2"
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
	Work  time.Duration
	Phase int
	Fails bool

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

// Calls draws the scenario's traffic, in order of time: Poisson arrivals that
// do not slow down when the service does. One seed always gives the same calls.
func (s Scenario) Calls(seed uint64) []Call {
	random := rand.New(rand.NewPCG(seed, 0))
	calls := make([]Call, 0, int(1.02*s.ExpectedCalls()))
	var start time.Duration
	for i, p := range s.Phases {
		rateEnd, workEnd := cmp.Or(p.RateEnd, p.Rate), cmp.Or(p.WorkEnd, p.Work)
		peak, length := max(p.Rate, rateEnd), p.Duration.Seconds()
		for t := random.ExpFloat64() / peak; t < length; t += random.ExpFloat64() / peak {
			// Thinning arrivals at the peak rate keeps a ramp Poisson.
			if random.Float64()*peak > between(p.Rate, rateEnd, t/length) {
				continue
			}
			mean := between(float64(p.Work), float64(workEnd), t/length)
			call := Call{At: start + time.Duration(t*float64(time.Second)), Phase: i}
			if call.Fails = random.Float64() < s.QuickFailures; call.Fails {
				call.Work = time.Duration(mean / failureSpeedup)
			} else {
				call.Work = time.Duration(s.Mix.draw(random, mean))
			}
			calls = append(calls, call)
		}
		start += p.Duration
	}
	if len(s.Groups) > 0 {
		s.assignGroups(random, calls)
	}
	return calls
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
	for _, p := range s.Phases {
		total += between(p.Rate, cmp.Or(p.RateEnd, p.Rate), 0.5) * p.Duration.Seconds()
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
