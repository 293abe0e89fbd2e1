package law

import "slices"

// point is one settled call: its bucket, and the log of its latency.
type point struct {
	bucket int
	log    float64
}

// bin sums the calls admitted at one bucket, or at all of them.
type bin struct {
	bucket      int
	calls, logs float64
}

func (b *bin) add(other bin, weight float64) {
	b.calls += weight * other.calls
	b.logs += weight * other.logs
}

func (b *bin) mean() float64 { return b.logs / b.calls }

// histogram is latency by concurrency.
type histogram struct {
	// bins are in order of bucket.
	bins []bin
	all  bin
}

func (h *histogram) find(bucket int) (int, bool) {
	return slices.BinarySearchFunc(h.bins, bucket, func(b bin, bucket int) int { return b.bucket - bucket })
}

// at returns the bin of a bucket, which may be empty.
func (h *histogram) at(bucket int) bin {
	if i, found := h.find(bucket); found {
		return h.bins[i]
	}
	return bin{}
}

func (h *histogram) add(p point) {
	i, found := h.find(p.bucket)
	if !found {
		h.bins = slices.Insert(h.bins, i, bin{bucket: p.bucket})
	}
	call := bin{calls: 1, logs: p.log}
	h.bins[i].add(call, 1)
	h.all.add(call, 1)
}

// remove takes back a point that was added, if its bucket is still there.
func (h *histogram) remove(p point) {
	if i, found := h.find(p.bucket); found {
		h.bins[i].add(bin{calls: 1, logs: p.log}, -1)
	}
}

// keep scales every bin by weight, and drops those above top and those left all but empty.
func (h *histogram) keep(weight float64, top int) {
	old := h.bins
	h.clear()
	for _, b := range old {
		if b.bucket <= top && b.calls*weight >= 0.25 {
			b.add(b, weight-1)
			h.bins = append(h.bins, b)
			h.all.add(b, 1)
		}
	}
}

func (h *histogram) clear() { h.bins, h.all = h.bins[:0], bin{} }

// topBucket is the highest bucket with any calls, or 0.
func (h *histogram) topBucket() int {
	if len(h.bins) == 0 {
		return 0
	}
	return h.bins[len(h.bins)-1].bucket
}

// lowerMean is the mean of the half of the calls with the lowest concurrencies.
func (h *histogram) lowerMean() float64 {
	var lower bin
	for _, b := range h.bins {
		if lower.add(b, 1); lower.calls >= h.all.calls/2 {
			break
		}
	}
	return lower.mean()
}

// bestStep splits the calls at the concurrency that best explains them as two flat
// latencies, the upper one higher. It returns both means, and the sum of
// squares that the step explains, which is 0 if there is no such step.
func (h *histogram) bestStep() (lower, upper, explained float64) {
	var below bin
	for _, b := range h.bins[:max(0, len(h.bins)-1)] {
		below.add(b, 1)
		above := h.all
		above.add(below, -1)
		rise := above.mean() - below.mean()
		if squares := rise * rise * below.calls * above.calls / h.all.calls; rise > 0 && squares > explained {
			lower, upper, explained = below.mean(), above.mean(), squares
		}
	}
	return lower, upper, explained
}
