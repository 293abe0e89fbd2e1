package quota

import (
	"cmp"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// The overrides of a call are those that match it, as [match.Matcher.Graded] gives
// them. One that fits only some spellings of the call is in doubt: the service may
// or may not take the call for what the override names.

func (r *rule) override(graded int32) (l *limit, inDoubt bool) {
	return &r.limits[max(graded, ^graded)+1], graded < 0
}

// limitAt returns the first of the overrides that is in force at now, or else the
// rule's own limit. An override in doubt applies only if it is stricter than that.
func (r *rule) limitAt(overrides []int32, now time.Time) *limit {
	return r.strictestIn(nil, overrides, now)
}

// strictestIn is limitAt among the limits that count in c, or among all if c is nil.
// It returns nil if there is none.
func (r *rule) strictestIn(c *periodCounter, overrides []int32, now time.Time) (strictest *limit) {
	for i, inDoubt := 0, true; inDoubt; i++ {
		l := &r.limits[0]
		if inDoubt = false; i < len(overrides) {
			if l, inDoubt = r.override(overrides[i]); l.when != nil && !l.when.includes(now) {
				inDoubt = true
				continue
			}
		}
		if (c == nil || l.counter == c) && (strictest == nil || l.stricterThan(strictest)) {
			strictest = l
		}
	}
	return strictest
}

func (l *limit) stricterThan(other *limit) bool {
	switch {
	case l.amount == nil || other.amount == nil:
		return l.amount != nil
	case (l.onLimit == Shadow) != (other.onLimit == Shadow):
		return other.onLimit == Shadow
	case stricter(l.amount, other.amount):
		return true
	case stricter(other.amount, l.amount):
		return false
	}
	return cmp.Or(cmp.Compare(l.amount.Spec().Burst, other.amount.Spec().Burst), cmp.Compare(l.onLimit, other.onLimit)) < 0
}

// stricter reports whether l allows a lower rate than other, or fewer calls at once.
func stricter(l, other *keytable.Limit) bool {
	a, b := l.Spec(), other.Spec()
	return float64(a.Limit)*float64(max(b.Period, 1)) < float64(b.Limit)*float64(max(a.Period, 1))
}

// nextChange is the first time after now at which limitAt may change its
// answer, or zero if it never does.
func (r *rule) nextChange(overrides []int32, now time.Time) (next time.Time) {
	for _, graded := range overrides {
		l, inDoubt := r.override(graded)
		if l.when == nil && !inDoubt {
			break
		} else if l.when == nil {
			continue
		}
		if edge := l.when.nextEdge(now); next.IsZero() || !edge.IsZero() && edge.Before(next) {
			next = edge
		}
	}
	return next
}
