package limiters

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// Concurrency limits the total cost of the calls that are in flight at once.
// A call that passes gets a [Permit], and holds its cost until it releases it.
type Concurrency struct {
	base  base
	slots slotMeter
}

// Permit is one call's hold on a [Concurrency] limit. Do not copy it.
type Permit struct {
	from     *Concurrency
	cost     int
	released atomic.Bool
}

// NewConcurrency returns a limiter that keeps at most limit units of cost in flight.
func NewConcurrency(limit int) (*Concurrency, error) {
	if err := ratelimit.CheckCount("limit", limit); err != nil {
		return nil, err
	}
	c := &Concurrency{slots: slotMeter{limit: limit}}
	c.base.init(&c.slots)
	return c, nil
}

// Take holds cost if there is room for it now. A refusal holds nothing, and
// its RetryAfter is [Unknown] or [Never].
func (c *Concurrency) Take(cost int) (Permit, Result) {
	r := c.base.take(0, cost)
	if !r.OK {
		return Permit{}, r
	}
	return Permit{from: c, cost: cost}, r
}

// Wait blocks until there is room for cost, and holds it. If it returns an
// error, nothing is held. It fails at once with [ErrQueueFull] or the
// [Result.Err] of a call that can never pass, and with the context's error
// when that ends.
func (c *Concurrency) Wait(ctx context.Context, cost int) (Permit, error) {
	if err := c.base.Wait(ctx, cost); err != nil {
		return Permit{}, err
	}
	return Permit{from: c, cost: cost}, nil
}

// SetLimit changes the limit at once. Calls in flight keep their permits.
func (c *Concurrency) SetLimit(limit int) error { return c.base.setLimit(&c.slots.limit, limit) }

// InFlight is the total cost of the permits that have not been released.
func (c *Concurrency) InFlight() int {
	c.base.mu.Lock()
	defer c.base.mu.Unlock()
	return c.slots.inFlight
}

// Release gives the permit's cost back. A second call does nothing, nor does a
// call on the permit that came with a refusal.
func (p *Permit) Release() {
	if p.from != nil && !p.released.Swap(true) {
		p.from.base.refund(0, p.cost)
	}
}

type slotMeter struct {
	limit    int
	inFlight int
}

func (m *slotMeter) decide(_ ratelimit.Instant, cost int) Result {
	return ratelimit.DecideConcurrency(m.limit, m.inFlight, cost)
}

func (m *slotMeter) charge(cost int)                      { m.inFlight += cost }
func (m *slotMeter) refund(_ ratelimit.Instant, cost int) { m.inFlight -= cost }

// forecast has no room, because nobody can tell when calls will end.
func (m *slotMeter) forecast(reuse meter) meter {
	to := copyMeter(m, reuse)
	to.inFlight = math.MaxInt
	return to
}
