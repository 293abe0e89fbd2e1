package ratelimit

// TokenBucket is the settings of a token bucket. Its state is a [Level].
type TokenBucket struct {
	Rate
	Burst    int
	Capacity Uint128 // burst, in units of the Rate
}

// NewTokenBucket checks the settings.
func NewTokenBucket(perSecond float64, burst int) (TokenBucket, error) {
	r, err := newRate(perSecond)
	if err != nil {
		return TokenBucket{}, err
	}
	return TokenBucket{Rate: r, Burst: burst, Capacity: r.Units(burst)}, CheckCount("burst", burst)
}

// Decide moves l forward to now, and says what taking cost would give. It charges nothing.
func (b *TokenBucket) Decide(l *Level, now Instant, cost int) Result {
	l.advance(b.Rate, now)
	tokens := int(b.Capacity.Sub(l.Spent).Div(b.PerToken))
	if result, ok := withoutWaiting(cost, tokens, b.Burst); ok {
		return result
	}
	return RefusedUntil(l.FallsTo(b.Rate, b.Units(b.Burst-cost)), now, tokens)
}

// Adopt takes over a level that was counted under other settings, keeping its unspent tokens.
func (b *TokenBucket) Adopt(l *Level, from *TokenBucket) {
	l.Convert(from.Rate, b.Rate)
	l.Spent = b.Capacity.Sub(b.Units(from.Burst).Sub(l.Spent))
}

// LeakyBucket is the settings of a leaky bucket. Its state is a [Level].
type LeakyBucket struct {
	Rate
	MaxCost int
}

// NewLeakyBucket checks the settings.
func NewLeakyBucket(perSecond float64, queue int) (LeakyBucket, error) {
	r, err := newRate(perSecond)
	if err != nil {
		return LeakyBucket{}, err
	}
	return LeakyBucket{Rate: r, MaxCost: max(queue, 1)}, CheckCount("queue", queue)
}

// Decide passes a call in the nanosecond during which the bucket runs empty.
// The rest of that nanosecond stays in the level, so gaps do not drift.
func (b *LeakyBucket) Decide(l *Level, now Instant, cost int) Result {
	l.advance(b.Rate, now)
	flow := Wide(b.PerNano)
	turns := int(flow.Sub(l.Spent).DivUp(b.PerToken))
	switch {
	case cost > b.MaxCost:
		return RefusedForGood(costTooLarge, turns)
	case cost == 0 || turns > 0:
		return Passed(max(turns-cost, 0))
	case b.PerNano == 0:
		return RefusedForGood(noRefill, 0)
	default:
		return RefusedUntil(l.FallsTo(b.Rate, flow.Sub(Wide(1))), now, 0)
	}
}
