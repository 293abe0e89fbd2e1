package law

import (
	"math"
	"time"
)

const (
	// A rate is measured over at least this many calls, this many latencies, and a second.
	throughputCalls, throughputLatencies = 64, 4
	// throughputMemory is how long the best rate takes to fade.
	throughputMemory = 30 * time.Minute
	// Capacity is lost once both the rate and the knee are under this share of their peaks.
	lostShare = 0.65
	// A loss that has lasted this long is less and less likely to end soon.
	urgencyTime = 2 * time.Minute
	// urgencyGain is the goodput taken to be forgone for each factor of e that is lost, up to two.
	urgencyGain = 0.15
)

// throughput follows a lane's rate of successes, and its peaks. Capacity that the
// service has lost is likely to come back, which only a trial can show.
type throughput struct {
	// best is in successes a second, and concurrency is what that took, by Little's law.
	best, concurrency float64
	// bestHeld is the best rate since the limit was set.
	bestHeld float64
	// nearAt is when the rate was last near the best.
	nearAt time.Duration

	rate      float64
	since     time.Duration
	successes float64
}

func (t *throughput) observe(s Sample, noLoad float64) {
	t.successes += float64(s.Succeeded - s.Unwatched)
	span := (s.Now - t.since).Seconds()
	if span < max(1, throughputLatencies*noLoad) || max(t.successes, t.best*span) < throughputCalls {
		return
	}
	t.rate, t.since, t.successes = t.successes/span, s.Now, 0
	t.bestHeld = max(t.bestHeld, t.rate)
	if t.best *= math.Exp(-span / throughputMemory.Seconds()); t.rate > t.best {
		t.best, t.concurrency = t.rate, t.rate*noLoad
	}
	if t.rate > lostShare*t.best {
		t.nearAt = s.Now
	}
}

// probeUrgency is the share of goodput taken to be forgone by not knowing whether lost
// capacity is back. A rate that has fallen under the same knee is no such loss:
// calls are slower, and will be seen to speed up.
func (t *throughput) probeUrgency(now time.Duration, knee int) float64 {
	if t.rate >= lostShare*t.best || float64(knee) >= lostShare*t.concurrency {
		return 0
	}
	lost := min(t.best/t.rate, t.concurrency/float64(max(1, knee)))
	return urgencyGain * min(2, math.Log(lost)) / math.Sqrt(1+(now-t.nearAt).Seconds()/urgencyTime.Seconds())
}
