package law

import "time"

const (
	// Demand is measured over at least this long, this many latencies and this many calls.
	demandTime, demandLatencies, demandCalls = 500 * time.Millisecond, 8, 64
	// A surge is over once demand is under this share of what the service did in it.
	calmShare = 0.75
	// clogShed is the share of calls that is worth lifting a limit for.
	clogShed = 0.05
	// Fewer slots than this fill up with slow calls by chance.
	leastClog = 6
)

// idleSlots notices a limit that goes on shedding after its surge, because calls that
// hardly use the service, such as long polls, have taken over its slots. Their
// number moves the knee faster than trials can follow.
type idleSlots struct {
	since         time.Duration
	offered, shed float64
	// suspected says that the last span looked clogged. So can one that ends as the next surge begins.
	suspected bool
}

// findsClog follows a sample. typical is the usual latency, and capacity the best rate under this limit.
func (d *idleSlots) findsClog(s Sample, typical time.Duration, capacity float64) bool {
	d.offered += float64(s.Admitted - s.Unwatched + s.Shed)
	d.shed += float64(s.Shed)
	span := s.Now - d.since
	if span < max(demandTime, demandLatencies*typical) || d.offered < demandCalls {
		return false
	}
	demand, sheds, suspected := d.offered/span.Seconds(), d.shed > clogShed*d.offered, d.suspected
	// By Little's law, typical calls would fill under half of the slots even if all were admitted.
	clogged := float64(s.InFlight) > max(leastClog, 2*demand*typical.Seconds())
	*d = idleSlots{since: s.Now, suspected: sheds && clogged && demand < calmShare*capacity}
	return suspected && d.suspected
}
