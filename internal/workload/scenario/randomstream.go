package scenario

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// RandomStream draws a service that answers in streams: a pool or a batching server with 2 to
// 256 slots, whose answers take 0.3 to 20 s when it is full, under the loads of [Random].
func RandomStream(seed uint64) Scenario {
	random := rand.New(rand.NewPCG(seed, 3))
	pattern := patterns[random.IntN(len(patterns))]
	for pattern.fixedLength {
		pattern = patterns[random.IntN(len(patterns))]
	}
	params := parameters{random: random}
	params.slots = int(math.Round(params.logUniform(2, 256)))
	// The patterns keep work under 2 s, so they are drawn for quicker work and then slowed down.
	const slower = 30
	params.work = time.Duration(params.logUniform(float64(300*ms), float64(20*time.Second)) / slower)
	params.calm, params.peak = params.logUniform(0.2, 0.8), params.logUniform(1.5, 8)
	params.stage = scale(max(20*params.work, 300*params.work/time.Duration(params.slots)), params.logUniform(1, 3))

	s := Scenario{Allowance: 500 * ms, Phases: pattern.phases(&params), Mix: [...]Mix{Even, Even, HeavyTail}[random.IntN(3)]}
	var backend Backend
	// promptShare of a full server's time goes to reading prompts, and fullSlowdown times longer to each token.
	promptShare, fullSlowdown := 0.0, 1.0
	if random.IntN(2) == 0 {
		backend.Service, fullSlowdown = Batching, params.logUniform(1.2, 4)
		backend.BatchSlowdown = (fullSlowdown - 1) / float64(params.slots-1)
		promptShare = min(params.logUniform(0.03, 0.4), float64(100*ms)*float64(params.slots)/float64(slower*params.work))
	}
	route := Route{Path: "/v1/completions", Stream: Stream{LateHeaders: random.IntN(2) == 0}}
	route.Stream.EventEvery = min(time.Duration(params.logUniform(float64(10*ms), float64(60*ms))), scale(params.work, slower/fullSlowdown/20))
	for i := range s.Phases {
		p := &s.Phases[i]
		p.Duration *= slower
		writing := slower * (1 - promptShare) / fullSlowdown
		backend.Slots = append(backend.Slots, p.Slots)
		route.Loads = append(route.Loads, Load{
			Rate: p.Rate / slower, RateEnd: p.RateEnd / slower, Work: scale(p.Work, writing), WorkEnd: scale(p.WorkEnd, writing),
			Prompt: scale(p.Work, slower*promptShare/float64(params.slots)),
		})
	}
	s.Routes, s.Backends = []Route{route}, []Backend{backend}
	s.Name = fmt.Sprintf("%s, %v %d × %v, %v", pattern.name, backend.Service, params.slots, (slower * params.work).Round(10*ms), s.Mix)
	return s
}
