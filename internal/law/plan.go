package law

import "math"

// indifference is the expected goodput given up for a higher limit, which
// rides out bursts and notices sooner that capacity has grown.
var indifference = 0.004
var dipDepth, dipMargin, trialZ, maxTrialCalls, lateScale = 0.85, 0.92, 8.0, 32.0, 1.1

// The sides of the limit on which the knee may really lie.
const (
	below = iota
	above
	sides
)

// plan is what the belief advises.
type plan struct {
	limit, knee int
	// noLoad is the latency below the knee, and delay what is added at the limit.
	noLoad, delay float64
	trials        [sides]trial
}

// trial is a limit to try, to see whether the knee lies on its side.
type trial struct {
	limit, calls int
	// cost is the share of goodput that it is expected to lose while it runs,
	// and regret the share lost by not knowing what it would show.
	cost, regret float64
}

// stakes turn delay into lost goodput.
type stakes struct {
	allowance float64
	// longest is how much longer than the mean call the calls are that do most
	// of the work. A slowdown in proportion makes those late first.
	longest float64
}

// lateness is the added delay at level, as a share of the allowance.
func (k stakes) lateness(h *hypothesis, level int) float64 {
	late := h.noLoad * (h.growth(level) - 1) / k.allowance
	if shapes[h.shape].power > 0 {
		return late * k.longest
	}
	return late
}

// goodput is the share of capacity that is put to good use at a limit. Below
// the knee places stand idle; above it throughput may fall and answers come late.
func (k stakes) goodput(h *hypothesis, limit int) float64 {
	load := float64(limit) / float64(h.knee)
	if load <= 1 {
		return load
	}
	late := k.lateness(h, limit) * lateScale
	late *= late
	return load / h.growth(limit) * max(0, 1-late*late)
}

func (k stakes) expected(hypotheses []hypothesis, limit int) (sum float64) {
	for i := range hypotheses {
		sum += hypotheses[i].weight * k.goodput(&hypotheses[i], limit)
	}
	return sum
}

// plan chooses the limit with the highest expected goodput. It is at most
// headroom times the knee, or times the highest level tried if no knee has shown.
func (b *belief) plan(k stakes, headroom float64, topLevel int, variance float64) plan {
	likely := b.likely[:0]
	var p plan
	for _, h := range b.hypotheses {
		p.noLoad += h.weight * h.noLoad
		if h.weight > 1e-4 {
			likely = append(likely, h)
		}
	}
	b.likely = likely
	knee := min(levelOf(b.median), topLevel)
	ceiling := max(MinConcurrency, knee+1, int(float64(knee)*headroom))
	best := 0.0
	for limit := max(MinConcurrency, min(likely[0].knee, knee)); limit <= ceiling; limit += 1 + limit/64 {
		goodput := k.expected(likely, limit)
		if best = max(best, goodput); goodput >= best-indifference {
			p.limit = limit
		}
	}

	p.knee = knee
	for i := range likely {
		p.delay += likely[i].weight * likely[i].noLoad * (likely[i].growth(p.limit) - 1)
	}
	split := 0
	for split < len(likely) && likely[split].knee < p.limit {
		split++
	}
	pivot := min(knee, p.limit)
	lowest, highest := max(MinConcurrency, pivot/2), int(math.Ceil(float64(p.limit)*headroom))
	// However sure the belief, the service may have changed where it cannot see.
	unseen := [sides]doubt{below: {math.Floor(dipDepth * float64(pivot)), minRegret}, above: {float64(highest), minRegretAbove}}
	for side, hypotheses := range [sides][]hypothesis{likely[:split], likely[split:]} {
		doubts := append(b.doubts[:0], unseen[side])
		for i := range hypotheses {
			h := &hypotheses[i]
			loss := h.weight * max(0, 1-k.goodput(h, p.limit))
			if last := &doubts[len(doubts)-1]; last.knee == float64(h.knee) {
				last.regret += loss
			} else {
				doubts = append(doubts, doubt{float64(h.knee), loss})
			}
		}
		b.doubts = doubts
		nearest, farthest := p.limit+1, highest
		if side == below {
			nearest, farthest = max(lowest, min(pivot-1, int(dipMargin*float64(pivot)))), lowest
		}
		t := bestTrial(doubts, pivot, nearest, farthest, func(limit int) float64 { return best - k.expected(likely, limit) })
		// Enough calls to tell the two limits apart, once the level has got there.
		gap := math.Log(float64(t.limit) / float64(p.limit))
		t.calls = int(min(max(trialZ*variance/(gap*gap), 8), maxTrialCalls)) + max(0, t.limit-p.limit)
		p.trials[side] = t
	}
	// Calls that share a processor feel a lower limit only if it lasts their lifetime.
	p.trials[below].calls = max(p.trials[below].calls, p.trials[below].limit, int(minDip))
	return p
}

var minDip, minRegretAbove, costFloor, gapScale = 32.0, 0.002, 0.05, 0.07

// doubt is a knee that may be the true one, and the goodput lost on that account.
type doubt struct{ knee, regret float64 }

// bestTrial picks, from nearest to farthest, the limit that settles the most
// doubt for its cost. A trial tells knees apart by how far it reaches toward
// them from the pivot, and gains nothing by going past them.
func bestTrial(doubts []doubt, pivot, nearest, farthest int, cost func(limit int) float64) (best trial) {
	const steps = 4
	bestYield := -1.0
	for step := range steps + 1 {
		t := trial{limit: nearest + (farthest-nearest)*step/steps}
		low, high := float64(min(t.limit, pivot)), float64(max(t.limit, pivot))
		var settled float64
		for _, d := range doubts {
			reached := min(max(d.knee, low), high)
			gap := (reached - float64(pivot)) / (reached + float64(pivot))
			settled += d.regret * gap * gap
			t.regret += d.regret * min(1, gap*gap/(gapScale*gapScale))
		}
		t.cost = cost(t.limit)
		if yield := settled / (max(0, t.cost) + costFloor); yield > bestYield {
			best, bestYield = t, yield
		}
	}
	return best
}
