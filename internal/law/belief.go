package law

import (
	"math"
	"slices"
)

// shapes are the ways that latency may climb above the knee, with how likely
// each is beforehand. At a steepness of 1 the service is a plain queue, and
// throughput is flat. Above 1 it thrashes: more calls get less done. Below 1
// throughput still grows, because only some calls pass the bottleneck.
var shapes = [...]shape{
	{0.4, 0, 0.03}, {0.7, 0, 0.12}, {1, 0, 0.48}, {1.25, 0, 0.07},
	{0, 1.2, 0.08}, {0, 1.5, 0.15}, {0, 2, 0.07},
}

type shape struct{ queued, power, prior float64 }

// The share of the belief that is spread over other knees, because services change.
var (
	doubtPerHalfLife = 0.012
	doubtAfterChange = 0.4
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
	// fit is the log-likelihood of the curve, and weight the probability.
	fit, weight float64
}

// growth is how many times its no-load latency a call takes at level. Near the
// knee, where it matters, a power is close to its first two terms.
func (h *hypothesis) growth(level int) float64 {
	s, excess := shapes[h.shape], max(0, float64(level)/float64(h.knee)-1)
	if s.queued > 0 {
		return 1 + min(1, s.queued)*excess
	}
	return 1 + s.power*excess*(1+(s.power-1)*excess/(2+excess/2))
}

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
	doubts     []doubt
}

func (b *belief) reset() { b.prior = nil }

// start sets a loose prior around a first guess at the knee.
func (b *belief) start(knee int) {
	b.prior, b.median = make([][len(shapes)]float64, rungs), rungOf(knee)
	b.hypotheses = b.hypotheses[:0]
	b.spread(1, b.median, startWidth)
}

var startWidth = 24.0

// weigh sets the weight of each hypothesis by how well it explains the curve.
// stretch is the mean latency over the curve's.
func (b *belief) weigh(c *curve, stretch, unevenness float64) {
	var logs float64
	b.occupied = b.occupied[:0]
	for rung := c.low; rung <= c.high; rung++ {
		if c.bins[rung].calls > 0 {
			b.occupied = append(b.occupied, rung)
			logs += c.bins[rung].logs[c.view]
		}
	}
	low, high := max(0, c.low-reach), min(rungs-1, max(c.high, b.median)+reach)
	lower, offset := c.lowerLatency(c.view), c.view.offset(c.config)
	b.growth.cover(c.high-low, lower*stretch/(lower+offset), lower/(lower+offset), unevenness)
	b.hypotheses = b.hypotheses[:0]
	mean, variance, best := logs/c.calls, c.variance(c.view)*c.echo(), math.Inf(-1)
	sloping := b.occupied
	for rung := low; rung <= high; rung = nextRung(rung) {
		for len(sloping) > 0 && sloping[0] <= rung {
			sloping = sloping[1:]
		}
		knee := levelOf(rung)
		for shape := range shapes {
			// This is least squares, with the no-load latency left free.
			var growths, squares, products float64
			for _, r := range sloping {
				bin, growth := &c.bins[r], b.growth.byShape[shape][r-rung]
				growths += bin.calls * growth
				squares += bin.calls * growth * growth
				products += (bin.logs[c.view] - bin.calls*mean) * growth
			}
			fit := (products - (squares-growths*growths/c.calls)/2) / variance
			if best = max(best, fit); fit > best-maxOdds {
				b.hypotheses = append(b.hypotheses, hypothesis{
					rung: rung, shape: shape, knee: knee, fit: fit,
					noLoad: mean - growths/c.calls,
				})
			}
		}
	}
	b.hypotheses = slices.DeleteFunc(b.hypotheses, func(h hypothesis) bool { return h.fit <= best-maxOdds })
	for i := range b.hypotheses {
		b.hypotheses[i].noLoad = c.latency(c.view, b.hypotheses[i].noLoad) * stretch
	}
	b.applyFit(best, 1)
}

const maxOdds = 30

// applyFit sets the weights to the prior times the likelihood raised to power.
func (b *belief) applyFit(best, power float64) {
	var total float64
	for i := range b.hypotheses {
		h := &b.hypotheses[i]
		h.weight = b.priorOf(h.rung, h.shape) * math.Exp((h.fit-best)*power)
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
	if b.prior == nil {
		return shapes[shape].prior
	}
	return b.prior[rung][shape]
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
	b.adopt()
	b.doubt(doubtPerHalfLife)
}

var shapeLeak = 0.2

// adopt makes the present weights the prior. The shape is kept less firmly than
// the knee: it shows only in fine detail, where the model is least exact.
func (b *belief) adopt() {
	clear(b.prior)
	for _, h := range b.hypotheses {
		b.prior[h.rung][h.shape] += (1 - shapeLeak) * h.weight
		for i, shape := range shapes {
			b.prior[h.rung][i] += shapeLeak * h.weight * shape.prior
		}
	}
}

// doubt spreads a share of the prior over all knees, near ones most.
func (b *belief) doubt(share float64) { b.spread(share, b.median, doubtWidth) }

// unsettle follows a change in the service. Either its calls now take longer or
// shorter and the knee is where it was, or they are the same and the knee has moved.
func (b *belief) unsettle(movedKnee int) {
	if len(b.hypotheses) > 0 {
		b.adopt()
	}
	b.doubt(doubtAfterChange)
	b.spread(movedShare, rungOf(movedKnee), doubtWidth)
	b.hypotheses = b.hypotheses[:0]
}

var movedShare = 0.25

func (b *belief) spread(share float64, centre int, width float64) {
	for rung := 0; rung < rungs; rung = nextRung(rung) {
		distance := float64(rung-centre) / width
		cauchy := float64(nextRung(rung)-rung) / (math.Pi * width * (1 + distance*distance))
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

// growthTable holds, for each shape, how much the curve has risen at each
// number of rungs above the knee.
type growthTable struct {
	queueGain, powerGain, unevenness float64
	byShape                          [len(shapes)][]float64
}

// cover fills the table up to distance. The gains say how much the curve's view
// magnifies a delay that is the same for all calls, and one in proportion to each.
func (t *growthTable) cover(distance int, queueGain, powerGain, unevenness float64) {
	stale := math.Abs(queueGain/t.queueGain-1) > 0.05 || math.Abs(powerGain/t.powerGain-1) > 0.05 || math.Abs(unevenness/t.unevenness-1) > 0.05
	if stale {
		t.queueGain, t.powerGain, t.unevenness = queueGain, powerGain, unevenness
	}
	for i, shape := range shapes {
		row := t.byShape[i]
		if stale {
			row = row[:0]
		}
		for d := len(row); d <= distance; d++ {
			logLoad := float64(d) * rungStep
			delay := t.queueGain * shape.queued * math.Expm1(logLoad)
			slowdown := t.powerGain * math.Expm1(shape.power*logLoad)
			row = append(row, math.Log((1+slowdown+delay*t.unevenness)*(1+slowdown+delay/t.unevenness))/2)
		}
		t.byShape[i] = row
	}
}
