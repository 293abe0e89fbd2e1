package scenario

import (
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// siteClients is the number of addresses that a site's requests come from.
	siteClients = 200
	// siteJitter is about what timers overshoot by on a quiet machine.
	siteJitter = 250 * time.Microsecond
)

// Sites returns services as people run them, with many routes, backends and
// replicas: eleven overloads, then six where a healthy call that is shed is lost for nothing.
func Sites() []Scenario {
	ample := Backend{Service: Ample}
	sites := []Scenario{
		{
			Name: "hot-route", Target: 0.95, BystanderTarget: 0.99, Backends: []Backend{pool(10), ample},
			Routes: append(route("/report", 20*ms, 250, 1500), bystanders(1, route("/home", 10*ms, 500))...),
		},
		{
			Name: "slow-dependency", Target: 0.85, BystanderTarget: 0.99, Backends: []Backend{pool(10), ample},
			Routes: append([]Route{{Path: "/search/{id}", Loads: []Load{{Rate: 300, Work: 20 * ms}, {Rate: 300, Work: 200 * ms}}}}, bystanders(1, catalogue(1))...),
		},
		{
			Name: "pool-hog", Target: 0.80, BystanderTarget: 0.97, Backends: []Backend{pool(10)},
			Routes: append(route("/reports", 300*ms, 3, 80), bystanders(0, route("/users/{id}", 2*ms, 200))...),
		},
		{Name: "many-surge", Target: 0.95, Backends: []Backend{pool(12)}, Routes: catalogue(0.6, 3)},
		{Name: "replicas", Target: 0.95, Backends: []Backend{pool(40)}, Routes: route("/work", 50*ms, 500, 2000), Replicas: replicas(8, 0)},
		{
			Name: "scale-out", Target: 0.92, Backends: []Backend{pool(40)}, Routes: route("/work", 50*ms, 500, 2000),
			Replicas: append(replicas(3, 0), replicas(5, warmupLength+10*time.Second)...),
		},
		{
			Name: "retry-storm", Target: 0.97, Phases: afterWarmup(4, 26), Retries: 3, RetriesAll: true,
			Backends: []Backend{{Slots: []int{10}, RunsAbandoned: true}},
			Routes:   []Route{{Path: "/work", Loads: []Load{{Rate: 400, Work: 20 * ms}, {Rate: 400, Work: 100 * ms}, {Rate: 400, Work: 20 * ms}}}},
		},
		{
			Name: "impatient", Target: 0.90, Allowance: 300 * ms, Patience: 300 * ms,
			Backends: []Backend{{Slots: []int{50}, RunsAbandoned: true}}, Routes: route("/work", 500*ms, 50, 300),
		},
		{Name: "self-shedding", Target: 0.90, Backends: []Backend{{Service: NoQueue, Slots: []int{5}}}, Routes: route("/work", 50*ms, 20, 300)},
		streaming("llm-stream", 0.92, 64, 2*time.Second, Stream{EventEvery: 100 * ms}, 15, 80, 45),
		streaming("late-headers", 0.88, 8, time.Second, Stream{EventEvery: 100 * ms, LateHeaders: true}, 3, 24, 40),

		{Name: "many-healthy", Target: 0.995, Backends: []Backend{ample}, Routes: catalogue(0.3, 2)},
		{
			Name: "mix-shift", Target: 0.995, Phases: afterWarmup(10, 10, 10), Backends: []Backend{ample},
			Routes: append(route("/ping", 2*ms, 800), route("/export", 500*ms, 5, 100, 400, 5)...),
		},
		{
			Name: "slow-failure", BystanderTarget: 0.995, Phases: afterWarmup(15, 20), Backends: []Backend{ample},
			Routes: append([]Route{{Path: "/users/{id}", Loads: []Load{{}, {Rate: 40, Work: time.Second, Failures: 1}, {}}}}, bystanders(0, route("/home", 150*ms, 10))...),
		},
		{
			Name: "bursts", Target: 0.995, Allowance: time.Second, Backends: []Backend{pool(10)},
			Routes: []Route{{Path: "/work", Loads: []Load{{Rate: 5, Work: 15 * ms}, {Rate: 5, Work: 15 * ms, Burst: 200, BurstEvery: 5 * time.Second}}}},
		},
		{
			Name: "gc-pauses", Target: 0.995, Allowance: time.Second, Routes: route("/work", 20*ms, 1000),
			Backends: []Backend{{Slots: []int{40}, Pause: Pause{Length: 250 * ms, Every: 4 * time.Second}}},
		},
		{
			Name: "long-pauses", Target: 0.995, Allowance: 2 * time.Second, Routes: route("/work", 10*ms, 200),
			Backends: []Backend{{Slots: []int{20}, Pause: Pause{Length: 1500 * ms, Every: 10 * time.Second}}},
		},
	}
	for i := range sites {
		s := &sites[i]
		s.Groups, s.Jitter = []Group{{Weight: 1, Keys: siteClients}}, siteJitter
		if s.Phases == nil {
			s.Phases = afterWarmup(30)
		}
	}
	return sites
}

// afterWarmup returns the warm-up, and then phases of so many seconds.
func afterWarmup(seconds ...int) []Phase {
	phases := []Phase{{Duration: warmupLength, Warmup: true}}
	for _, n := range seconds {
		phases = append(phases, Phase{Duration: time.Duration(n) * time.Second})
	}
	return phases
}

// streaming returns a model server, whose rate goes from calm to peak for so many seconds.
func streaming(name string, target float64, slots int, work time.Duration, stream Stream, calm, peak float64, seconds int) Scenario {
	s := Scenario{
		Name: name, Target: target, Allowance: 500 * ms, Phases: afterWarmup(seconds),
		Backends: []Backend{pool(slots)}, Routes: route("/v1/completions", work, calm, peak),
	}
	s.Phases[0].Duration, s.Routes[0].Stream = 10*time.Second, stream
	return s
}

func pool(slots int) Backend { return Backend{Slots: []int{slots}} }

func replicas(count int, join time.Duration) []Replica {
	return slices.Repeat([]Replica{{Share: 1, Joins: join}}, count)
}

// route returns a list of one route, which has a rate for each phase.
func route(path string, work time.Duration, rates ...float64) []Route {
	r := Route{Path: path}
	for _, rate := range rates {
		r.Loads = append(r.Loads, Load{Rate: rate, Work: work})
	}
	return []Route{r}
}

func bystanders(backend int, routes []Route) []Route {
	for i := range routes {
		routes[i].Backend, routes[i].Bystander = backend, true
	}
	return routes
}

// catalogue returns twenty routes, from 121 calls a second of 2 ms to 2 of 400 ms.
// That is 600 calls and 8.6 s of work a second, times a factor for each phase.
func catalogue(factors ...float64) (routes []Route) {
	const count = 20
	for i := range count {
		var rates []float64
		for _, factor := range factors {
			rates = append(rates, factor*121*math.Pow(0.8, float64(i)))
		}
		work := scale(2*ms, math.Pow(200, float64(i)/(count-1)))
		routes = append(routes, route(fmt.Sprintf("/api/%c-things/{id}", 'a'+i), work, rates...)...)
	}
	return routes
}
