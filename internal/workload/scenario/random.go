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
	story := stories[random.IntN(len(stories))]
	for {
		d := draft{random: random}
		d.slots = int(math.Round(d.spanning(2, 2000)))
		d.work = time.Duration(d.spanning(float64(time.Millisecond), float64(2*time.Second)))
		d.calm, d.peak = d.spanning(0.1, 0.8), d.spanning(1, 10)
		// A stage lasts long enough for a few hundred rounds of work, and for 1,000 calls.
		d.stage = time.Duration(d.spanning(1, 3) * float64(max(15*time.Second, 200*d.work, 1000*d.work/time.Duration(d.slots))))

		s := Scenario{Mix: [...]Mix{Even, Even, Even, Mixed, HeavyTail, Stragglers}[random.IntN(6)]}
		if random.IntN(4) == 0 {
			s.Service = Thrashing
		}
		if random.IntN(5) == 0 {
			s.QuickFailures = d.spanning(0.02, 0.4)
		}
		if random.IntN(5) == 0 {
			s.Retries = 1 + random.IntN(3)
		}
		s.Phases = story.phases(&d)

		// The margin covers chance in the number of arrivals.
		if fits := 0.99 * MaxRequests / (s.ExpectedCalls() * float64(1+s.Retries)); fits < 1 {
			if story.fixedLength || scale(d.stage, fits) < max(minStage, minStageWorks*d.work) {
				continue
			}
			for i := range s.Phases {
				s.Phases[i].Duration = scale(s.Phases[i].Duration, fits)
			}
		}
		s.Name = fmt.Sprintf("%s, %v %d × %v, %v", story.name, s.Service, d.slots, d.work.Round(d.work/100).Round(10*time.Microsecond), s.Mix)
		return s
	}
}

// draft holds the figures that a story is told with.
type draft struct {
	random *rand.Rand
	slots  int
	work   time.Duration
	stage  time.Duration
	// calm and peak are loads, as multiples of capacity.
	calm, peak float64
}

// spanning draws evenly on a logarithmic scale.
func (d *draft) spanning(low, high float64) float64 {
	return low * math.Pow(high/low, d.random.Float64())
}

func (d *draft) phase(stages, load float64) Phase {
	return Phase{Duration: scale(d.stage, stages), Slots: d.slots, Work: d.work, Rate: load * float64(d.slots) / d.work.Seconds()}
}

func (d *draft) warmup() Phase {
	p := d.phase(0.5, d.calm)
	p.Warmup = true
	return p
}

// otherWork draws a mean work within a factor of three of the draft's.
func (d *draft) otherWork() time.Duration {
	return min(max(scale(d.work, d.spanning(1.0/3, 3)), time.Millisecond), 2*time.Second)
}

// changing draws a load that a change of capacity can carry across the limit.
func (d *draft) changing() float64 { return d.spanning(0.5, 3) }

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

var stories = [...]struct {
	name        string
	fixedLength bool
	phases      func(d *draft) []Phase
}{
	{name: "healthy step", phases: func(d *draft) []Phase {
		return []Phase{d.warmup(), d.phase(1, d.spanning(0.3, 0.9)), d.phase(0.5, d.calm)}
	}},
	{name: "step", phases: func(d *draft) []Phase {
		return []Phase{d.warmup(), d.phase(1, d.peak), d.phase(0.5, d.calm)}
	}},
	{name: "cold start", phases: func(d *draft) []Phase {
		return []Phase{d.phase(1, d.peak), d.phase(0.5, d.calm)}
	}},
	{name: "ramp", phases: func(d *draft) []Phase {
		up, down := d.phase(1, d.calm), d.phase(1, d.peak)
		up.RateEnd, down.RateEnd = down.Rate, up.Rate
		return []Phase{d.warmup(), up, down}
	}},
	{name: "pulses", phases: func(d *draft) []Phase {
		phases := []Phase{d.warmup()}
		for range 3 + d.random.IntN(4) {
			phases = append(phases, d.phase(0.25, d.peak), d.phase(d.spanning(0.1, 0.5), d.calm))
		}
		return phases
	}},
	{name: "drifting work", phases: func(d *draft) []Phase {
		away := d.phase(1, d.changing())
		back := away
		away.WorkEnd = d.otherWork()
		back.Work, back.WorkEnd = away.WorkEnd, d.work
		return []Phase{d.warmup(), away, back}
	}},
	{name: "changed work", phases: func(d *draft) []Phase {
		usual := d.phase(0.5, d.changing())
		changed := usual
		changed.Duration, changed.Work = d.stage, d.otherWork()
		return []Phase{d.warmup(), usual, changed, usual}
	}},
	{name: "changed slots", phases: func(d *draft) []Phase {
		usual := d.phase(0.5, d.changing())
		changed := usual
		changed.Duration = d.stage
		changed.Slots = min(max(int(math.Round(float64(d.slots)*d.spanning(1.0/3, 3))), 2), 2000)
		return []Phase{d.warmup(), usual, changed, usual}
	}},
	{name: "half an hour", fixedLength: true, phases: func(d *draft) []Phase {
		long := d.phase(1, d.peak)
		long.Duration = 30 * time.Minute
		return []Phase{d.warmup(), long}
	}},
}
