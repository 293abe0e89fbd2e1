package scenario

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// MaxSiteRequests bounds a random site, retries included.
const MaxSiteRequests = 300_000

// The phases of a random site.
const (
	beforeIncident = iota
	duringIncident
	afterIncident
	sitePhases
)

// RandomSite draws a site of 1 to 50 routes, 1 to 4 backends and 1 to 100 replicas.
// After the warm-up each backend has an incident, or none, and then 10 s of calm.
// One seed always gives the same site.
func RandomSite(seed uint64) Scenario {
	random := rand.New(rand.NewPCG(seed, 2))
	// These stay when a site is drawn again for its size, or large ones would be rare.
	d := siteDraw{parameters: parameters{random: random}}
	backends := 1 + random.IntN(4)
	routes, replicas := max(backends, d.count(1, 50)), d.count(1, 100)
	for {
		d.Scenario = Scenario{
			Phases:    afterWarmup(d.count(20, 40), 10),
			Groups:    []Group{{Weight: 1, Keys: siteClients}},
			Mix:       [...]Mix{Even, Even, Even, Mixed, HeavyTail}[random.IntN(5)],
			Allowance: [...]time.Duration{Allowance, Allowance, 300 * ms, time.Second}[random.IntN(4)],
			Jitter:    d.duration(50*time.Microsecond, 5*ms),
		}
		d.traits = ""
		routesOf := make([]int, backends)
		for range routes - backends {
			routesOf[random.IntN(backends)]++
		}
		for _, more := range routesOf {
			d.addBackend(1 + more)
		}
		d.markBystanders()
		d.addReplicas(replicas)
		d.addClientHabits()
		if d.ExpectedCalls()*float64(1+d.Retries) <= MaxSiteRequests {
			d.Name = fmt.Sprintf("routes %d, replicas %d, %v, allowance %v%s", routes, replicas, d.Mix, d.Allowance, d.traits)
			return d.Scenario
		}
	}
}

// siteDraw is a random site in the making.
type siteDraw struct {
	Scenario
	parameters
	// traits describes what has been drawn.
	traits string
}

func (d *siteDraw) count(low, high float64) int { return int(math.Round(d.logUniform(low, high))) }

func (d *siteDraw) duration(low, high time.Duration) time.Duration {
	return time.Duration(d.logUniform(float64(low), float64(high)))
}

// has draws whether the site has a trait that one in n have.
func (d *siteDraw) has(trait string, n int) bool {
	if d.random.IntN(n) != 0 {
		return false
	}
	d.traits += ", " + trait
	return true
}

// addBackend adds a backend and its routes.
func (d *siteDraw) addBackend(routeCount int) {
	d.slots, d.work, d.calm = d.count(2, 200), d.duration(2*ms, 500*ms), d.logUniform(0.1, 0.7)
	b := Backend{
		Service: [...]Service{Pool, Pool, Pool, Pool, Pool, Thrashing, NoQueue, Ample}[d.random.IntN(8)],
		Slots:   []int{d.slots, d.slots, d.slots},
	}
	d.traits += fmt.Sprintf("; %v %d × %v", b.Service, d.slots, d.work.Round(ms))

	routes := d.addRoutes(routeCount)
	d.addIncident(&b, routes)
	if d.has("bursts", 5) {
		// An idle backend would work one off in 50 to 800 ms.
		load := &routes[d.random.IntN(routeCount)].Loads[duringIncident]
		load.Burst = 1 + int(float64(d.slots)*float64(d.duration(50*ms, 800*ms))/float64(load.Work))
		load.BurstEvery = d.duration(3*time.Second, 10*time.Second)
	}
	if d.has("a failing route", 6) {
		routes[d.random.IntN(routeCount)].Loads[duringIncident].Failures = min(1, d.logUniform(0.2, 3))
	}
	if d.has("pauses", 6) {
		b.Pause = Pause{Length: d.duration(50*ms, 1500*ms), Every: d.duration(5*time.Second, 15*time.Second)}
	}
	b.RunsAbandoned = b.Service == Pool && d.has("runs abandoned work", 3)
	if d.has("a direct client", 8) {
		load := Load{Work: d.work, Rate: d.logUniform(0.05, 0.25) * float64(d.slots) / d.work.Seconds()}
		d.Routes = append(d.Routes, Route{Path: "direct", Backend: len(d.Backends), Direct: true, Loads: []Load{load}})
	}
	d.Backends = append(d.Backends, b)
}

