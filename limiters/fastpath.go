package limiters

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// fastPath lets TokenBucket.Allow skip the lock. While it is open it holds the bucket's whole
// level in one word: the time at which the bucket will be full, in units of the rate, modulo
// 2⁶⁴. That is exact as long as neither the units spent nor those refilled since it opened
// exceed fastPathRange. Past that, and for every other operation, whoever holds the lock
// closes it and takes the level back.
type fastPath struct {
	ratelimit.Rate
	maxSpent      uint64        // the capacity, or fastPathRange if that is less
	maxIsCapacity bool          // maxSpent is the capacity
	span          time.Duration // how long it can stay open

	expires atomic.Int64 // an instant
	fullAt  atomic.Uint64
}

const (
	fastPathRange = 1 << 61
	// fastPathClosed is a value of fullAt. A level that happens to come out as
	// this value is left to the locked path.
	fastPathClosed = 0
)

func newFastPath(r *ratelimit.TokenBucket) *fastPath {
	p := &fastPath{Rate: r.Rate, maxSpent: fastPathRange, span: time.Duration(ratelimit.Wide(fastPathRange).Div(r.PerNano))}
	if r.Capacity.Less(ratelimit.Wide(fastPathRange)) {
		p.maxSpent, p.maxIsCapacity = r.Capacity.Lo, true
	}
	return p
}

// allow tries to take one token. If it has not decided, the locked path must.
func (p *fastPath) allow(c *ratelimit.Clock) (ok, decided bool) {
	for {
		// In this order, fullAt is no older than expires and holds no take
		// later than now, however long this goroutine is paused in between.
		expires := ratelimit.Instant(p.expires.Load())
		fullAt := p.fullAt.Load()
		if fullAt == fastPathClosed {
			return false, false
		}
		now := c.Now()
		if now >= expires {
			return false, false
		}
		spent := p.spent(fullAt, now) + p.PerToken
		if spent > p.maxSpent {
			return false, p.maxIsCapacity
		}
		next := p.flowed(now) + spent
		if next == fastPathClosed {
			return false, false
		}
		if p.fullAt.CompareAndSwap(fullAt, next) {
			return true, true
		}
		backOff(c)
	}
}

// backOff idles for a moment after a lost race. The winner then gets a run of
// calls with the word in its own cache, which serves both sooner than trading
// it back and forth. Yielding instead could cost a whole time slice.
func backOff(c *ratelimit.Clock) {
	for range 16 {
		c.Now()
	}
}

func (p *fastPath) flowed(now ratelimit.Instant) uint64 { return uint64(now) * p.PerNano }

func (p *fastPath) spent(fullAt uint64, now ratelimit.Instant) uint64 {
	return uint64(max(int64(fullAt-p.flowed(now)), 0))
}

// open takes over a level, if it fits and is not ahead of the clock.
func (p *fastPath) open(from *ratelimit.Level, now ratelimit.Instant) bool {
	fullAt := p.flowed(now) + from.Spent.Lo
	if from.At != now || ratelimit.Wide(p.maxSpent).Less(from.Spent) || fullAt == fastPathClosed {
		return false
	}
	p.expires.Store(int64(now.Add(p.span)))
	p.fullAt.Store(fullAt)
	return true
}

func (p *fastPath) close(c *ratelimit.Clock) ratelimit.Level {
	fullAt := p.fullAt.Swap(fastPathClosed)
	at := min(c.Now(), ratelimit.Instant(p.expires.Load()))
	return ratelimit.Level{Spent: ratelimit.Wide(p.spent(fullAt, at)), At: at}
}
