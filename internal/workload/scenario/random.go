package scenario

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

const (
	// MaxRequests bounds a random scenario, retries included.
	MaxRequests = 1_000_000
	// A draw that fits MaxRequests only with stages shorter than this, or than
	// this many calls' work, is too brief to have a steady state and is dropped.
	minStage      = 5 * time.Second
	minStageWorks = 30
)

// Random draws a scenario: 2 to 2,000 slots, work of 1 ms to 2 s, and load from
// 0.1 to 10 times capacity. One seed always gives the same scenario.
func Random(seed uint64) Scenario {
	random := rand.New(rand.NewPCG(seed, 1))
	pattern := patterns[random.IntN(len(patterns))]
	for {
		params := parameters{random: random}
		params.slots = int(math.Round(params.logUniform(2, 2000)))
		params.work = time.Duration(params.logUniform(float64(time.Millisecond), float64(2*time.Second)))
		params.calm, params.peak = params.logUniform(0.1, 0.8), params.logUniform(1, 10)
		// A stage lasts long enough for a few hundred rounds of work, and for 1,000 calls.
		params.stage = time.Duration(params.logUniform(1, 3) * float64(max(15*time.Second, 200*params.work, 1000*params.work/time.Duration(params.slots))))

		s := Scenario{Mix: [...]Mix{Even, Even, Even, Mixed, HeavyTail, Stragglers}[random.IntN(6)]}
		if random.IntN(4) == 0 {
			s.Service = Thrashing
		}
		if random.IntN(5) == 0 {
			s.QuickFailures = params.logUniform(0.02, 0.4)
		}
		if random.IntN(5) == 0 {
			s.Retries = 1 + random.IntN(3)
		}
		s.Phases = pattern.phases(&params)

		// The margin covers chance in the number of arrivals.
		if fits := 0.99 * MaxRequests / (s.ExpectedCalls() * float64(1+s.Retries)); fits < 1 {
			if pattern.fixedLength || scale(params.stage, fits) < max(minStage, minStageWorks*params.work) {
				continue
			}
			for i := range s.Phases {
				s.Phases[i].Duration = scale(s.Phases[i].Duration, fits)
			}
		}
		s.Name = fmt.Sprintf("%s, %v %d × %v, %v", pattern.name, s.Service, params.slots, params.work.Round(params.work/100).Round(10*time.Microsecond), s.Mix)
		return s
	}
}

// parameters are the random figures from which a load pattern builds its phases.
type parameters struct {
	random *rand.Rand
	slots  int
	work   time.Duration
	stage  time.Duration
	// calm and peak are loads, as multiples of capacity.
	calm, peak float64
}

// logUniform draws evenly on a logarithmic scale.
func (params *parameters) logUniform(low, high float64) float64 {
	return low * math.Pow(high/low, params.random.Float64())
}

func (params *parameters) phase(stages, load float64) Phase {
	return Phase{Duration: scale(params.stage, stages), Slots: params.slots, Work: params.work, Rate: load * float64(params.slots) / params.work.Seconds()}
}

func (params *parameters) warmup() Phase {
	p := params.phase(0.5, params.calm)
	p.Warmup = true
	return p
}

// otherWork draws a mean work within a factor of three of params.work.
func (params *parameters) otherWork() time.Duration {
	return min(max(scale(params.work, params.logUniform(1.0/3, 3)), time.Millisecond), 2*time.Second)
}

// borderlineLoad draws a load that a change of capacity can turn into an overload, or out of one.
func (params *parameters) borderlineLoad() float64 { return params.logUniform(0.5, 3) }

func scale(d time.Duration, factor float64) time.Duration {
	return time.Duration(float64(d) * factor)
}

var patterns = [...]struct {
	name        string
	fixedLength bool
	phases      func(params *parameters) []Phase
}{
	{name: "healthy step", phases: func(params *parameters) []Phase {
		return []Phase{params.warmup(), params.phase(1, params.logUniform(0.3, 0.9)), params.phase(0.5, params.calm)}
	}},
	{name: "step", phases: func(params *parameters) []Phase {
		return []Phase{params.warmup(), params.phase(1, params.peak), params.phase(0.5, params.calm)}
	}},
	{name: "cold start", phases: func(params *parameters) []Phase {
		return []Phase{params.phase(1, params.peak), params.phase(0.5, params.calm)}
	}},
	{name: "ramp", phases: func(params *parameters) []Phase {
		up, down := params.phase(1, params.calm), params.phase(1, params.peak)
		up.RateEnd, down.RateEnd = down.Rate, up.Rate
		return []Phase{params.warmup(), up, down}
	}},
	{name: "pulses", phases: func(params *parameters) []Phase {
		phases := []Phase{params.warmup()}
		for range 3 + params.random.IntN(4) {
			phases = append(phases, params.phase(0.25, params.peak), params.phase(params.logUniform(0.1, 0.5), params.calm))
		}
		return phases
	}},
	{name: "drifting work", phases: func(params *parameters) []Phase {
		away := params.phase(1, params.borderlineLoad())
		back := away
		away.WorkEnd = params.otherWork()
		back.Work, back.WorkEnd = away.WorkEnd, params.work
		return []Phase{params.warmup(), away, back}
	}},
	{name: "changed work", phases: func(params *parameters) []Phase {
		usual := params.phase(0.5, params.borderlineLoad())
		changed := usual
		changed.Duration, changed.Work = params.stage, params.otherWork()
		return []Phase{params.warmup(), usual, changed, usual}
	}},
	{name: "changed slots", phases: func(params *parameters) []Phase {
		usual := params.phase(0.5, params.borderlineLoad())
		changed := usual
		changed.Duration = params.stage
		changed.Slots = min(max(int(math.Round(float64(params.slots)*params.logUniform(1.0/3, 3))), 2), 2000)
		return []Phase{params.warmup(), usual, changed, usual}
	}},
	{name: "half an hour", fixedLength: true, phases: func(params *parameters) []Phase {
		long := params.phase(1, params.peak)
		long.Duration = 30 * time.Minute
		return []Phase{params.warmup(), long}
	}},
}
