package limiters

import (
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// LeakyBucket spaces calls evenly and saves nothing up: after a call of cost
// c, the next passes c/rate seconds later. Wait queues calls for their turn;
// Take passes only a call whose turn is now.
type LeakyBucket struct {
	base
	leak leakMeter
}

// NewLeakyBucket returns a bucket that lets perSecond units of cost through
// each second, and none at a rate of 0. The costs of waiting calls add up to
// at most queue, which is also the largest cost of one call; with a queue of
// 0, calls of cost 1 can pass but not wait.
func NewLeakyBucket(perSecond float64, queue int) (*LeakyBucket, error) {
	algorithm, err := ratelimit.NewLeakyBucket(perSecond, queue)
	if err != nil {
		return nil, err
	}
	b := &LeakyBucket{leak: leakMeter{algorithm: algorithm}}
	b.init(&b.leak)
	b.maxQueuedCost, b.boundsCost = queue, true
	return b, nil
}

// SetRate changes the rate and the size of the queue. What is left of the
// present gap runs out at the new rate. A smaller queue refuses only the
// waiters that each cost more than it holds. After an error the old settings
// still hold.
func (b *LeakyBucket) SetRate(perSecond float64, queue int) error {
	return b.SetRateAt(time.Now(), perSecond, queue)
}

// SetRateAt is SetRate at the given time.
func (b *LeakyBucket) SetRateAt(now time.Time, perSecond float64, queue int) error {
	algorithm, err := ratelimit.NewLeakyBucket(perSecond, queue)
	if err != nil {
		return err
	}
	b.retune(b.clock.At(now), func() {
		b.leak.level.Convert(b.leak.algorithm.Rate, algorithm.Rate)
		b.leak.algorithm, b.maxQueuedCost = algorithm, queue
	})
	return nil
}

type leakMeter struct {
	algorithm ratelimit.LeakyBucket
	level     ratelimit.Level
}

func (m *leakMeter) decide(now ratelimit.Instant, cost int) Result {
	return m.algorithm.Decide(&m.level, now, cost)
}
func (m *leakMeter) charge(cost int) { m.level.Charge(m.algorithm.Rate, cost) }
func (m *leakMeter) refund(_ ratelimit.Instant, cost int) {
	m.level.Refund(m.algorithm.Rate, cost, m.algorithm.MaxCost)
}
func (m *leakMeter) forecast(reuse meter) meter { return copyMeter(m, reuse) }
