package law

// Both are logarithms of odds.
var (
	// riseOdds is what it takes to say that latency differs by level at all.
	riseOdds = 7.0
	// queueOdds is what it takes to say that the difference is a queue.
	queueOdds = 1.5
)

// curveShowsQueueing reports whether the curve is evidence of overload: latency
// climbs with the level, and a call admitted now would use up half its allowance.
//
// Slower is not the same as queueing. A service that slows down also holds
// more calls, but then latency is one step higher and flat again.
func (l *Law) curveShowsQueueing(c Config, inFlight int) bool {
	step := l.curve.bestStep(l.curve.view)
	// Clients that give up put a ceiling on latency, which hides the climb.
	if l.ledger.wasted.mean > 0.5 && l.ledger.wasted.count >= 16 && l.curve.lowerLatency(l.curve.view) > c.Allowance.Seconds() {
		return true
	}
	if step.gain < riseOdds || step.height*l.stakes(c).longest < c.Allowance.Seconds()/5 {
		return false
	}
	l.belief.weigh(&l.curve, l.stretch(c), l.ledger.profile.unevenness(l.curve.view))
	likeliest := l.belief.likeliest()
	return likeliest.fit-step.gain > queueOdds &&
		likeliest.knee >= levelOf(l.curve.low) &&
		l.stakes(c).lateness(&likeliest, inFlight) > 0.5
}

// step is an account of the curve as two flat latencies: one up to some level,
// and a higher one above it.
type step struct {
	height float64
	// gain is its log-likelihood, less that of one flat latency.
	gain float64
}

func (c *curve) bestStep(view view) step {
	var logs, callsBelow, logsBelow float64
	for _, b := range c.bins[c.low : c.high+1] {
		logs += b.logs[view]
	}
	var best, bestBelow, bestAbove float64
	for _, b := range c.bins[c.low:c.high] {
		if b.calls == 0 {
			continue
		}
		callsBelow, logsBelow = callsBelow+b.calls, logsBelow+b.logs[view]
		callsAbove := c.calls - callsBelow
		below, above := logsBelow/callsBelow, (logs-logsBelow)/callsAbove
		if explained := (above - below) * (above - below) * callsBelow * callsAbove / c.calls; above > below && explained > best {
			best, bestBelow, bestAbove = explained, below, above
		}
	}
	return step{height: c.latency(view, bestAbove) - c.latency(view, bestBelow), gain: best / (2 * c.variance(view) * c.echo())}
}
