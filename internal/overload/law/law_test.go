package law

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
)

// wildService follows no model at all: its traffic, its latency, its failures
// and the pace of its steps jump about. It obeys the limits only at times.
type wildService struct {
	random  *rand.Rand
	now     time.Duration
	number  uint64
	running []wildCall

	arrivals                int
	latency, step           time.Duration
	slope, spread, failures float64
	quickShare              float64
	obeys                   bool
}

type wildCall struct {
	End
	ends time.Duration
}

func oneOf[T float64 | int | time.Duration](random *rand.Rand, values ...T) T {
	return values[random.IntN(len(values))]
}

func (w *wildService) changeItsWays() {
	r := w.random
	w.arrivals = oneOf(r, 0, 1, 3, 20, 200)
	w.latency = oneOf(r, 0, time.Microsecond, time.Millisecond, 30*time.Millisecond, 400*time.Millisecond, time.Hour)
	w.step = oneOf(r, 0, 10*time.Millisecond, 10*time.Millisecond, 10*time.Millisecond, time.Second, time.Hour)
	w.slope, w.spread = oneOf(r, 0, 0.01, 0.3), oneOf(r, 0, 0.5, 3)
	w.failures, w.quickShare, w.obeys = oneOf(r, 0, 0, 0.5, 1), oneOf(r, 0, 0, 0.8), r.IntN(3) > 0
}

func (w *wildService) sample(limits Limits) Sample {
	if w.now == 0 || w.random.IntN(80) == 0 {
		w.changeItsWays()
	}
	var s Sample
	for range w.arrivals {
		concurrency := len(w.running) + 1
		if concurrency > 3000 || w.obeys && limits.Concurrency > 0 && concurrency > limits.Concurrency {
			s.Held++
			continue
		}
		latency := time.Duration(min(1e15, float64(w.latency)*(1+w.slope*float64(concurrency))*math.Exp(w.spread*w.random.NormFloat64())))
		if w.random.Float64() < w.quickShare {
			latency /= 1000
		}
		w.number++
		s.Admitted++
		// The same service at a hundred times the size, now and then.
		concurrency *= 1 + 99*int(w.number/5000%2)
		s.Started = append(s.Started, Start{Number: w.number, At: w.now, Concurrency: concurrency})
		w.running = append(w.running, wildCall{End{Number: w.number, Concurrency: concurrency, Latency: latency, Succeeded: w.random.Float64() >= w.failures}, w.now + latency})
	}
	w.now += w.step
	w.running = slices.DeleteFunc(w.running, func(c wildCall) bool {
		if c.ends <= w.now {
			if s.Ended = append(s.Ended, c.End); c.Succeeded {
				s.Succeeded++
			}
		}
		return c.ends <= w.now
	})
	s.Now, s.InFlight = w.now, len(w.running)
	return s
}

func TestLimitsAreSaneAndRepeatWhateverTheService(t *testing.T) {
	causes := map[Cause]int{}
	for seed := range uint64(40) {
		w := wildService{random: rand.New(rand.NewPCG(seed, 0))}
		c := DefaultConfig()
		c.Alpha, c.Beta = oneOf(w.random, 0.8, 1, 1e-9), oneOf(w.random, 1.2, 1.0001, 1e9)
		c.Allowance, c.Strict = oneOf(w.random, time.Millisecond, DefaultAllowance, time.Minute), seed%8 == 0
		var law, twin Law
		var limits Limits
		for step := range 600 {
			s := w.sample(limits)
			answer := law.Step(c, s)
			if again := twin.Step(c, s); !reflect.DeepEqual(again, answer) {
				t.Fatalf("seed %d, step %d: the same samples gave %+v and %+v", seed, step, answer, again)
			}
			if limits = answer.Lanes[0]; c.Strict {
				limits = answer.Strict
			}
			if !(limits.Threshold >= c.MinQPS && limits.Threshold <= MaxRate && limits.Brake > 0 && limits.Brake <= 1) ||
				limits.Concurrency < 0 || limits.NominalConcurrency() < MinConcurrency && limits.Cause != Queueing && !c.Strict ||
				limits.Pacing && limits.Concurrency != 1 ||
				limits.NoLoad < 0 || limits.MaxWait <= 0 || limits.MaxWait >= c.forWork(limits.NoLoad).Allowance || limits.TimeCalls < 0 {
				t.Fatalf("seed %d, step %d: %+v", seed, step, limits)
			}
			causes[limits.Cause]++
		}
	}
	for _, cause := range []Cause{Open, Strict, Queueing, Stalled} {
		if causes[cause] == 0 {
			t.Errorf("no service led to cause %q, so it went untested", cause)
		}
	}
}

func TestTimesFromTheLawCannotOverflow(t *testing.T) {
	if got := 10 * seconds(1e30); got <= 0 {
		t.Errorf("ten times the longest time is %v", got)
	}
}
