package main

import (
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const mib = 1 << 20

// Every case has three phases, of which the second is the test.
const (
	before = iota
	during
	after
)

// testCase is a service with no bottleneck but memory or a dependency, and its traffic.
type testCase struct {
	name string
	// limit is in bytes: of a cgroup, or else GOMEMLIMIT. 0 is no limit.
	limit  int
	cgroup bool
	// perCall is the bytes that a call holds, and cache the share of the limit that is always in use.
	perCall int
	cache   float64
	// hangs is the share of the second phase's calls that wait until the third begins.
	hangs          float64
	watchesContext bool

	work time.Duration
	// Calls a second, in the first and last phases and in the second.
	usual, surge float64
	ramp, cold   bool
	length       time.Duration
	// healthy says that the service can take all of the traffic.
	healthy bool
}

func allCases() []testCase {
	const ms, short, long = time.Millisecond, 10 * time.Second, 60 * time.Second
	var cases []testCase
	for _, c := range []testCase{
		{name: "step", limit: 512 * mib, perCall: 2 * mib, work: 500 * ms, usual: 40, surge: 1000, length: long},
		{name: "cold", limit: 256 * mib, perCall: 4 * mib, work: 200 * ms, usual: 20, surge: 400, cold: true, length: short},
		{name: "ramp", limit: 1024 * mib, perCall: mib, work: time.Second, usual: 50, surge: 2000, ramp: true, length: 2 * short},
		{name: "beside-cache", limit: 512 * mib, perCall: mib, cache: 0.3, work: 500 * ms, usual: 20, surge: 1500, length: short},
		{name: "full-cache", limit: 512 * mib, cache: 0.92, work: 100 * ms, usual: 100, surge: 1500, length: short, healthy: true},
	} {
		cases = append(cases, c.under(true), c.under(false))
	}
	growth := testCase{name: "growth", limit: 512 * mib, perCall: mib, work: 500 * ms, usual: 20, surge: 320, length: short, healthy: true}
	cases = append(cases, growth.under(true))
	growth.surge *= 2 // garbage needs no room under GOMEMLIMIT
	return append(cases, growth.under(false),
		testCase{name: "hang", hangs: 1, work: 20 * ms, usual: 1500, surge: 1500, length: short},
		testCase{name: "hang-watching", hangs: 1, watchesContext: true, work: 20 * ms, usual: 1500, surge: 1500, length: short},
		testCase{name: "half-hang", hangs: 0.5, work: 20 * ms, usual: 1500, surge: 1500, length: 2 * short},
		testCase{name: "half-hang-watching", hangs: 0.5, watchesContext: true, work: 20 * ms, usual: 1500, surge: 1500, length: short},
	)
}

func (c testCase) under(cgroup bool) testCase {
	if c.cgroup = cgroup; cgroup {
		c.name = "cgroup-" + c.name
	} else {
		c.name = "gomemlimit-" + c.name
	}
	return c
}

func (c testCase) traffic() scenario.Scenario {
	phases := []scenario.Phase{
		before: {Duration: 3 * time.Second, Rate: c.usual, Work: c.work},
		during: {Duration: c.length, Rate: c.surge, Work: c.work},
		after:  {Duration: 5 * time.Second, Rate: c.usual, Work: c.work},
	}
	if c.cold {
		phases[before].Duration = 0
	}
	if c.ramp {
		phases[during].Rate, phases[during].RateEnd = c.usual, c.surge
	}
	return scenario.Scenario{Phases: phases}
}

// capacity is the calls a second that would fill the limit exactly. Without
// GOMEMLIMIT, Go needs as much room again for garbage.
func (c testCase) capacity() float64 {
	room := 1.0
	if c.cgroup {
		room = 0.5
	}
	return (room - c.cache) * float64(c.limit) / float64(c.perCall) / c.work.Seconds()
}
