package limiters

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// lane is TokenBucket.Allow's way round the lock. While it is open it holds
// the bucket's whole level in one word: the time at which the bucket will be
// full, in grains, modulo 2⁶⁴. That is exact as long as neither the grains
// spent nor those that have flowed since it opened exceed laneRange. Past
// that, and for every other operation, the holder of the lock closes the lane
// and takes the level back.
type fastPath struct {
	ratelimit.Rate
	maxSpent      uint64        // the capacity, or laneRange if that is less
	maxIsCapacity bool          // maxSpent is the capacity
	span          time.Duration // how long it can stay open

	expires atomic.Int64 // an instant
	fullAt  atomic.Uint64
}

const (
	fastPathRange = 1 << 61
	// laneClosed is a value of fullAt. A level that happens to come out as
	// this value is left to the locked path.
	fastPathClosed = 0
)

func newFastPath(r *ratelimit.TokenBucket) *fastPath {
	l := &fastPath{Rate: r.Rate, maxSpent: fastPathRange, span: time.Duration(ratelimit.Wide(fastPathRange).Div(r.PerNano))}
	if r.Capacity.Less(ratelimit.Wide(fastPathRange)) {
		l.maxSpent, l.maxIsCapacity = r.Capacity.Lo, true
	}
	return l
}

// allow tries to take one token. If it has not decided, the locked path must.
func (l *fastPath) allow(c *ratelimit.Clock) (ok, decided bool) {
	for {
		// In this order, fullAt is no older than expires and holds no take
		// later than now, however long this goroutine is paused in between.
		expires := ratelimit.Instant(l.expires.Load())
		fullAt := l.fullAt.Load()
		if fullAt == fastPathClosed {
			return false, false
		}
		now := c.Now()
		if now >= expires {
			return false, false
		}
		spent := l.spent(fullAt, now) + l.PerToken
		if spent > l.maxSpent {
			return false, l.maxIsCapacity
		}
		next := l.flowed(now) + spent
		if next == fastPathClosed {
			return false, false
		}
		if l.fullAt.CompareAndSwap(fullAt, next) {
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

func (l *fastPath) flowed(now ratelimit.Instant) uint64 { return uint64(now) * l.PerNano }

func (l *fastPath) spent(fullAt uint64, now ratelimit.Instant) uint64 {
	return uint64(max(int64(fullAt-l.flowed(now)), 0))
}

// open takes over a level, if it fits and is not ahead of the clock.
func (l *fastPath) open(from *ratelimit.Level, now ratelimit.Instant) bool {
	fullAt := l.flowed(now) + from.Spent.Lo
	if from.At != now || ratelimit.Wide(l.maxSpent).Less(from.Spent) || fullAt == fastPathClosed {
		return false
	}
	l.expires.Store(int64(now.Add(l.span)))
	l.fullAt.Store(fullAt)
	return true
}

func (l *fastPath) close(c *ratelimit.Clock) ratelimit.Level {
	fullAt := l.fullAt.Swap(fastPathClosed)
	at := min(c.Now(), ratelimit.Instant(l.expires.Load()))
	return ratelimit.Level{Spent: ratelimit.Wide(l.spent(fullAt, at)), At: at}
}
