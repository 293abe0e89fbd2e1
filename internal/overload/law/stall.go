package law

import "time"

const (
	// A service has stalled when calls have waited for this long with no success,
	// and for this many no-load latencies. Before any latency is known it gets longer.
	stallTime      = time.Second
	stallLatencies = 10
	coldStallTime  = 10 * time.Second
	// A pile smaller than this does no harm, and may be a few long polls.
	stallPile = 64
)

// stall notices a service that has stopped answering. The curve cannot: it
// learns from calls that end.
type stall struct {
	active bool
	// noLoad is as of the last success, before timeouts could distort it.
	noLoad float64
	// stuck says that calls are not even failing, and endedAt is when one last did.
	stuck   bool
	endedAt time.Duration
	// pile is the most calls that came after the last success and can still be in flight.
	pile int
	// since is when the service last had a success or too little to do, and
	// admitted counts the calls from then on. A lull is no part of a stall, or
	// the burst that ends it would be one from its first instant.
	since    time.Duration
	admitted int
	// nextTrial is when one more call may find out whether the service is back.
	nextTrial time.Duration
}

// observe follows the sample, and reports whether a call has just succeeded on time
// past many that hang, which a queue that is only draining does not allow. longest is the profile's, and full says that a
// limit already stops the pile from growing.
func (t *stall) observe(c Config, s Sample, noLoad, longest float64, full bool) (overtaken bool) {
	if s.Succeeded > s.Unwatched {
		overtaken = t.active && t.stuck && s.InFlight >= leastClog && quickest(s.Ended) < c.Allowance+seconds(longest*t.noLoad)
		*t = stall{noLoad: noLoad, since: s.Now}
	}
	if len(s.Ended) > 0 {
		t.endedAt = s.Now
	}
	t.stuck = s.Now-t.endedAt >= stallTime
	admitted := s.Admitted - s.Unwatched
	if t.active {
		if admitted > 0 {
			// Trials thin out as the stall lasts, down to one a second.
			t.nextTrial = s.Now + min((s.Now-t.since)/10, stallTime)
		}
		return false
	}
	if t.pile < stallPile && !full {
		t.since, t.admitted = s.Now, 0
	}
	t.pile, t.admitted = min(t.pile+admitted, s.InFlight), t.admitted+admitted

	patience, silence := max(stallTime, seconds(stallLatencies*t.noLoad)), s.Now-t.since
	if t.noLoad == 0 {
		patience = coldStallTime
	}
	// Calls that fail quickly do not pile up; they are the breaker's business.
	piling := t.pile >= stallPile && silence.Seconds()*float64(s.InFlight) > c.Allowance.Seconds()*float64(t.admitted)
	// A few slots can all be held by long calls for a while.
	blocked := full && silence > seconds(4*longest*t.noLoad)
	t.active = (piling || blocked) && silence > patience
	return overtaken
}

// limit is the floor. If calls that hang hold those slots too, it lets one
// more in now and then.
func (t *stall) limit(s Sample) int {
	if t.stuck && s.Now >= t.nextTrial {
		return s.InFlight + 1
	}
	return MinConcurrency
}
