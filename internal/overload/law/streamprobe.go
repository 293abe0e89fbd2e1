package law

// A probe that queues costs a late call, so the next comes after twice as many streams, up to mostProbeGap.
const mostProbeGap = 48

// streamProbe admits a few calls over a streamLimit, once, to see whether they are served too.
type streamProbe struct {
	// concurrency is 0 unless a probe runs. number is that of the call which reached it, or 0 until one has.
	concurrency int
	number      uint64
	// step is how far the next probe goes over the limit. It doubles until one queues.
	step int
	// gap streams must then end before the next, and left are yet to.
	gap, left int
}

func (p *streamProbe) startIfDue(limit int) {
	if p.concurrency == 0 && p.left <= 0 {
		p.step = max(1, p.step)
		p.concurrency = limit + p.step
	}
}

// wanted is the concurrency that a call is yet to reach, or 0.
func (p *streamProbe) wanted() int {
	if p.number != 0 {
		return 0
	}
	return p.concurrency
}

func (p *streamProbe) observe(start Start) {
	if concurrency := p.wanted(); concurrency > 0 && start.Concurrency >= concurrency && start.Route.HoldsStreams() {
		p.number = start.Number
	}
}

// discard lets another call take the place of one that showed nothing.
func (p *streamProbe) discard(end End) {
	if end.Number == p.number {
		p.number = 0
	}
}

// succeed returns the new limit.
func (p *streamProbe) succeed(c Config, served float64) (limit int) {
	limit = min(p.concurrency, int(served))
	*p = streamProbe{step: p.nextStep(c, limit)}
	return limit
}

// fail follows a probe that did not show more calls being served. Unless it
// queued, the slots that came free meanwhile may just have hidden so small a step.
func (p *streamProbe) fail(c Config, limit int, queued bool) {
	if queued {
		gap := min(max(1, 2*p.gap), mostProbeGap)
		*p = streamProbe{gap: gap, left: gap}
	} else {
		*p = streamProbe{gap: p.gap, step: p.nextStep(c, limit)}
	}
}

func (p *streamProbe) nextStep(c Config, limit int) int {
	return min(2*p.step, int((c.headroom()-1)*float64(limit)))
}
