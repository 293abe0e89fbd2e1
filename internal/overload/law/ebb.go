package law

import "time"

const (
	// A rate is measured over at least this long and this many latencies.
	ebbTime, ebbLatencies = 500 * time.Millisecond, 8
	// It takes this many calls to measure demand, and this many to measure what
	// the service can do: a run of quick calls must not pass for that.
	demandCalls, capacityCalls = 64, 512
	// A surge is over once demand is under this share of what the service did in it.
	ebbShare = 0.75
	// clogShed is the share of calls that is worth lifting a limit for.
	clogShed = 0.05
	// Fewer places than this fill up with slow calls by chance.
	leastClog = 6
)

// ebb notices a limit that goes on shedding after its surge, because calls that
// hardly use the service, such as long polls, have taken over its places. Their
// number moves the knee faster than trials can follow.
type ebb struct {
	// capacity is the most successes a second under this limit.
	capacity                 float64
	demandFrom, capacityFrom time.Duration
	offered, shed, succeeded float64
	// suspected says that the last span looked clogged. So can one that ends as the next surge begins.
	suspected bool
}

// findsClog follows a sample. typical is the ledger's.
func (e *ebb) findsClog(s Sample, typical time.Duration) bool {
	e.offered += float64(s.Admitted - s.Unwatched + s.Shed)
	e.shed += float64(s.Shed)
	e.succeeded += float64(s.Succeeded - s.Unwatched)
	least := max(ebbTime, ebbLatencies*typical)
	if span := s.Now - e.capacityFrom; span >= least && e.succeeded >= capacityCalls {
		e.capacity, e.capacityFrom, e.succeeded = max(e.capacity, e.succeeded/span.Seconds()), s.Now, 0
	}
	span := s.Now - e.demandFrom
	if span < least || e.offered < demandCalls {
		return false
	}
	demand, sheds := e.offered/span.Seconds(), e.shed > clogShed*e.offered
	e.demandFrom, e.offered, e.shed = s.Now, 0, 0
	// By Little's law, typical calls would fill under half of the places even if all were admitted.
	clogged := float64(s.InFlight) > max(leastClog, 2*demand*typical.Seconds())
	suspected := e.suspected
	e.suspected = sheds && clogged && demand < ebbShare*e.capacity
	return suspected && e.suspected
}
