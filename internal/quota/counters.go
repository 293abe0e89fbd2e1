package quota

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// periodCounter is one count that a rule keeps for each key. A window has one for
// each of its different periods, and counts a call in all of them, so a key that
// moves between overrides keeps what it has spent. Any other rule has one.
type periodCounter struct {
	id     uint64
	period time.Duration
	// group is the id under which a store keeps this counter with the rule's others.
	group uint64
	// amount is that of any one limit that counts here, or nil if none does.
	amount *keytable.Limit
	// origin is set if a reload added the counter, and names the one that it starts from.
	origin *keytable.Origin
}

// anyPeriod is the period of a counter that is not a window's. It is longer than
// any real one, so a change of algorithm pairs it with the longest window.
const anyPeriod = 2 * 3660 * day

// assignCounters gives each period a counter, reusing those of old, which is the
// rule in the RuleSet before, or nil.
func (r *rule) assignCounters(periods []time.Duration, old *rule) {
	// A shared rule's counters must not depend on which policies this node has seen.
	if old == nil || r.shared || len(old.counters) == 0 {
		for _, period := range periods {
			r.addCounter(period, nil)
		}
		return
	}
	r.countersMade = old.countersMade
	var spare []periodCounter
	for _, c := range old.counters {
		// While a rule counts nothing, it keeps its counters for a later policy.
		if c.amount = nil; len(periods) == 0 || slices.Contains(periods, c.period) {
			r.counters = append(r.counters, c)
		} else {
			spare = append(spare, c)
		}
	}
	// The longest periods get the spare counters, since they can keep the most of their counts.
	for _, period := range slices.Backward(slices.Sorted(slices.Values(periods))) {
		switch {
		case r.counterFor(period) != nil:
		case len(spare) > 0:
			i := nearestCounter(spare, period)
			c := spare[i]
			c.period = period
			r.counters, spare = append(r.counters, c), slices.Delete(spare, i, i+1)
		default:
			r.addCounter(period, originAmong(old.counters, period))
		}
	}
}

// addCounter never uses an id twice, or the counter would find an earlier one's counts.
func (r *rule) addCounter(period time.Duration, origin *keytable.Origin) {
	r.counters = append(r.counters, periodCounter{id: r.id + r.countersMade, group: r.id, period: period, origin: origin})
	r.countersMade++
}

// retireCounters makes the keys of the counters that a reload has ended the first to be evicted.
func retireCounters(old, rules []*rule) {
	live := make(map[uint64]bool, len(rules))
	for _, r := range rules {
		for _, c := range r.counters {
			live[c.id] = true
		}
	}
	for _, r := range old {
		for i := range r.limits {
			if l := &r.limits[i]; l.amount != nil && !live[l.counter.id] {
				l.amount.Retire()
			}
		}
	}
}

// originAmong picks the old counter from which a new one of the given period starts.
func originAmong(counters []periodCounter, period time.Duration) *keytable.Origin {
	now := time.Now()
	// A counter that still draws on an origin knows only the keys that have called since.
	complete := slices.DeleteFunc(slices.Clone(counters), func(c periodCounter) bool { return c.origin != nil && now.Before(c.origin.Until) })
	if len(complete) > 0 {
		counters = complete
	}
	c := &counters[nearestCounter(counters, period)]
	return &keytable.Origin{Counter: c.id, Since: now, Until: now.Add(2 * min(period, c.period))}
}

// nearestCounter goes by the ratio of the periods.
func nearestCounter(counters []periodCounter, period time.Duration) int {
	distance := func(c periodCounter) float64 { return math.Abs(math.Log(float64(c.period) / float64(period))) }
	return slices.Index(counters, slices.MinFunc(counters, func(a, b periodCounter) int { return cmp.Compare(distance(a), distance(b)) }))
}

func (r *rule) counterFor(period time.Duration) *periodCounter {
	if i := slices.IndexFunc(r.counters, func(c periodCounter) bool { return c.period == period }); i >= 0 {
		return &r.counters[i]
	}
	return nil
}

// counterOf returns the counter in which a limit counts. A window of 0 counts
// nothing, so it gets one that is apart from the rule's others.
func (r *rule) counterOf(spec ratelimit.Spec) *periodCounter {
	switch {
	case !spec.Algorithm.IsWindow():
		return &r.counters[0]
	case spec.Limit == 0:
		return &periodCounter{id: r.id + 1<<63, group: r.id + 1<<63}
	}
	return r.counterFor(spec.Period)
}
