package limiters

import (
	"sync/atomic"
	"time"
)

// lane is TokenBucket.Allow's way round the lock. While it is open it holds
// the bucket's whole level in one word: the time at which the bucket will be
// full, in grains, modulo 2⁶⁴. That is exact as long as neither the grains
// spent nor those that have flowed since it opened exceed laneRange. Past
// that, and for every other operation, the holder of the lock closes the lane
// and takes the level back.
type lane struct {
	rate
	maxSpent uint64        // the capacity, or laneRange if that is less
	whole    bool          // maxSpent is the capacity
	span     time.Duration // how long it can stay open

	expires atomic.Int64 // an instant
	fullAt  atomic.Uint64
}

const (
	laneRange = 1 << 61
	// laneClosed is a value of fullAt. A level that happens to come out as
	// this value is left to the locked path.
	laneClosed = 0
)

func newLane(r *tokenRule) *lane {
	l := &lane{rate: r.rate, maxSpent: laneRange, span: time.Duration(wide(laneRange).div(r.perNano))}
	if r.capacity.less(wide(laneRange)) {
		l.maxSpent, l.whole = r.capacity.lo, true
	}
	return l
}

// allow tries to take one token. If it has not decided, the locked path must.
func (l *lane) allow(c *clock) (ok, decided bool) {
	for {
		// In this order, fullAt is no older than expires and holds no take
		// later than now, however long this goroutine is paused in between.
		expires := instant(l.expires.Load())
		fullAt := l.fullAt.Load()
		if fullAt == laneClosed {
			return false, false
		}
		now := c.now()
		if now >= expires {
			return false, false
		}
		spent := l.spent(fullAt, now) + l.perToken
		if spent > l.maxSpent {
			return false, l.whole
		}
		next := l.flowed(now) + spent
		if next == laneClosed {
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
func backOff(c *clock) {
	for range 16 {
		c.now()
	}
}

func (l *lane) flowed(now instant) uint64 { return uint64(now) * l.perNano }

func (l *lane) spent(fullAt uint64, now instant) uint64 {
	return uint64(max(int64(fullAt-l.flowed(now)), 0))
}

// open takes over a level, if it fits and is not ahead of the clock.
func (l *lane) open(from *level, now instant) bool {
	fullAt := l.flowed(now) + from.spent.lo
	if from.at != now || wide(l.maxSpent).less(from.spent) || fullAt == laneClosed {
		return false
	}
	l.expires.Store(int64(now.add(l.span)))
	l.fullAt.Store(fullAt)
	return true
}

func (l *lane) close(c *clock) level {
	fullAt := l.fullAt.Swap(laneClosed)
	at := min(c.now(), instant(l.expires.Load()))
	return level{spent: wide(l.spent(fullAt, at)), at: at}
}