// addRoutes shares the calm load of the next backend unevenly among new routes, and returns them.
func (d *siteDraw) addRoutes(count int) []Route {
	weights, total := make([]float64, count), 0.0
	for i := range weights {
		weights[i] = d.logUniform(1, 30)
		total += weights[i]
	}
	for _, weight := range weights {
		work := scale(d.work, d.logUniform(0.2, 5))
		r := Route{Path: fmt.Sprintf("/route-%d/{id}", len(d.Routes)), Backend: len(d.Backends)}
		for range sitePhases {
			r.Loads = append(r.Loads, Load{Work: work, Rate: weight / total * d.calm * float64(d.slots) / work.Seconds()})
		}
		d.Routes = append(d.Routes, r)
	}
	return d.Routes[len(d.Routes)-count:]
}

// addIncident takes a backend's load from calm to between 1.2 and 5 times its
// capacity, or to a healthy 0.8, or leaves it.
func (d *siteDraw) addIncident(b *Backend, routes []Route) {
	growth := d.logUniform(1.2, 5) / d.calm
	multiply := func(rate, work float64) {
		for _, r := range routes {
			load := &r.Loads[duringIncident]
			load.Rate, load.Work = rate*load.Rate, scale(load.Work, work)
		}
	}
	switch d.random.IntN(7) {
	case 0:
		d.traits += ", surge"
		multiply(growth, 1)
	case 1:
		d.traits += ", hot route"
		load := &routes[d.random.IntN(len(routes))].Loads[duringIncident]
		load.Rate += (growth - 1) * d.calm * float64(d.slots) / load.Work.Seconds()
	case 2:
		d.traits += ", slower work"
		multiply(1, growth)
	case 3:
		d.traits += ", lost slots"
		b.Slots[duringIncident] = max(1, int(float64(d.slots)/growth))
	case 4:
		d.traits += ", healthy growth"
		multiply(0.8/d.calm, 1)
	}
}

// markBystanders takes the healthy backends out of the goodput if any is
// overloaded. A large healthy one would hide what becomes of a small one.
func (d *siteDraw) markBystanders() {
	if d.FirstOverload() == duringIncident {
		for i, r := range d.Routes {
			d.Routes[i].Bystander = !d.overloadsBackend(r.Backend, duringIncident)
		}
	}
}

// addReplicas starts them at different moments of the warm-up. The first is there throughout.
func (d *siteDraw) addReplicas(count int) {
	d.traits += "; 200 clients"
	spread := 1.0
	if count > 1 && d.has("uneven shares", 2) {
		spread = 5
	}
	scalesOut, restarts := count > 1 && d.has("scale-out", 4), count > 1 && d.has("restarts", 4)
	inIncident := func() time.Duration {
		return warmupLength + scale(d.Phases[duringIncident].Duration, d.random.Float64())
	}
	for i := range count {
		r := Replica{Share: d.logUniform(1, spread), ClockAhead: scale(50*ms, d.random.Float64())}
		switch {
		case i == 0:
		case scalesOut && i >= count/2:
			r.Joins = inIncident()
		case restarts:
			r.Leaves = inIncident()
			d.Replicas = append(d.Replicas, Replica{Share: r.Share, ClockAhead: r.ClockAhead, Joins: r.Leaves + time.Second})
			fallthrough
		default:
			r.Joins = scale(warmupLength/4, d.random.Float64())
		}
		d.Replicas = append(d.Replicas, r)
	}
}

func (d *siteDraw) addClientHabits() {
	if d.has("impatient", 5) {
		d.Patience = d.Allowance
	}
	if d.has("retrying", 4) {
		d.Retries, d.RetriesAll = 1+d.random.IntN(3), d.random.IntN(2) == 0
	}
}
