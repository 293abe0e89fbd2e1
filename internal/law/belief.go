package law

import "math"

var (
	// These shares of the belief are spread over other knees, because services
	// change: after each round, and after a change has been seen.
	doubtPerRound    = 0.003
	doubtAfterChange = 0.4
	movedShare       = 0.25
	// doubtWidth is how far, in rungs, half of that doubt reaches.
	doubtWidth = 8.0
	guessWidth = 14.0
	guessShare = 0.9
	// The shape is kept less firmly than the knee. It shows only in fine
	// detail, where the model is least exact.
	shapeDoubt = 0.05
	blur       = 0.008
	// roundDrift is how much latency may drift from one round to the next.
	roundDrift = 0.05
)

const (
	// Knees more than this many rungs above the curve are taken as one.
	reach = 40
	// A hypothesis less likely than this is left out of plans.
	negligible = 1e-4
)

// hypothesis is one account of the curve: flat at noLoad up to the knee, and
// rising in some shape from there.
type hypothesis struct {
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

	widths rungWidths
	rises  rises
}

// reset makes all knees alike.
func (b *belief) reset() {
	b.widths.fill()
	for rung, width := range b.widths {
		for i, shape := range shapes {
			b.prior[rung][i] = float64(width) * shape.prior / rungs
		}
	}
}

// weigh updates the posterior by how well each hypothesis explains the round.
// Levels up to tried are known to have been reached, and stretch is the profile's.
func (b *belief) weigh(config Config, c *curve, l lens, stretch float64, tried int) {
	if b.widths[0] == 0 {
		b.reset()
	}
	top := max(c.round.topRung(), c.lastRound.topRung(), c.recent.topRung())
	b.rises.cover(top, l)
	variance, best := c.variance(config, c.view), 0.0
	var meanRises odds

	// The two rounds are compared as well, allowing for drift between them.
	now, before := c.round.all, c.lastRound.all
	var difference, precision float64
	if now.calls > 0 && before.calls > 0 {
		drift := roundDrift * l.slowdown
		difference = now.mean(c.view) - before.mean(c.view)
		precision = 1 / (drift*drift + variance/now.calls + variance/before.calls)
	}
	for rung := 0; rung < top; rung += int(b.widths[rung]) {
		for shape := range shapes {
			explained, rise := b.rises.fit(&c.round, c.view, rung, shape)
			_, riseBefore := b.rises.fit(&c.lastRound, c.view, rung, shape)
			between := rise - riseBefore
			fit := (explained/variance + (2*difference-between)*between*precision) / 2
			b.posterior[rung][shape], best = fit, max(best, fit)
			meanRises[rung][shape] = (rise*now.calls + riseBefore*before.calls) / (now.calls + before.calls)
		}
	}

	var total float64
	flat := math.Exp(-best)
	for rung := 0; rung < rungs; rung += int(b.widths[rung]) {
		for shape := range shapes {
			likelihood := flat
			if rung < top {
				likelihood = math.Exp(b.posterior[rung][shape] - best)
			}
			b.posterior[rung][shape] = b.prior[rung][shape] * likelihood
			total += b.posterior[rung][shape]
		}
	}

	now.add(before, 1)
	top = max(top, rungOf(tried))
	b.likely = b.likely[:0]
	var below, beyond float64
	for rung := 0; rung < rungs; rung += int(b.widths[rung]) {
		for shape := range shapes {
			weight := b.posterior[rung][shape] / total
			b.posterior[rung][shape] = weight
			if below < 0.5 {
				b.median = min(rung, top)
			}
			if below += weight; rung > top+reach {
				beyond += weight
			} else if weight > negligible {
				noLoad := stretch * c.view.latency(config, now.mean(c.view)-meanRises[rung][shape])
				b.likely = append(b.likely, hypothesis{rung, levelOf(rung), shape, noLoad, weight})
			}
		}
	}
	b.likely = append(b.likely, hypothesis{rungs, levelOf(rungs), 0, stretch * c.view.latency(config, now.mean(c.view)), beyond})
}

// carryOn makes the posterior the next round's prior, less some doubt.
func (b *belief) carryOn(doubt float64) {
	for rung := 0; rung < rungs; rung += int(b.widths[rung]) {
		var knee float64
		for _, weight := range b.posterior[rung] {
			knee += weight
		}
		for i, shape := range shapes {
			b.prior[rung][i] = (1-shapeDoubt)*b.posterior[rung][i] + shapeDoubt*knee*shape.prior
		}
	}
	// Each knee trades a little with the next, as none is known exactly.
	for rung, next := 0, int(b.widths[0]); next < rungs; rung, next = next, next+int(b.widths[next]) {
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
	if b.widths[0] == 0 {
		b.reset()
	}
	var byShape [len(shapes)]float64
	for rung := range b.prior {
		for i, weight := range b.prior[rung] {
			byShape[i] += weight
		}
	}
	for rung := 0; rung < rungs; rung += int(b.widths[rung]) {
		distance := float64(rung-centre) / width
		cauchy := float64(b.widths[rung]) / (math.Pi * width * (1 + distance*distance))
		for i := range shapes {
			b.prior[rung][i] += share * (cauchy*byShape[i] - b.prior[rung][i])
		}
	}
}
