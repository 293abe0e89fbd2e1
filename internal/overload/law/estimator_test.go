package law

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// curveOf returns a window of calls at random concurrencies up to top, on a service with 20 ms of work.
func curveOf(seed uint64, knee, top int, shape shape) *curve {
	random, c := rand.New(rand.NewPCG(seed, 0)), new(curve)
	for range 2 * windowCalls {
		concurrency := 1 + random.IntN(top)
		work := 0.02 * math.Exp(0.3*random.NormFloat64())
		c.profile.add(seconds(work), time.Hour, concurrency)
		load := max(1, float64(concurrency)/float64(knee))
		c.add(concurrency, seconds(work*math.Pow(load, shape.power)+0.02*shape.queued*(load-1)), true)
	}
	return c
}

func weighed(c *curve) *estimator {
	b := new(estimator)
	b.reset()
	b.weigh(c, 0)
	return b
}

func TestTheKneeAndItsShapeAreFoundFromOneWindow(t *testing.T) {
	for _, knee := range []int{4, 20, 150} {
		for _, want := range []shape{{queued: 1}, {power: 1.5}} {
			for seed := range uint64(5) {
				b := weighed(curveOf(seed, knee, 3*knee, want))
				var thrashing, noLoad float64
				for _, h := range b.likely {
					if noLoad += h.weight * h.noLoad; shapes[h.shape].power > 0 {
						thrashing += h.weight
					}
				}
				if got := concurrencyOf(b.median); math.Abs(float64(got-knee)) > 0.25*float64(knee) || math.Abs(noLoad-0.021) > 0.003 {
					t.Errorf("knee %d, %+v, seed %d: found %d, and a no-load latency of %.4f", knee, want, seed, got, noLoad)
				}
				if want.power > 0 && thrashing < 0.5 {
					t.Errorf("knee %d, seed %d: thrashing has a probability of %.2f", knee, seed, thrashing)
				}
			}
		}
	}
}

func TestAFlatCurvePutsTheKneeAboveIt(t *testing.T) {
	for seed := range uint64(5) {
		var below float64
		for _, h := range weighed(curveOf(seed, 1000, 50, shape{queued: 1})).likely {
			if h.knee < 40 {
				below += h.weight
			}
		}
		if below > 0.05 {
			t.Errorf("seed %d: a knee under 40 has a probability of %.2f", seed, below)
		}
	}
}

func TestThePlanErrsHighOnlyWhereAQueueIsCheap(t *testing.T) {
	const queue, thrashing = 2, 5
	limit := func(shape int, noLoad float64) int {
		likely := []hypothesis{{knee: 20, shape: shape, noLoad: noLoad, weight: 0.5}, {knee: 24, shape: shape, noLoad: noLoad, weight: 0.5}, {knee: maxConcurrency}}
		return newPlan(likely, 20, utility{allowance: 0.1, longest: 1}, 1.5, 0.25, 0).limit
	}
	if quick, slow, thrashes := limit(queue, 0.01), limit(queue, 2), limit(thrashing, 0.1); quick < 28 || slow > 21 || thrashes > 24 {
		t.Errorf("the limits are %d for a quick queue, %d for a slow one and %d for thrashing", quick, slow, thrashes)
	}
}

func TestAQueueShrinksTheSpreadAndASlowerServiceDoesNot(t *testing.T) {
	for name, c := range map[string]struct {
		times, wait float64
		shrunk      bool
	}{"unchanged": {1, 0, false}, "five times slower": {5, 0, false}, "a queue": {1, 0.15, true}, "slower, with a queue": {3, 0.4, true}} {
		var wrong int
		for seed := range uint64(100) {
			random := rand.New(rand.NewPCG(seed, 0))
			var p spread
			for range 200 {
				p.add(math.Log(0.04)+0.5*random.NormFloat64(), true)
			}
			for range 40 {
				p.add(math.Log(0.04*c.times*math.Exp(0.5*random.NormFloat64())+c.wait), false)
			}
			if p.shrunk() != c.shrunk {
				wrong++
			}
		}
		if wrong > 5 {
			t.Errorf("%s: %d of 100 runs were misjudged", name, wrong)
		}
	}
}
