package limiters

import "time"

// LeakyBucket spaces calls evenly and saves nothing up: after a call of cost
// c, the next passes c/rate seconds later. Wait queues calls for their turn;
// Take passes only a call whose turn is now.
type LeakyBucket struct {
	timedGate
	leak leakMeter
}

// NewLeakyBucket returns a bucket that lets perSecond units of cost through
// each second, and none at a rate of 0. The costs of waiting calls add up to
// at most queue, which is also the largest cost of one call; with a queue of
// 0, calls of cost 1 can pass but not wait.
func NewLeakyBucket(perSecond float64, queue int) (*LeakyBucket, error) {
	rule, err := newLeakRule(perSecond, queue)
	if err != nil {
		return nil, err
	}
	b := &LeakyBucket{leak: leakMeter{rule: rule}}
	b.init(&b.leak)
	b.maxPlaces, b.placesCost = queue, true
	return b, nil
}

// SetRate changes the rate and the size of the queue. What is left of the
// present gap runs out at the new rate. A smaller queue turns away only the
// waiters that each cost more than it holds. After an error the old settings
// still hold.
func (b *LeakyBucket) SetRate(perSecond float64, queue int) error {
	return b.SetRateAt(time.Now(), perSecond, queue)
}

// SetRateAt is SetRate at the given time.
func (b *LeakyBucket) SetRateAt(now time.Time, perSecond float64, queue int) error {
	rule, err := newLeakRule(perSecond, queue)
	if err != nil {
		return err
	}
	b.retune(b.clock.at(now), func() {
		b.leak.level.convert(b.leak.rule.rate, rule.rate)
		b.leak.rule, b.maxPlaces = rule, queue
	})
	return nil
}

type leakRule struct {
	rate
	maxCost int
}

func newLeakRule(perSecond float64, queue int) (leakRule, error) {
	r, err := newRate(perSecond)
	if err != nil {
		return leakRule{}, err
	}
	return leakRule{rate: r, maxCost: max(queue, 1)}, checkCount("queue", queue)
}

// decide passes a call in the nanosecond during which the bucket runs empty.
// The rest of that nanosecond stays in the level, so gaps do not drift.
func (r *leakRule) decide(l *level, now instant, cost int) Result {
	l.advance(r.rate, now)
	flow := wide(r.perNano)
	turns := int(flow.sub(l.spent).divUp(r.perToken))
	switch {
	case cost > r.maxCost:
		return refusedForGood(costTooLarge, turns)
	case cost == 0 || turns > 0:
		return passed(max(turns-cost, 0))
	case r.perNano == 0:
		return refusedForGood(noRefill, 0)
	default:
		return refusedUntil(l.fallsTo(r.rate, flow.sub(wide(1))), now, 0)
	}
}

type leakMeter struct {
	rule  leakRule
	level level
}

func (m *leakMeter) decide(now instant, cost int) Result { return m.rule.decide(&m.level, now, cost) }
func (m *leakMeter) charge(cost int)                     { m.level.charge(m.rule.rate, cost) }
func (m *leakMeter) refund(_ instant, cost int)          { m.level.refund(m.rule.rate, cost, m.rule.maxCost) }
func (m *leakMeter) forecast(reuse meter) meter          { return copyMeter(m, reuse) }
