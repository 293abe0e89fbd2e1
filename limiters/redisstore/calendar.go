package redisstore

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// The script knows no time zones. A limit's header names its calendar, and each run is
// sent that calendar's windows around the present. Redis's clock then picks one.

// calendarID stands in a fixed window's header where a bucket has its burst. It is 0 for
// no calendar, and the same on every node.
func calendarID(s ratelimit.Spec) int {
	if s.Calendar == (ratelimit.Calendar{}) {
		return 0
	}
	sum := sha256.Sum256(fmt.Append(nil, s.Calendar.Zone, int64(s.Period)))
	return int(binary.BigEndian.Uint32(sum[:])%math.MaxInt32) + 1
}

// addCalendar gives a run the id of t's calendar, and the four bounds of three windows.
func (r *run) addCalendar(t *storedLimit, now time.Time) {
	if slices.Contains(r.calendarIDs, t.calendarID) {
		return
	}
	start, end := t.Calendar.Window(now, t.Period)
	before, _ := t.Calendar.Window(start.Add(-1), t.Period)
	_, after := t.Calendar.Window(end, t.Period)
	r.calendarIDs, r.calendars = append(r.calendarIDs, t.calendarID), appendNumbers(r.calendars, t.calendarID)
	for _, bound := range [...]time.Time{before, start, end, after} {
		r.calendars = appendNumbers(r.calendars, int(bound.UnixMicro()))
	}
}

// withCalendar returns a limit from the state file, which keeps no calendar, with that of its rule.
func (s *Store) withCalendar(rule uint64, l *keytable.Limit) *keytable.Limit {
	spec, p := l.Spec(), s.policy.Load()
	if p == nil || spec.Calendar != (ratelimit.Calendar{}) {
		return l
	}
	for _, own := range p.rules[rule].limits {
		if own.Algorithm == spec.Algorithm && own.Period == spec.Period {
			spec.Calendar = own.Calendar
		}
	}
	return s.limits.of(spec).local
}
