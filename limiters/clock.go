package limiters

import (
	"math"
	"time"
)

// instant is a time in nanoseconds since the Unix epoch. It is never negative.
type instant int64

// endOfTime stands for every time too late to represent.
const endOfTime instant = math.MaxInt64

// add moves t by d, stopping at either end of the range.
func (t instant) add(d time.Duration) instant {
	if instant(d) > endOfTime-t {
		return endOfTime
	}
	return max(t+instant(d), 0)
}

// clock turns times into instants. It measures from one reading of the wall
// clock, so that instants line up with UTC yet advance monotonically.
type clock struct {
	epoch time.Time
	start instant
}

func newClock() clock {
	epoch := time.Now()
	return clock{epoch: epoch, start: instant(max(epoch.UnixNano(), 0))}
}

func (c *clock) now() instant {
	return c.start + instant(time.Since(c.epoch))
}

func (c *clock) at(t time.Time) instant {
	since := t.Sub(c.epoch)
	if since == math.MinInt64 {
		// Centuries ago: a simulation that counts from the zero Time.
		return instant(0).add(t.Sub(time.Time{}))
	}
	return c.start.add(since)
}
