package circuit

const windowSteps = 10

// window is a rolling count over the last windowSteps steps.
type window struct {
	step   int64
	total  int64
	counts [windowSteps]int64
}

// sum drops what has aged out by step and returns the rest.
func (w *window) sum(step int64) int64 {
	if step-w.step >= windowSteps {
		*w = window{step: step}
	}
	for w.step < step {
		w.step++
		oldest := &w.counts[w.step%windowSteps]
		w.total -= *oldest
		*oldest = 0
	}
	return w.total
}

func (w *window) add(step, n int64) {
	w.total = w.sum(step) + n
	w.counts[w.step%windowSteps] += n
}

// remove takes out part, all of whose counts were also added to w.
func (w *window) remove(step int64, part *window) {
	w.total = w.sum(step) - part.sum(step)
	for i, n := range part.counts {
		w.counts[i] -= n
	}
}
