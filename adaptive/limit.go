package adaptive

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// The bounds of a Limit.
const (
	// MaxCount bounds a limit's count, and also a burst.
	MaxCount  = 1_000_000_000_000_000
	MinPeriod = time.Millisecond
	MaxPeriod = 3660 * day
)

const day = 24 * time.Hour

// Limit is how much a rule allows. Make one with [Per], [PerMonths], [AtOnce] or
// [Unlimited]; the zero Limit is one that was left out.
type Limit struct {
	kind   limitKind
	count  float64
	period time.Duration
	// months is 0 unless the period is the calendar's.
	months int
}

type limitKind uint8

const (
	noLimit limitKind = iota
	perPeriod
	atOnce
	unlimited
)

// Per allows count units of cost in each period. A count of 0 blocks.
func Per(count float64, period time.Duration) Limit {
	return Limit{kind: perPeriod, count: count, period: period}
}

// PerMonths allows count units of cost in each so many months of the calendar, counted from
// January. It is for a [FixedWindow] rule.
func PerMonths(count float64, months int) Limit {
	const tooMany = 1000 // and few enough not to overflow
	return Limit{perPeriod, count, time.Duration(min(max(months, 0), tooMany)) * ratelimit.MeanMonth, months}
}

// AtOnce allows count units of cost in flight, in a [Concurrency] rule.
func AtOnce(count int) Limit { return Limit{kind: atOnce, count: float64(count)} }

// Unlimited allows every call, and counts none.
func Unlimited() Limit { return Limit{kind: unlimited} }

// String returns the limit as a policy file would write it, such as "1000/10m".
func (l Limit) String() string {
	count := strconv.FormatFloat(l.count, 'f', -1, 64)
	switch l.kind {
	case noLimit:
		return ""
	case unlimited:
		return "unlimited"
	case atOnce:
		return count
	}
	if l.months == 1 {
		return count + "/month"
	} else if l.months > 1 {
		return fmt.Sprintf("%s/%dmonths", count, l.months)
	}
	for _, unit := range [...]struct {
		name   string
		length time.Duration
	}{{"day", day}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}} {
		if l.period == unit.length {
			return count + "/" + unit.name
		} else if l.period > 0 && l.period%unit.length == 0 {
			return fmt.Sprintf("%s/%d%s", count, l.period/unit.length, unit.name)
		}
	}
	return count + "/" + l.period.String()
}

// whole restates the limit with a whole count and the same rate: 0.5/s is 1 in 2 s.
func (l Limit) whole() (count int, period time.Duration) {
	rounded := math.Ceil(l.count)
	if rounded == l.count {
		return int(rounded), l.period
	}
	return int(rounded), time.Duration(math.Round(float64(l.period) * rounded / l.count))
}

// followsCalendar reports whether a fixed window of l begins at midnight.
func (l Limit) followsCalendar() bool {
	_, period := l.whole()
	return l.months > 0 || l.kind == perPeriod && period%day == 0
}

func (l Limit) spec(algorithm Algorithm, burst int, zone *time.Location) ratelimit.Spec {
	s := ratelimit.Spec{Algorithm: algorithm}
	s.Limit, s.Period = l.whole()
	if algorithm.IsBucket() && s.Limit > 0 {
		s.Burst = cmp.Or(burst, s.Limit)
	}
	if algorithm == FixedWindow && l.followsCalendar() {
		s.Calendar = ratelimit.Calendar{Months: l.months, Zone: zone}
	}
	return s
}
