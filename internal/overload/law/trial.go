package law

import (
	"math"
	"slices"
)

// The sides of the limit on which the knee may really lie.
const (
	below = iota
	above
	sides
)

const (
	// However sure the estimator is, the service may have changed where it cannot be
	// seen. This is the goodput taken to be lost that way, on each side.
	unseenBelow, leastUnseenAbove = 0.002, 0.004
	// volatilityGain is how many times more is taken to be lost above, at full volatility.
	volatilityGain = 4
	// A trial below goes at least this far under the knee, and at most to half.
	leastDip = 0.08
	// Knees closer to the limit than this are too close for a trial to tell.
	fineGap = 0.07
	// minCost keeps trials that look free from running back to back.
	minCost = 0.04
	// A trial admits about trialCalls calls, or fewer if their signal is
	// trialSignal times their noise by then.
	trialCalls, trialSignal = 32, 8
)

// trial is a limit to try, to see whether the knee lies on its side.
type trial struct {
	limit, calls int
	// cost is the share of goodput that it is expected to lose while it runs,
	// and regret the share lost by not knowing what it would show.
	cost, regret float64
}

// chooseTrials picks, for each side, the limit that settles the most regret for its cost.
func (p *plan) chooseTrials(likely []hypothesis, u utility, headroom, variance, unseenAbove float64) {
	pivot := min(p.knee, p.limit)
	lowest, highest := max(MinConcurrency, pivot/2), int(math.Ceil(float64(p.limit)*headroom))
	u.ceiling = highest
	planned := u.expected(likely, p.limit)
	split := slices.IndexFunc(likely, func(h hypothesis) bool { return h.knee >= p.limit })

	for side, span := range [sides]struct {
		hypotheses                       []hypothesis
		pivot, nearest, farthest, unseen int
		unseenRegret                     float64
	}{
		below: {likely[:split], pivot, max(lowest, int((1-leastDip)*float64(pivot))), lowest, int((1 - 2*leastDip) * float64(pivot)), unseenBelow},
		above: {likely[split:], p.limit, p.limit + 1, highest, highest, unseenAbove},
	} {
		const steps = 4
		bestYield := -1.0
		for step := range steps + 1 {
			t := trial{limit: span.nearest + (span.farthest-span.nearest)*step/steps}
			t.cost = max(minCost, planned-u.expected(likely, t.limit))
			settled := t.settle(span.pivot, span.unseen, span.unseenRegret)
			for i := range span.hypotheses {
				h := &span.hypotheses[i]
				settled += t.settle(span.pivot, h.knee, h.weight*max(0, 1-u.goodput(h, p.limit)))
			}
			if yield := settled / t.cost; yield > bestYield {
				p.trials[side], bestYield = t, yield
			}
		}
	}

	// A higher limit is tried for just enough calls to tell it from this one,
	// once the concurrency has got there. Calls that share a processor feel a lower
	// one only if it lasts their lifetime.
	up, down := &p.trials[above], &p.trials[below]
	gap := math.Log(float64(up.limit) / float64(p.limit))
	up.calls = int(min(max(trialSignal*variance/(gap*gap), trialCalls/4), trialCalls)) + up.limit - p.limit
	down.calls = max(trialCalls, down.limit)
}

// settle adds the regret of one knee to t, as far as t can tell that knee from
// the pivot, and returns it weighted by how clearly. A trial tells by how far it
// reaches toward the knee, and gains nothing by going past it.
func (t *trial) settle(pivot, knee int, regret float64) float64 {
	reached := min(max(knee, min(t.limit, pivot)), max(t.limit, pivot))
	gap := float64(reached-pivot) / float64(reached+pivot)
	t.regret += regret * min(1, gap*gap/(fineGap*fineGap))
	return regret * gap * gap
}
