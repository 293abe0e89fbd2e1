package limiters

import (
	"sync/atomic"
	"time"
)

// TokenBucket lets calls pass at a steady rate, and saves up to a burst of
// unused tokens for later.
type TokenBucket struct {
	timedGate
	tokens tokenMeter
	lane   atomic.Pointer[lane] // made for the rule in tokens
}

// NewTokenBucket returns a full bucket that holds burst tokens and gains
// perSecond of them each second. At a rate of 0 it never refills.
func NewTokenBucket(perSecond float64, burst int) (*TokenBucket, error) {
	rule, err := newTokenRule(perSecond, burst)
	if err != nil {
		return nil, err
	}
	b := &TokenBucket{tokens: tokenMeter{rule: rule}}
	b.init(&b.tokens)
	b.lane.Store(newLane(&rule))
	return b, nil
}

// Allow takes one token and reports whether there was one. It is the fastest
// way to use the bucket: a run of calls to it takes no lock.
func (b *TokenBucket) Allow() bool {
	if ok, decided := b.lane.Load().allow(&b.clock); decided {
		return ok
	}
	b.mu.Lock()
	now := b.clock.now()
	ok := b.takeLocked(now, 1).OK
	if l := b.lane.Load(); b.queue.Len() == 0 && l.open(&b.tokens.level, now) {
		b.tokens.lentTo, b.tokens.clock = l, &b.clock
	}
	b.mu.Unlock()
	return ok
}

// SetRate changes the rate and the burst. The bucket keeps the tokens it has,
// up to the new burst. After an error the old settings still hold.
func (b *TokenBucket) SetRate(perSecond float64, burst int) error {
	return b.SetRateAt(time.Now(), perSecond, burst)
}

// SetRateAt is SetRate at the given time.
func (b *TokenBucket) SetRateAt(now time.Time, perSecond float64, burst int) error {
	rule, err := newTokenRule(perSecond, burst)
	if err != nil {
		return err
	}
	b.retune(b.clock.at(now), func() {
		if rule != b.tokens.rule {
			rule.adopt(&b.tokens.level, &b.tokens.rule)
			b.tokens.rule = rule
			b.lane.Store(newLane(&rule))
		}
	})
	return nil
}

type tokenRule struct {
	rate
	burst    int
	capacity uint128 // burst, in grains
}

func newTokenRule(perSecond float64, burst int) (tokenRule, error) {
	r, err := newRate(perSecond)
	if err != nil {
		return tokenRule{}, err
	}
	return tokenRule{rate: r, burst: burst, capacity: r.grains(burst)}, checkCount("burst", burst)
}

func (r *tokenRule) decide(l *level, now instant, cost int) Result {
	l.advance(r.rate, now)
	tokens := int(r.capacity.sub(l.spent).div(r.perToken))
	if result, ok := withoutWaiting(cost, tokens, r.burst); ok {
		return result
	}
	return refusedUntil(l.fallsTo(r.rate, r.grains(r.burst-cost)), now, tokens)
}

// adopt takes over a level from another rule, keeping its unspent tokens.
func (r *tokenRule) adopt(l *level, from *tokenRule) {
	l.convert(from.rate, r.rate)
	l.spent = r.capacity.sub(r.grains(from.burst).sub(l.spent))
}

type tokenMeter struct {
	rule  tokenRule
	level level

	// While lentTo is set, that lane has the true level.
	lentTo *lane
	clock  *clock
}

func (m *tokenMeter) reclaim() {
	if m.lentTo != nil {
		m.level, m.lentTo = m.lentTo.close(m.clock), nil
	}
}

func (m *tokenMeter) decide(now instant, cost int) Result {
	m.reclaim()
	return m.rule.decide(&m.level, now, cost)
}

func (m *tokenMeter) charge(cost int) { m.level.charge(m.rule.rate, cost) }

func (m *tokenMeter) refund(_ instant, cost int) {
	m.reclaim()
	m.level.refund(m.rule.rate, cost, m.rule.burst)
}

func (m *tokenMeter) forecast(reuse meter) meter { return copyMeter(m, reuse) }
