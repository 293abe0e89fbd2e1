package quota

import (
	"cmp"
	"slices"
	"time"
)

const day = 24 * time.Hour

// Schedule is a span of each of some days. Its fields are those of adaptive.Schedule.
type Schedule struct {
	Days       []time.Weekday
	From, To   time.Duration
	Zone       *time.Location
	Start, End time.Time
}

func (s *Schedule) local(t time.Time) (_ time.Time, clock time.Duration) {
	t = t.In(cmp.Or(s.Zone, time.UTC))
	hour, minute, second := t.Clock()
	return t, time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(t.Nanosecond())
}

func (s *Schedule) includes(t time.Time) bool {
	if t.Before(s.Start) || s.hasEnded(t) {
		return false
	}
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

func (s *Schedule) hasEnded(t time.Time) bool { return !s.End.IsZero() && !t.Before(s.End) }

func (s *Schedule) beginsOn(d time.Weekday) bool {
	return len(s.Days) == 0 || slices.Contains(s.Days, d)
}

// nextEdge is the first time after t at which includes may change its answer, or zero if it never does.
func (s *Schedule) nextEdge(t time.Time) time.Time {
	switch {
	case t.Before(s.Start):
		return s.Start
	case s.hasEnded(t):
		return time.Time{}
	case len(s.Days) == 0 && s.From == s.To:
		return s.End
	}
	if edge := s.nextDailyEdge(t); !s.hasEnded(edge) {
		return edge
	}
	return s.End
}

func (s *Schedule) nextDailyEdge(t time.Time) time.Time {
	t, clock := s.local(t)
	until := func(edge time.Duration) time.Duration { return (edge-clock-1+day)%day + 1 }
	edge := t.Add(min(until(s.From), until(s.To)))
	if _, change := t.ZoneBounds(); change.After(t) && change.Before(edge) {
		return change
	}
	return edge
}
