package law

import (
	"math"
	"slices"
)

const (
	// The shape is kept less firmly than the knee. It shows only in fine
	// detail, where the model is least exact.
	shapeDoubt = 0.05
	// blur is the share that each knee trades with its neighbours after a window.
	blur = 0.008
	// doubtWidth is how far, in buckets, half of the doubt about a knee reaches.
	doubtWidth = 8
	// windowDrift is how much latency may drift from one window to the next.
	windowDrift = 0.05

	// Knees more than this many buckets above the curve are taken as one.
	reach = 40
	// A hypothesis less likely than this is left out of plans.
	negligible = 1e-4
)

// hypothesis is one account of the curve: flat at noLoad up to the knee, and
// rising in some shape from there.
type hypothesis struct {
	// knee is the concurrency of bucket, which is too costly to work out at each use.
	bucket, knee, shape int
	noLoad, weight      float64
}

// growth is how many times its no-load latency a call takes at concurrency.
func (h *hypothesis) growth(concurrency int) float64 {
	return shapes[h.shape].growth(float64(concurrency) / float64(h.knee))
}

// byHypothesis has a figure for each knee and shape.
type byHypothesis [buckets][len(shapes)]float64

// estimator keeps a Bayesian posterior over every knee and shape. Latencies grow stale within
// a window or two, but what they showed of the knee is carried on.
type estimator struct {
	// prior leaves out this window's calls, and posterior includes them.
	prior, posterior byHypothesis
	// likely lists the posterior's hypotheses that matter, by rising knee.
	likely []hypothesis
	// median is the bucket of the median knee, or the top of the curve if that is lower.
	median int

	rises rises
}

// reset makes all knees alike.
func (e *estimator) reset() {
	for bucket, width := range knees(buckets) {
		for i, shape := range shapes {
			e.prior[bucket][i] = float64(width) * shape.prior / buckets
		}
	}
}

// weigh updates the posterior by how well each hypothesis explains the window.
// Concurrencies up to tried are known to have been reached.
func (e *estimator) weigh(c *curve, tried int) {
	top := max(c.window.topBucket(), c.lastWindow.topBucket(), c.recent.topBucket())
	e.rises.cover(top, c.logBias())
	var fits, meanRises byHypothesis
	e.fit(c, top, &fits, &meanRises)
	e.update(top, &fits)

	both, stretch := c.window.all, c.profile.stretch()
	both.add(c.lastWindow.all, 1)
	e.list(max(top, bucketOf(tried)), func(bucket, shape int) float64 {
		return stretch * latencyOf(both.mean()-meanRises[bucket][shape])
	})
}

// fit finds, for each hypothesis with a knee under top, its log-likelihood less
// that of a flat curve, and the mean rise that it sees in the last two windows.
func (e *estimator) fit(c *curve, top int, fits, meanRises *byHypothesis) {
	variance := c.noise.ofMany()
	// The two windows are compared as well, allowing for drift between them.
	now, before := c.window.all, c.lastWindow.all
	var difference, precision float64
	if now.calls > 0 && before.calls > 0 {
		difference = now.mean() - before.mean()
		precision = 1 / (windowDrift*windowDrift + variance/now.calls + variance/before.calls)
	}
	for bucket := range knees(top) {
		for shape := range shapes {
			explained, rise := e.rises.fit(&c.window, bucket, shape)
			_, riseBefore := e.rises.fit(&c.lastWindow, bucket, shape)
			between := rise - riseBefore
			fits[bucket][shape] = (explained/variance + (2*difference-between)*between*precision) / 2
			meanRises[bucket][shape] = (rise*now.calls + riseBefore*before.calls) / (now.calls + before.calls)
		}
	}
}

// update is Bayes' rule. To a knee from top upward the curve is flat.
func (e *estimator) update(top int, fits *byHypothesis) {
	var best, total float64
	for bucket := range knees(top) {
		best = max(best, slices.Max(fits[bucket][:]))
	}
	flat := math.Exp(-best)
	for bucket := range knees(buckets) {
		for shape := range shapes {
			likelihood := flat
			if bucket < top {
				likelihood = math.Exp(fits[bucket][shape] - best)
			}
			e.posterior[bucket][shape] = e.prior[bucket][shape] * likelihood
			total += e.posterior[bucket][shape]
		}
	}
	for bucket := range knees(buckets) {
		for shape := range shapes {
			e.posterior[bucket][shape] /= total
		}
	}
}

// list sets likely and median from the posterior.
func (e *estimator) list(top int, noLoad func(bucket, shape int) float64) {
	e.likely = e.likely[:0]
	var below, beyond float64
	for bucket := range knees(buckets) {
		for shape, weight := range e.posterior[bucket] {
			if below < 0.5 {
				e.median = min(bucket, top)
			}
			if below += weight; bucket > top+reach {
				beyond += weight
			} else if weight > negligible {
				e.likely = append(e.likely, hypothesis{bucket, concurrencyOf(bucket), shape, noLoad(bucket, shape), weight})
			}
		}
	}
	e.likely = append(e.likely, hypothesis{buckets, concurrencyOf(buckets), 0, noLoad(buckets-1, 0), beyond})
}

// carryOn makes the posterior the next window's prior, less some doubt.
func (e *estimator) carryOn(doubt float64) {
	for bucket := range knees(buckets) {
		var knee float64
		for _, weight := range e.posterior[bucket] {
			knee += weight
		}
		for i, shape := range shapes {
			e.prior[bucket][i] = (1-shapeDoubt)*e.posterior[bucket][i] + shapeDoubt*knee*shape.prior
		}
	}
	for bucket, width := range knees(buckets - 1) {
		next := bucket + width
		for i := range shapes {
			trade := blur * (e.prior[bucket][i] - e.prior[next][i])
			e.prior[bucket][i] -= trade
			e.prior[next][i] += trade
		}
	}
	e.spread(doubt, e.median, doubtWidth)
}

// spread moves a share of the prior to the knees around centre. The tails are
// long, so that no knee is ever ruled out. The odds of each shape stay.
func (e *estimator) spread(share float64, centre int, width float64) {
	var byShape [len(shapes)]float64
	for bucket := range e.prior {
		for i, weight := range e.prior[bucket] {
			byShape[i] += weight
		}
	}
	for bucket, bucketWidth := range knees(buckets) {
		distance := float64(bucket-centre) / width
		cauchy := float64(bucketWidth) / (math.Pi * width * (1 + distance*distance))
		for i := range shapes {
			e.prior[bucket][i] += share * (cauchy*byShape[i] - e.prior[bucket][i])
		}
	}
}
