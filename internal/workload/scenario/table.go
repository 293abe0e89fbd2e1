package scenario

import (
	"slices"
	"time"
)

const (
	ms           = time.Millisecond
	warmupLength = 8 * time.Second
)

func phase(seconds, slots int, work time.Duration, rate float64) Phase {
	return Phase{Duration: time.Duration(seconds) * time.Second, Slots: slots, Work: work, Rate: rate}
}

func warmup(slots int, work time.Duration, rate float64) Phase {
	return Phase{Duration: warmupLength, Slots: slots, Work: work, Rate: rate, Warmup: true}
}

// Table returns the ten scenarios that limiters are compared on: six overloads,
// then four healthy services, where anything shed is lost for nothing.
func Table() []Scenario {
	surge := func(slots int, work time.Duration, calm, peak float64) []Phase {
		return []Phase{warmup(slots, work, calm), phase(30, slots, work, peak), phase(5, slots, work, calm)}
	}
	busy := []Phase{warmup(10, 20*ms, 400), phase(30, 10, 20*ms, 400)}
	return []Scenario{
		{Name: "pool-surge", Target: 0.98, Phases: surge(10, 20*ms, 250, 1500)},
		{Name: "cold-start", Target: 0.95, Phases: []Phase{phase(30, 50, 100*ms, 1500)}},
		{Name: "slowdown", Target: 0.97, Phases: []Phase{warmup(10, 20*ms, 400), phase(20, 10, 60*ms, 400), phase(15, 10, 20*ms, 400)}},
		{Name: "thrash", Target: 0.90, Service: Thrashing, Phases: surge(8, 40*ms, 100, 600)},
		{Name: "mixed-surge", Target: 0.97, Mix: Mixed, Phases: surge(10, 20*ms, 250, 1500)},
		{Name: "cpu-surge", Target: 0.85, Service: CPU, Phases: surge(2, 4*ms, 250, 1500)},
		{Name: "healthy-step", Target: 0.995, Phases: []Phase{warmup(2000, 100*ms, 100), phase(30, 2000, 100*ms, 1500)}},
		{Name: "latency-shift", Target: 0.995, Phases: []Phase{warmup(2000, 20*ms, 500), phase(30, 2000, 100*ms, 500)}},
		{Name: "busy", Target: 0.995, Phases: busy},
		{Name: "neighbour", Target: 0.995, Neighbour: true, Phases: busy},
	}
}

// Protections returns the scenarios that ask who is shed, as well as how many.
func Protections() []Scenario {
	surge := func() []Phase { return []Phase{warmup(10, 20*ms, 250), phase(30, 10, 20*ms, 1500)} }
	return []Scenario{
		{Name: "priority", Target: 0.95, ProtectedTarget: 0.99, Phases: surge(), Groups: []Group{{Weight: 5}, {Weight: 1, Priority: 1, Protected: true}}},
		{Name: "fairness", Target: 0.95, ProtectedTarget: 0.99, Phases: surge(), Groups: []Group{{Weight: 5, Keys: 1}, {Weight: 1, Keys: 20, Protected: true}}},
	}
}

// All returns Table, Protections and then Sites.
func All() []Scenario { return slices.Concat(Table(), Protections(), Sites()) }

// Named returns the scenario of All with that name.
func Named(name string) (Scenario, bool) {
	for _, s := range All() {
		if s.Name == name {
			return s, true
		}
	}
	return Scenario{}, false
}
