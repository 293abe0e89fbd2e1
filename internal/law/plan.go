package law

import (
	"math"
	"slices"
)

// indifference is the expected goodput given up for a higher limit, which
// rides out bursts and notices sooner that capacity has grown.
var indifference = 0.004
var dipDepth = 0.85

// plan is what the belief advises.
type plan struct {
	limit  int
	noLoad float64
	// below and above are the trials that would show the knee to be lower or higher.
	below, above trial
}

// trial is a limit to try for a while. Both figures are shares of goodput.
type trial struct {
	limit int
	// cost is the expected loss while it runs.
	cost float64
	// regret is the expected loss from not knowing what it would show.
	regret float64
}

// goodput is the share of capacity that is put to good use at a limit. Below
// the knee places stand idle; above it throughput may fall and answers come late.
func (h hypothesis) goodput(limit int, allowance, longest float64) float64 {
	load := float64(limit) / float64(h.knee)
	if load <= 1 {
		return load
	}
	growth := h.growth(limit)
	late := h.noLoad * (growth - 1) / allowance
	if shapes[h.shape].power > 0 {
		late *= longest
	}
	late *= late
	return load / growth * max(0, 1-late*late)
}

// plan chooses the limit with the highest expected goodput. It is at most β/α
// times the knee, or times the highest level tried if no knee has shown yet.
func (b *belief) plan(c Config, topLevel int, longest float64) plan {
	allowance := c.Allowance.Seconds()
	likely := slices.DeleteFunc(append(b.likely[:0], b.hypotheses...), func(h hypothesis) bool { return h.weight < 1e-4 })
	b.likely = likely
	expected := func(limit int) (sum float64) {
		for i := range likely {
			sum += likely[i].weight * likely[i].goodput(limit, allowance, longest)
		}
		return sum
	}
	knee := min(levelOf(b.median), topLevel)
	ceiling := max(MinConcurrency, knee+1, int(float64(knee)*c.headroom()))

	var p plan
	best := 0.0
	for limit := max(MinConcurrency, min(likely[0].knee, knee)); limit <= ceiling; limit += 1 + limit/64 {
		goodput := expected(limit)
		if best = max(best, goodput); goodput >= best-indifference {
			p.limit = limit
		}
	}
	p.below.limit = max(MinConcurrency, int(dipDepth*float64(min(knee, p.limit))))
	p.above.limit = max(p.limit+1, int(math.Ceil(float64(min(knee, p.limit))*c.headroom())))
	for _, h := range likely {
		p.noLoad += h.weight * h.noLoad
		regret := h.weight * max(0, 1-h.goodput(p.limit, allowance, longest))
		if h.knee < p.limit {
			p.below.regret += regret
		} else {
			p.above.regret += regret
		}
	}
	p.below.cost = best - expected(p.below.limit)
	p.above.cost = best - expected(p.above.limit)
	return p
}
