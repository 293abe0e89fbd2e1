package ratelimit

type TokenBucket struct {
	Rate
	Burst    int
	Capacity Uint128 // burst, in grains
}

func NewTokenBucket(perSecond float64, burst int) (TokenBucket, error) {
	r, err := newRate(perSecond)
	if err != nil {
		return TokenBucket{}, err
	}
	return TokenBucket{Rate: r, Burst: burst, Capacity: r.Units(burst)}, CheckCount("burst", burst)
}

func (r *TokenBucket) Decide(l *Level, now Instant, cost int) Result {
	l.advance(r.Rate, now)
	tokens := int(r.Capacity.Sub(l.Spent).Div(r.PerToken))
	if result, ok := withoutWaiting(cost, tokens, r.Burst); ok {
		return result
	}
	return RefusedUntil(l.FallsTo(r.Rate, r.Units(r.Burst-cost)), now, tokens)
}

// adopt takes over a level from another rule, keeping its unspent tokens.
func (r *TokenBucket) Adopt(l *Level, from *TokenBucket) {
	l.Convert(from.Rate, r.Rate)
	l.Spent = r.Capacity.Sub(r.Units(from.Burst).Sub(l.Spent))
}

type LeakyBucket struct {
	Rate
	MaxCost int
}

func NewLeakyBucket(perSecond float64, queue int) (LeakyBucket, error) {
	r, err := newRate(perSecond)
	if err != nil {
		return LeakyBucket{}, err
	}
	return LeakyBucket{Rate: r, MaxCost: max(queue, 1)}, CheckCount("queue", queue)
}

// decide passes a call in the nanosecond during which the bucket runs empty.
// The rest of that nanosecond stays in the level, so gaps do not drift.
func (r *LeakyBucket) Decide(l *Level, now Instant, cost int) Result {
	l.advance(r.Rate, now)
	flow := Wide(r.PerNano)
	turns := int(flow.Sub(l.Spent).DivUp(r.PerToken))
	switch {
	case cost > r.MaxCost:
		return RefusedForGood(costTooLarge, turns)
	case cost == 0 || turns > 0:
		return Passed(max(turns-cost, 0))
	case r.PerNano == 0:
		return RefusedForGood(noRefill, 0)
	default:
		return RefusedUntil(l.FallsTo(r.Rate, flow.Sub(Wide(1))), now, 0)
	}
}
