package law

import "slices"

// point is one settled call: its rung, and the log of its latency.
type point struct {
	rung int
	log  float64
}

// bin sums the calls admitted at one rung, or at all of them.
type bin struct {
	rung        int
	calls, logs float64
}

func (b *bin) add(other bin, weight float64) {
	b.calls += weight * other.calls
	b.logs += weight * other.logs
}

func (b *bin) mean() float64 { return b.logs / b.calls }

// histogram is latency by level.
type histogram struct {
	// bins are in order of rung.
	bins []bin
	all  bin
}

func (h *histogram) find(rung int) (int, bool) {
	return slices.BinarySearchFunc(h.bins, rung, func(b bin, rung int) int { return b.rung - rung })
}

// at returns the bin of a rung, which may be empty.
func (h *histogram) at(rung int) bin {
	if i, found := h.find(rung); found {
		return h.bins[i]
	}
	return bin{}
}

func (h *histogram) add(p point) {
	i, found := h.find(p.rung)
	if !found {
		h.bins = slices.Insert(h.bins, i, bin{rung: p.rung})
	}
	call := bin{calls: 1, logs: p.log}
	h.bins[i].add(call, 1)
	h.all.add(call, 1)
}

// remove takes back a point that was added, if its rung is still there.
func (h *histogram) remove(p point) {
	if i, found := h.find(p.rung); found {
		h.bins[i].add(bin{calls: 1, logs: p.log}, -1)
	}
}

// keep scales every bin by weight, and drops those above top and those left all but empty.
func (h *histogram) keep(weight float64, top int) {
	old := h.bins
	h.clear()
	for _, b := range old {
		if b.rung <= top && b.calls*weight >= 0.25 {
			b.add(b, weight-1)
			h.bins = append(h.bins, b)
			h.all.add(b, 1)
		}
	}
}

func (h *histogram) clear() { h.bins, h.all = h.bins[:0], bin{} }

// topRung is the highest rung with any calls, or 0.
func (h *histogram) topRung() int {
	if len(h.bins) == 0 {
		return 0
	}
	return h.bins[len(h.bins)-1].rung
}

// lowerMean is the mean of the half of the calls with the lowest levels.
func (h *histogram) lowerMean() float64 {
	var lower bin
	for _, b := range h.bins {
		if lower.add(b, 1); lower.calls >= h.all.calls/2 {
			break
		}
	}
	return lower.mean()
}

// bestStep splits the calls at the level that best explains them as two flat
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
