package ratelimit

import (
	"math"
	"time"
)

// Instant is a time in nanoseconds since the Unix epoch. It is never negative.
type Instant int64

// EndOfTime stands for every time too late to represent.
const EndOfTime Instant = math.MaxInt64

// Add moves t by d, stopping at either end of the range.
func (t Instant) Add(d time.Duration) Instant {
	if Instant(d) > EndOfTime-t {
		return EndOfTime
	}
	return max(t+Instant(d), 0)
}

// Clock turns times into instants. It measures from one reading of the wall
// clock, so that instants line up with UTC yet advance monotonically.
type Clock struct {
	epoch time.Time
	start Instant
}

// NewClock reads the wall clock.
func NewClock() Clock {
	epoch := time.Now()
	return Clock{epoch: epoch, start: Instant(max(epoch.UnixNano(), 0))}
}

// Now is the present instant.
func (c *Clock) Now() Instant {
	return c.start + Instant(time.Since(c.epoch))
}

// At is the instant of t.
func (c *Clock) At(t time.Time) Instant {
	since := t.Sub(c.epoch)
	if since == math.MinInt64 {
		// Centuries ago: a simulation that counts from the zero Time.
		return Instant(0).Add(t.Sub(time.Time{}))
	}
	return c.start.Add(since)
}
