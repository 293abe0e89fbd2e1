package law

import (
	"math"
)

// shapes are the ways that latency may climb above the knee, with how likely
// each is beforehand. At a steepness of 1 the service is a plain queue, and
// throughput is flat. Above 1 it thrashes: more calls get less done. Below 1
// throughput still grows, because only some calls pass the bottleneck.
var shapes = [...]struct {
	steepness float64
	// proportional says that each call is slowed in proportion to its own
	// work, where a queue delays all alike.
	proportional bool
	prior        float64
}{
	{0.2, false, 0.02}, {0.45, false, 0.04}, {0.7, false, 0.12}, {1, false, 0.45}, {1.3, false, 0.05},
	{1, true, 0.04}, {1.3, true, 0.06}, {1.65, true, 0.15}, {2.3, true, 0.07},
}

// The share of the belief that is spread over other knees, because services change.
var (
	doubtPerHalfLife = 0.02
	doubtAfterChange = 0.5
	doubtWidth       = 8.0
)

// Knees are considered from this many rungs below the curve to as many above it.
const reach = 40

// hypothesis is one account of the curve: flat at noLoad up to the knee, and a
// straight line from there.
type hypothesis struct {
	rung, shape int
	knee        int
	noLoad      float64
	// slope is the delay, in seconds, that one more call in flight adds.
	slope float64
	// fit is the log-likelihood of the curve, and weight the probability.
	fit, weight float64
}

func (h hypothesis) delay(level int) float64 { return h.slope * float64(max(0, level-h.knee)) }

// belief is a probability for every knee and shape.
type belief struct {
	// prior holds what the curve has forgotten. Latencies grow stale, but
	// what they showed of the knee is worth keeping. It is nil at first.
	prior [][len(shapes)]float64
	// hypotheses is prior and curve together, by rising knee.
	hypotheses []hypothesis
	median     int
	growth     growthTable
	occupied   []int
	likely     []hypothesis
}

func (b *belief) reset() { b.prior = nil }

// weigh sets the weight of each hypothesis by how well it explains the curve.
func (b *belief) weigh(c *curve, stretch float64) {
	b.occupied = b.occupied[:0]
	for rung := c.low; rung <= c.high; rung++ {
		if c.bins[rung].calls > 0 {
			b.occupied = append(b.occupied, rung)
		}
	}
	low, high := max(0, c.low-reach), min(rungs-1, c.high+reach)
	b.growth.cover(c.high-low, stretch)
	b.hypotheses = b.hypotheses[:0]
	spread, best := c.spread[c.view].atLeast(minSpread), math.Inf(-1)
	flat, sloping := 0.0, b.occupied
	for rung := low; rung <= high; rung = nextRung(rung) {
		for len(sloping) > 0 && sloping[0] <= rung {
			flat += c.bins[sloping[0]].sum[c.view]
			sloping = sloping[1:]
		}
		knee := levelOf(rung)
		for shape := range shapes {
			// Dividing each latency by its growth leaves an estimate of noLoad.
			unloaded, logGrowth := flat, 0.0
			for _, r := range sloping {
				g := b.growth.byShape[shape][r-rung]
				unloaded += c.bins[r].sum[c.view] * g.inverse
				logGrowth += c.bins[r].calls * g.log
			}
			h := hypothesis{rung: rung, shape: shape, knee: knee, noLoad: b.growth.stretch * unloaded / c.calls}
			h.slope = h.noLoad * shapes[shape].steepness / float64(knee)
			h.fit = c.flatFit(c.view, c.calls, unloaded) - logGrowth/spread
			best = max(best, h.fit)
			b.hypotheses = append(b.hypotheses, h)
		}
	}
	b.applyFit(best, 1)
}

// applyFit sets the weights to the prior times the likelihood raised to power.
func (b *belief) applyFit(best, power float64) {
	var total float64
	for i := range b.hypotheses {
		h := &b.hypotheses[i]
		h.weight = 0
		if odds := (h.fit - best) * power; odds > -40 {
			h.weight = b.priorOf(h.rung, h.shape) * math.Exp(odds)
		}
		total += h.weight
	}
	var below float64
	for i := range b.hypotheses {
		h := &b.hypotheses[i]
		h.weight /= total
		if below < 0.5 {
			b.median = h.rung
		}
		below += h.weight
	}
}

func (b *belief) priorOf(rung, shape int) float64 {
	blank := float64(nextRung(rung)-rung) * shapes[shape].prior
	if b.prior == nil {
		return blank
	}
	// No knee is ever ruled out for good.
	return b.prior[rung][shape] + blank*1e-9
}

func (b *belief) likeliest() hypothesis {
	likeliest := b.hypotheses[0]
	for _, h := range b.hypotheses {
		if h.fit > likeliest.fit {
			likeliest = h
		}
	}
	return likeliest
}

// remember moves into the prior the half of the curve that has just been forgotten.
func (b *belief) remember() {
	b.applyFit(b.likeliest().fit, 0.5)
	if b.prior == nil {
		b.prior = make([][len(shapes)]float64, rungs)
	}
	clear(b.prior)
	for _, h := range b.hypotheses {
		b.prior[h.rung][h.shape] = h.weight
	}
	b.doubt(doubtPerHalfLife)
}

// doubt spreads a share of the prior over all knees, near ones most.
func (b *belief) doubt(share float64) {
	if b.prior == nil {
		return
	}
	for rung := 0; rung < rungs; rung = nextRung(rung) {
		distance := float64(rung-b.median) / doubtWidth
		cauchy := float64(nextRung(rung)-rung) / (math.Pi * doubtWidth * (1 + distance*distance))
		for shape := range shapes {
			b.prior[rung][shape] += share * (cauchy*shapes[shape].prior - b.prior[rung][shape])
		}
	}
}

// nextRung skips the rungs that no whole level falls on.
func nextRung(rung int) int {
	if rung >= 120 {
		return rung + 1
	}
	return max(rung+1, rungOf(levelOf(rung)+1))
}

// growthTable holds, for each shape, how many times its no-load latency a call
// takes at each number of rungs above the knee.
type growthTable struct {
	stretch float64
	byShape [len(shapes)][]struct{ inverse, log float64 }
}

// cover fills the table up to distance. Latencies that are cut short grow
// faster than true ones, by stretch, as a queue delays them no less.
func (t *growthTable) cover(distance int, stretch float64) {
	stale := math.Abs(stretch-t.stretch) > 0.05*stretch
	if stale {
		t.stretch = stretch
	}
	for shape := range shapes {
		row := t.byShape[shape]
		if stale {
			row = row[:0]
		}
		slope := shapes[shape].steepness
		if !shapes[shape].proportional {
			slope *= t.stretch
		}
		for d := len(row); d <= distance; d++ {
			growth := 1 + slope*math.Expm1(float64(d)*rungStep)
			row = append(row, struct{ inverse, log float64 }{1 / growth, math.Log(growth)})
		}
		t.byShape[shape] = row
	}
}
