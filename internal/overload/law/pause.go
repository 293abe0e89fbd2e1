package law

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// A service has paused if no call ends for an allowance, and for this many latencies
	// of its long calls, with at least pauseCalls in flight. Fewer may all be slow by chance.
	pauseLatencies, pauseCalls = 4, 8
	// Any longer, and the service had stalled, or calls now take that long.
	maxStandstill = 2 * time.Second
)

// pause notices that the whole service stood still for a moment, as for a garbage
// collection. The calls that it held up were slow at any concurrency, so they would
// pass for a slower service, or for a knee far below the real one.
//
// One replica among many also sees long gaps when a shared backend is overloaded. But a
// pause comes after quick calls, and its queue stops growing when it ends.
type pause struct {
	// quietFrom is when a call last ended or none was in flight, and inFlight is the last sample's.
	quietFrom time.Duration
	inFlight  int
	// quickest is the least latency among the calls that ended at quietFrom.
	quickest time.Duration
	// endedAt is when the last pause did, with held calls in flight. It is 0 if that was none after all.
	endedAt time.Duration
	held    int
	ended   []End
}

// discount returns s with the successes that a pause held up made into instant
// failures, which say nothing of latency.
func (p *pause) discount(c Config, s Sample, k *knee) Sample {
	if len(s.Ended) > 0 || s.Succeeded > s.Unwatched || s.InFlight == 0 {
		quiet, long := s.Now-p.quietFrom, seconds(k.latency()*k.utility(c).longest)
		least := max(c.Allowance, pauseLatencies*long)
		gap := long > 0 && p.inFlight >= pauseCalls && quiet > least && quiet < maxStandstill
		switch {
		// A slowdown begins with a gap too, and a review needs those calls to tell it from a queue.
		case !gap || k.review.open:
		case p.quickest > least:
			p.endedAt = 0
		default:
			p.endedAt, p.held = s.Now, s.InFlight
		}
		p.quietFrom, p.quickest = s.Now, quickest(s.Ended)
	}
	if chance := math.Sqrt(float64(p.held)); float64(s.InFlight-p.held) > chance {
		p.endedAt = 0
	}
	p.inFlight = s.InFlight
	p.ended = append(p.ended[:0], s.Ended...)
	for i := range p.ended {
		if end := &p.ended[i]; end.Succeeded && s.Now-end.Latency < p.endedAt {
			end.Succeeded, end.Latency = false, 0
		}
	}
	s.Ended = p.ended
	return s
}

func quickest(ends []End) time.Duration {
	if len(ends) == 0 {
		return 0
	}
	return slices.MinFunc(ends, func(a, b End) int { return cmp.Compare(a.Latency, b.Latency) }).Latency
}
