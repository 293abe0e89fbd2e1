package ratelimit

import (
	"cmp"
	"time"
)

const (
	day = 24 * time.Hour
	// MeanMonth is the Period of a window of one month. It is no whole number of days, so
	// it never equals that of another window.
	MeanMonth = 2_629_746 * time.Second
)

// Calendar makes a fixed window begin at midnight in a zone. Its windows differ in length.
// The zero Calendar counts equal windows from the Unix epoch.
type Calendar struct {
	// Months is the length of a window. If it is 0, the period is a whole number of days.
	Months int
	// Zone defaults to UTC.
	Zone *time.Location
}

// Window returns the bounds of the window that holds t. Several months are counted
// from a January, and several days from a Monday.
func (c Calendar) Window(t time.Time, period time.Duration) (start, end time.Time) {
	year, month, date := t.In(c.zone()).Date()
	if c.Months > 0 {
		month -= time.Month((year*12 + int(month) - 1) % c.Months)
		return c.Midnight(year, month, 1), c.Midnight(year, month+time.Month(c.Months), 1)
	}
	const epochWeekday = 3 // 1 January 1970 was a Thursday
	days, sinceMonday := int(period/day), int(time.Date(year, month, date, 0, 0, 0, 0, time.UTC).Unix()/int64(day/time.Second))+epochWeekday
	date -= sinceMonday % days
	return c.Midnight(year, month, date), c.Midnight(year, month, date+days)
}

// Midnight is the first instant of a date. Where the clocks change at midnight there may be
// two, or none, and [time.Date] does not promise the first.
func (c Calendar) Midnight(year int, month time.Month, date int) time.Time {
	wall := time.Date(year, month, date, 0, 0, 0, 0, time.UTC)
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(c.zone()).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(wall.Add(-day)), offsetAt(wall.Add(day))
	if first := wall.Add(-max(before, after)); offsetAt(first) == max(before, after) {
		return first
	}
	return wall.Add(-min(before, after))
}

func (c Calendar) zone() *time.Location { return cmp.Or(c.Zone, time.UTC) }
