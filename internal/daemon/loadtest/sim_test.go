package loadtest

import (
	"container/heap"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const ms = time.Millisecond

// simulated is a service on fake time. Work that has begun outlasts a step, as on a real one.
type simulated struct {
	kind  scenario.Service
	mix   scenario.Mix
	slots int
	work  time.Duration
	// steady gives every call the same work.
	steady bool
	// admits, if set, is a concurrency limit in front.
	admits int
	// alter, if set, may change a request's result.
	alter func(at time.Duration, rate float64, s *sample)

	seed    uint64
	began   time.Time
	timeout time.Duration
	// inside holds when each admitted call ends, and busy when each slot in use is free.
	inside, busy times
	highest      float64
}

func (s simulated) capacity() float64 { return float64(s.slots) / s.work.Seconds() }

func (s simulated) String() string {
	return fmt.Sprintf("%v %d×%v %v admitting %d steady %v", s.kind, s.slots, s.work, s.mix, s.admits, s.steady)
}

func (s *simulated) play(ctx context.Context, rate float64, count int) ([]sample, error) {
	s.highest = max(s.highest, rate)
	start := time.Since(s.began)
	samples, end := make([]sample, count), start
	works := s.draw(count)
	if s.kind == scenario.CPU {
		works = s.share(rate, works)
	}
	for i, work := range works {
		at := start + dueAt(i, rate)
		samples[i] = s.serve(at, work)
		if s.alter != nil {
			s.alter(at, rate, &samples[i])
		}
		end = max(end, at+samples[i].latency)
	}
	select {
	case <-time.After(end - start):
	case <-ctx.Done():
	}
	return samples, ctx.Err()
}

func (s *simulated) draw(count int) []time.Duration {
	s.seed = rand.New(rand.NewPCG(s.seed, 1)).Uint64()
	phase := scenario.Phase{Duration: time.Second, Rate: 1.1*float64(count) + 50, Work: s.work}
	works := make([]time.Duration, count)
	for i, call := range (scenario.Scenario{Mix: s.mix, Phases: []scenario.Phase{phase}}).Calls(s.seed)[:count] {
		if works[i] = call.Work; s.steady {
			works[i] = s.work
		}
	}
	return works
}

// share returns how long each call takes when all that are running share the cores equally.
func (s *simulated) share(rate float64, works []time.Duration) []time.Duration {
	took := make([]time.Duration, len(works))
	// had is the CPU time that a call would have had by now, if it had run from the start.
	var now, had time.Duration
	var running times
	calls := map[time.Duration][]int{}
	for next := 0; next < len(works) || len(running) > 0; {
		slowdown := max(1, float64(len(running))/float64(s.slots))
		if len(running) > 0 {
			enough := running[0]
			if ends := now + time.Duration(float64(enough-had)*slowdown); next == len(works) || ends <= dueAt(next, rate) {
				now, had = ends, enough
				for _, i := range calls[enough] {
					took[i] = now - dueAt(i, rate)
				}
				delete(calls, enough)
				running.dropUntil(enough)
				continue
			}
		}
		now, had = dueAt(next, rate), had+time.Duration(float64(dueAt(next, rate)-now)/slowdown)
		heap.Push(&running, had+works[next])
		calls[had+works[next]] = append(calls[had+works[next]], next)
		next++
	}
	return took
}

func (s *simulated) serve(at, work time.Duration) sample {
	s.inside.dropUntil(at)
	if s.admits > 0 && len(s.inside) >= s.admits {
		return sample{outcome: shed, detail: "HTTP 503"}
	}
	ends := at + work
	switch s.kind {
	case scenario.Thrashing:
		ends = at + scenario.ThrashedWork(work, len(s.inside)+1, s.slots)
	case scenario.Pool:
		begins := at
		if s.busy.dropUntil(at); len(s.busy) == s.slots {
			if begins = s.busy[0]; begins > at+s.timeout {
				return sample{outcome: timedOut, latency: s.timeout}
			}
			heap.Pop(&s.busy)
		}
		ends = begins + work
		heap.Push(&s.busy, ends)
	}
	heap.Push(&s.inside, ends)
	if ends-at > s.timeout {
		return sample{outcome: timedOut, latency: s.timeout}
	}
	return sample{latency: ends - at}
}

// sustains bisects for the rate that, held for so long, tips the service over half the time.
func (s simulated) sustains(t *testing.T, length time.Duration) float64 {
	const tries = 3
	low, high := s.capacity()/2, s.capacity()
	for high > 1.02*low {
		rate, tipped := (low+high)/2, 0
		for seed := range uint64(tries) {
			synctest.Test(t, func(t *testing.T) {
				fresh := s
				fresh.seed, fresh.began, fresh.timeout = seed, time.Now(), length
				if samples, _ := fresh.play(t.Context(), rate, int(rate*length.Seconds())); samples[len(samples)-1].latency > 10*s.work {
					tipped++
				}
			})
		}
		if 2*tipped > tries {
			high = rate
		} else {
			low = rate
		}
	}
	return (low + high) / 2
}

type times []time.Duration

func (t times) Len() int           { return len(t) }
func (t times) Less(i, j int) bool { return t[i] < t[j] }
func (t times) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }
func (t *times) Push(x any)        { *t = append(*t, x.(time.Duration)) }
func (t *times) Pop() any          { *t = (*t)[:len(*t)-1]; return nil }

func (t *times) dropUntil(now time.Duration) {
	for len(*t) > 0 && (*t)[0] <= now {
		heap.Pop(t)
	}
}

func testConfig() Config {
	c := DefaultConfig()
	c.Target, c.MaxRate = "http://service.test/work", 50_000
	return c
}

func simulate(t *testing.T, s *simulated, c Config) (report *Report, err error) {
	synctest.Test(t, func(t *testing.T) {
		s.began, s.timeout = time.Now(), c.Timeout
		report, err = (&test{config: c, target: s, progress: NewProgress(io.Discard, false)}).run(t.Context())
	})
	return report, err
}
