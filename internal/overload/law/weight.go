package law

import (
	"cmp"
	"slices"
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
