package law

import (
	"math"
	"time"
)

const (
	// A rate is measured over at least this many calls, this many latencies, and a second.
	formerCalls, formerLatencies = 64, 4
	// formerMemory is how long the best rate takes to fade.
	formerMemory = 30 * time.Minute
	// Capacity is lost once both the rate and the knee are under this share of the former ones.
	lostShare = 0.65
	// A loss that has lasted this long is less and less likely to end soon.
	hopeTime = 2 * time.Minute
	// hopeGain is the goodput taken to be forgone for each factor of e that is lost, up to two.
	hopeGain = 0.15
)

// former remembers the most that the service has got done. Capacity that it has
// lost is likely to come back, which only a trial can show.
type former struct {
	// best is in successes a second, and level is what that took, by Little's law.
	best, level float64
	// nearAt is when the rate was last near the best.
	nearAt time.Duration

	rate      float64
	since     time.Duration
	successes float64
}

func (f *former) observe(s Sample, noLoad float64) {
	f.successes += float64(s.Succeeded - s.Unwatched)
	span := (s.Now - f.since).Seconds()
	if span < max(1, formerLatencies*noLoad) || max(f.successes, f.best*span) < formerCalls {
		return
	}
	f.rate, f.since, f.successes = f.successes/span, s.Now, 0
	if f.best *= math.Exp(-span / formerMemory.Seconds()); f.rate > f.best {
		f.best, f.level = f.rate, f.rate*noLoad
	}
	if f.rate > lostShare*f.best {
		f.nearAt = s.Now
	}
}

// hope is the share of goodput taken to be forgone by not knowing whether lost
// capacity is back. A rate that has fallen under the same knee is no such loss:
// calls are slower, and will be seen to speed up.
func (f *former) hope(now time.Duration, knee int) float64 {
	if f.rate >= lostShare*f.best || float64(knee) >= lostShare*f.level {
		return 0
	}
	lost := min(f.best/f.rate, f.level/float64(max(1, knee)))
	return hopeGain * min(2, math.Log(lost)) / math.Sqrt(1+(now-f.nearAt).Seconds()/hopeTime.Seconds())
}
