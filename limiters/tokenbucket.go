package limiters

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// TokenBucket lets calls pass at a steady rate, and saves up to a burst of
// unused tokens for later.
type TokenBucket struct {
	base
	tokens tokenMeter
	fast   atomic.Pointer[fastPath] // made for the present settings
}

// NewTokenBucket returns a full bucket that holds burst tokens and gains
// perSecond of them each second. At a rate of 0 it never refills.
func NewTokenBucket(perSecond float64, burst int) (*TokenBucket, error) {
	algorithm, err := ratelimit.NewTokenBucket(perSecond, burst)
	if err != nil {
		return nil, err
	}
	b := &TokenBucket{tokens: tokenMeter{algorithm: algorithm}}
	b.init(&b.tokens)
	b.fast.Store(newFastPath(&algorithm))
	return b, nil
}

// Allow takes one token and reports whether there was one. It is the fastest
// way to use the bucket: a run of calls to it takes no lock.
func (b *TokenBucket) Allow() bool {
	if ok, decided := b.fast.Load().allow(&b.clock); decided {
		return ok
	}
	b.mu.Lock()
	now := b.clock.Now()
	ok := b.takeLocked(now, 1).OK
	if l := b.fast.Load(); b.queue.Len() == 0 && l.open(&b.tokens.level, now) {
		b.tokens.fast, b.tokens.clock = l, &b.clock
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
	algorithm, err := ratelimit.NewTokenBucket(perSecond, burst)
	if err != nil {
		return err
	}
	b.retune(b.clock.At(now), func() {
		if algorithm != b.tokens.algorithm {
			algorithm.Adopt(&b.tokens.level, &b.tokens.algorithm)
			b.tokens.algorithm = algorithm
			b.fast.Store(newFastPath(&algorithm))
		}
	})
	return nil
}

type tokenMeter struct {
	algorithm ratelimit.TokenBucket
	level     ratelimit.Level

	// While fast is set, it has the true level.
	fast  *fastPath
	clock *ratelimit.Clock
}

func (m *tokenMeter) reclaim() {
	if m.fast != nil {
		m.level, m.fast = m.fast.close(m.clock), nil
	}
}

func (m *tokenMeter) decide(now ratelimit.Instant, cost int) Result {
	m.reclaim()
	return m.algorithm.Decide(&m.level, now, cost)
}

func (m *tokenMeter) charge(cost int) { m.level.Charge(m.algorithm.Rate, cost) }

func (m *tokenMeter) refund(_ ratelimit.Instant, cost int) {
	m.reclaim()
	m.level.Refund(m.algorithm.Rate, cost, m.algorithm.Burst)
}

func (m *tokenMeter) forecast(reuse meter) meter { return copyMeter(m, reuse) }
