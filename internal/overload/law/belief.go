package law

import (
	"math"
	"slices"
)

const (
	// The shape is kept less firmly than the knee. It shows only in fine
	// detail, where the model is least exact.
	shapeDoubt = 0.05
	// blur is the share that each knee trades with its neighbours after a round.
	blur = 0.008
	// doubtWidth is how far, in rungs, half of the doubt about a knee reaches.
	doubtWidth = 8
	// roundDrift is how much latency may drift from one round to the next.
	roundDrift = 0.05

	// Knees more than this many rungs above the curve are taken as one.
	reach = 40
	// A hypothesis less likely than this is left out of plans.
	negligible = 1e-4
)

// hypothesis is one account of the curve: flat at noLoad up to the knee, and
// rising in some shape from there.
type hypothesis struct {
	// knee is the level of rung, which is too costly to work out at each use.
	rung, knee, shape int
	noLoad, weight    float64
}

// growth is how many times its no-load latency a call takes at level.
func (h *hypothesis) growth(level int) float64 {
	return shapes[h.shape].growth(float64(level) / float64(h.knee))
}

type odds [rungs][len(shapes)]float64

// belief is a probability for every knee and shape. Latencies grow stale within
// a round or two, but what they showed of the knee is carried on.
type belief struct {
	// prior is the belief before this round, and posterior the belief with it.
	prior, posterior odds
	// likely lists the posterior's hypotheses that matter, by rising knee.
	likely []hypothesis
	// median is the rung of the median knee, or the top of the curve if that is lower.
	median int

	rises rises
}

// reset makes all knees alike.
func (b *belief) reset() {
	for rung, width := range knees(rungs) {
		for i, shape := range shapes {
			b.prior[rung][i] = float64(width) * shape.prior / rungs
		}
	}
}

// weigh updates the posterior by how well each hypothesis explains the round.
// Levels up to tried are known to have been reached.
func (b *belief) weigh(c *curve, tried int) {
	top := max(c.round.topRung(), c.lastRound.topRung(), c.recent.topRung())
	b.rises.cover(top, c.lens())
	var fits, meanRises odds
	b.fit(c, top, &fits, &meanRises)
	b.update(top, &fits)

	both, stretch := c.round.all, c.profile.stretch()
	both.add(c.lastRound.all, 1)
	b.list(max(top, rungOf(tried)), func(rung, shape int) float64 {
		return stretch * latencyOf(both.mean()-meanRises[rung][shape])
	})
}

// fit finds, for each hypothesis with a knee under top, its log-likelihood less
// that of a flat curve, and the mean rise that it sees in the last two rounds.
func (b *belief) fit(c *curve, top int, fits, meanRises *odds) {
	variance := c.noise.ofMany()
	// The two rounds are compared as well, allowing for drift between them.
	now, before := c.round.all, c.lastRound.all
	var difference, precision float64
	if now.calls > 0 && before.calls > 0 {
		difference = now.mean() - before.mean()
		precision = 1 / (roundDrift*roundDrift + variance/now.calls + variance/before.calls)
	}
	for rung := range knees(top) {
		for shape := range shapes {
			explained, rise := b.rises.fit(&c.round, rung, shape)
			_, riseBefore := b.rises.fit(&c.lastRound, rung, shape)
			between := rise - riseBefore
			fits[rung][shape] = (explained/variance + (2*difference-between)*between*precision) / 2
			meanRises[rung][shape] = (rise*now.calls + riseBefore*before.calls) / (now.calls + before.calls)
		}
	}
}

// update is Bayes' rule. To a knee from top upward the curve is flat.
func (b *belief) update(top int, fits *odds) {
	var best, total float64
	for rung := range knees(top) {
		best = max(best, slices.Max(fits[rung][:]))
	}
	flat := math.Exp(-best)
	for rung := range knees(rungs) {
		for shape := range shapes {
			likelihood := flat
			if rung < top {
				likelihood = math.Exp(fits[rung][shape] - best)
			}
			b.posterior[rung][shape] = b.prior[rung][shape] * likelihood
			total += b.posterior[rung][shape]
		}
	}
	for rung := range knees(rungs) {
		for shape := range shapes {
			b.posterior[rung][shape] /= total
		}
	}
}

// list sets likely and median from the posterior.
func (b *belief) list(top int, noLoad func(rung, shape int) float64) {
	b.likely = b.likely[:0]
	var below, beyond float64
	for rung := range knees(rungs) {
		for shape, weight := range b.posterior[rung] {
			if below < 0.5 {
				b.median = min(rung, top)
			}
			if below += weight; rung > top+reach {
				beyond += weight
			} else if weight > negligible {
				b.likely = append(b.likely, hypothesis{rung, levelOf(rung), shape, noLoad(rung, shape), weight})
			}
		}
	}
	b.likely = append(b.likely, hypothesis{rungs, levelOf(rungs), 0, noLoad(rungs-1, 0), beyond})
}

// carryOn makes the posterior the next round's prior, less some doubt.
func (b *belief) carryOn(doubt float64) {
	for rung := range knees(rungs) {
		var knee float64
		for _, weight := range b.posterior[rung] {
			knee += weight
		}
		for i, shape := range shapes {
			b.prior[rung][i] = (1-shapeDoubt)*b.posterior[rung][i] + shapeDoubt*knee*shape.prior
		}
	}
	for rung, width := range knees(rungs - 1) {
		next := rung + width
		for i := range shapes {
			trade := blur * (b.prior[rung][i] - b.prior[next][i])
			b.prior[rung][i] -= trade
			b.prior[next][i] += trade
		}
	}
	b.spread(doubt, b.median, doubtWidth)
}

// spread moves a share of the prior to the knees around centre. The tails are
// long, so that no knee is ever ruled out. The odds of each shape stay.
func (b *belief) spread(share float64, centre int, width float64) {
	var byShape [len(shapes)]float64
	for rung := range b.prior {
		for i, weight := range b.prior[rung] {
			byShape[i] += weight
		}
	}
	for rung, rungWidth := range knees(rungs) {
		distance := float64(rung-centre) / width
		cauchy := float64(rungWidth) / (math.Pi * width * (1 + distance*distance))
		for i := range shapes {
			b.prior[rung][i] += share * (cauchy*byShape[i] - b.prior[rung][i])
		}
	}
}
