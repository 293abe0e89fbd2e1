package adaptive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/limiters"
)

// track is one count that a rule keeps for each holder. A window has one for each
// of its different periods, and counts a call in all of them, so a key that moves
// between overrides forgets nothing. Any other rule has one.
type track struct {
	// family is that of its charges' IDs.
	family uint64
	// group is their Group: the id under which a store keeps them.
	group  uint64
	period time.Duration
	// quota is one of those that count here, or nil if none does.
	quota *keytable.Limit
	// origin is set if a reload added the track.
	origin *keytable.Origin
}

// anyPeriod is the period of a track that is not a window's. It is nearest to the longest.
const anyPeriod = 2 * MaxPeriod

// layTracks gives each period a track. old is the rule in the plan before, or nil.
func (p *plannedRule) layTracks(periods []time.Duration, old *plannedRule) {
	// Every node must agree on a shared rule's tracks, whatever policies it has seen.
	if old == nil || p.shared || len(old.tracks) == 0 {
		for _, period := range periods {
			p.addTrack(period, nil)
		}
		return
	}
	p.tracksMade = old.tracksMade
	var spare []track
	for _, t := range old.tracks {
		// While a rule counts nothing, it keeps its tracks for a later policy.
		if t.quota = nil; len(periods) == 0 || slices.Contains(periods, t.period) {
			p.tracks = append(p.tracks, t)
		} else {
			spare = append(spare, t)
		}
	}
	// The longest go first, since they lose the least of what they take over.
	for _, period := range slices.Backward(slices.Sorted(slices.Values(periods))) {
		switch {
		case p.trackFor(period) != nil:
		case len(spare) > 0:
			i := nearestTrack(spare, period)
			t := spare[i]
			t.period = period
			p.tracks, spare = append(p.tracks, t), slices.Delete(spare, i, i+1)
		default:
			p.addTrack(period, originAmong(old.tracks, period))
		}
	}
}

// addTrack never uses a family twice, lest the track find an earlier one's counts.
func (p *plannedRule) addTrack(period time.Duration, origin *keytable.Origin) {
	p.tracks = append(p.tracks, track{family: p.family + p.tracksMade, group: p.family, period: period, origin: origin})
	p.tracksMade++
}

// retireTracks keeps the keys of the tracks that a reload has ended from crowding out others.
func retireTracks(old, rules []*plannedRule) {
	live := make(map[uint64]bool, len(rules))
	for _, r := range rules {
		for _, t := range r.tracks {
			live[t.family] = true
		}
	}
	for _, r := range old {
		for i := range r.clauses {
			if c := &r.clauses[i]; c.quota != nil && !live[c.track.family] {
				c.quota.Retire()
			}
		}
	}
}

func originAmong(tracks []track, period time.Duration) *keytable.Origin {
	now := time.Now()
	// A track that is itself still taking over knows only the keys that have called since.
	settled := slices.DeleteFunc(slices.Clone(tracks), func(t track) bool { return t.origin != nil && now.Before(t.origin.Until) })
	if len(settled) > 0 {
		tracks = settled
	}
	t := &tracks[nearestTrack(tracks, period)]
	return &keytable.Origin{Counter: t.family, Since: now, Until: now.Add(2 * min(period, t.period))}
}

// nearestTrack goes by the ratio of the periods.
func nearestTrack(tracks []track, period time.Duration) int {
	distance := func(t track) float64 { return math.Abs(math.Log(float64(t.period) / float64(period))) }
	return slices.Index(tracks, slices.MinFunc(tracks, func(a, b track) int { return cmp.Compare(distance(a), distance(b)) }))
}

func (p *plannedRule) trackFor(period time.Duration) *track {
	if i := slices.IndexFunc(p.tracks, func(t track) bool { return t.period == period }); i >= 0 {
		return &p.tracks[i]
	}
	return nil
}

// trackOf returns the track in which a limit counts. A window that blocks counts
// in none, and gets one of its own, which a store keeps apart from the periods.
func (p *plannedRule) trackOf(spec limiters.Spec) *track {
	switch {
	case !spec.Algorithm.IsWindow():
		return &p.tracks[0]
	case spec.Limit == 0:
		return &track{family: p.family + 1<<63, group: p.family + 1<<63}
	}
	return p.trackFor(spec.Period)
}
