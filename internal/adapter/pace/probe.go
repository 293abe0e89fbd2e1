package pace

import "time"

// longestGap bounds how late a server that accepts calls again is noticed.
const longestGap = 15 * time.Second

// usualWindows are the periods that people choose for quotas. A probe that waits for the
// end of one finds the quota back, and measures it exactly.
var usualWindows = [...]time.Duration{
	time.Second, 2 * time.Second, 3 * time.Second, 5 * time.Second, 10 * time.Second,
	15 * time.Second, 20 * time.Second, 30 * time.Second, time.Minute,
}

// nextProbe returns when to try a server that has refused every call since the last
// run, up to r. This is exponential backoff, cut short where a fixed window may end.
func (l *rateLimit) nextProbe(r refusal) time.Duration {
	next := r.at + min(max(l.last.refusedFor, l.interval()), longestGap)
	for _, window := range usualWindows {
		if left := l.last.start + window - r.at; left > 0 {
			// The run's first call may have taken a round trip longer to arrive than the probe will.
			return min(next, r.now+max(left, l.interval()/2))
		}
	}
	return next
}
