package law

import (
	"cmp"
	"slices"
	"time"
)

// Weight says how much of its bottleneck's time a route takes.
type Weight uint8

// The weights.
const (
	// Heavy routes take their max-min fair share, or would take more.
	Heavy Weight = iota
	// Modest routes take clearly less, so their calls get the next free slots.
	Modest
	// Light routes take so little that refusing their calls would make no room for others.
	Light
)

const (
	// A route is modest under this part of an equal share. Routes with the same demand differ by chance.
	modestPart = 0.7
	// Calls are cheap if they are this many times shorter than those that do the work.
	cheapRatio = 10
	// Light calls pass the limit, so together they may do only this part of the work: the
	// first for cheap routes, and the second for others, which must not have slowed.
	cheapShare, tinyShare = 0.2, 0.1
)

// measureWork follows a look at the history. A late call counts for its usual time, since the rest
// is taken for a queue. But once the lane's earlier calls of other routes have ended, it is not
// waiting for them: its route has become costly, as one does whose table is locked.
func (p *scope) measureWork(now time.Duration) {
	var ahead [Lanes + 1]lastEnds
	for i := range p.history.calls {
		call := &p.history.calls[i]
		r := call.Route
		if r == nil {
			continue
		}
		ends, took := &ahead[p.laneOf(r)], call.duration(now)
		alone := min(took, call.At+took-ends.without(r))
		ends.add(r, call.At+took)
		switch e := &r.evidence; {
		case now-call.At >= replayTime:
		case !r.hasBaseline():
			e.work += took
		case alone > e.lateAfter:
			e.work += max(alone, r.streams.length())
		default:
			e.work += max(e.usual, r.streams.length())
		}
	}
}

// lastEnds has the latest end among some calls, and the latest of any route but that one's.
type lastEnds struct {
	route        *Route
	last, others time.Duration
}

func (l *lastEnds) add(r *Route, end time.Duration) {
	if end > l.last {
		*l = lastEnds{r, end, l.without(r)}
	} else if r != l.route {
		l.others = max(l.others, end)
	}
}

func (l *lastEnds) without(r *Route) time.Duration {
	if r == l.route {
		return l.others
	}
	return l.last
}

// weighRoutes shares out a lane's busy time, and not its calls, so that a hog is shed
// and its neighbours are not.
func weighRoutes(routes []*Route) {
	var work, weighted float64
	for _, r := range routes {
		work += r.evidence.work.Seconds()
		weighted += r.evidence.work.Seconds() * r.evidence.usual.Seconds()
	}
	slices.SortStableFunc(routes, func(a, b *Route) int { return cmp.Compare(a.evidence.work, b.evidence.work) })
	var modest, light float64
	sharing := len(routes)
	for _, r := range routes {
		own := r.evidence.work.Seconds()
		if own >= modestPart*(work-modest)/float64(sharing) {
			r.setWeight(Heavy)
			continue
		}
		modest, sharing = modest+own, sharing-1
		cheap := r.hasBaseline() && r.evidence.usual.Seconds() < weighted/work/cheapRatio
		if cheap && light+own < cheapShare*work || light+own < tinyShare*work && !r.slowed() {
			r.setWeight(Light)
			light += own
		} else {
			r.setWeight(Modest)
		}
	}
}
