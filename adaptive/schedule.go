package adaptive

import (
	"cmp"
	"slices"
	"time"
)

// Schedule is a span of each of some days, by the clocks of one zone.
type Schedule struct {
	// Days are those on which the span begins. None means every day.
	Days []time.Weekday
	// From and To are what the clock shows, as times since midnight. The span
	// includes From and not To. If To is not after From, it ends on the next day.
	From, To time.Duration
	// Zone defaults to UTC.
	Zone *time.Location
}

func (s *Schedule) local(t time.Time) (_ time.Time, clock time.Duration) {
	t = t.In(cmp.Or(s.Zone, time.UTC))
	hour, minute, second := t.Clock()
	return t, time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(t.Nanosecond())
}

func (s *Schedule) includes(t time.Time) bool {
	t, clock := s.local(t)
	overnight := s.To <= s.From
	switch {
	case clock >= s.From && (overnight || clock < s.To):
		return s.beginsOn(t.Weekday())
	case overnight && clock < s.To:
		return s.beginsOn((t.Weekday() + 6) % 7)
	}
	return false
}

func (s *Schedule) beginsOn(d time.Weekday) bool {
	return len(s.Days) == 0 || slices.Contains(s.Days, d)
}

// nextEdge is the first time after t at which includes may change its answer.
func (s *Schedule) nextEdge(t time.Time) time.Time {
	t, clock := s.local(t)
	until := func(edge time.Duration) time.Duration { return (edge-clock-1+day)%day + 1 }
	edge := t.Add(min(until(s.From), until(s.To)))
	if _, change := t.ZoneBounds(); change.After(t) && change.Before(edge) {
		return change
	}
	return edge
}
