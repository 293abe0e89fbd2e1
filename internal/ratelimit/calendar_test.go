package ratelimit_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// Santiago skips midnight, Havana has it twice, Lord Howe shifts by half an hour, and Apia skipped a day.
func TestWindowsFollowEachOtherAndBeginWithTheDate(t *testing.T) {
	const day = 24 * time.Hour
	for _, name := range []string{"UTC", "Asia/Shanghai", "America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for kind, w := range map[string]struct {
			months int
			period time.Duration
			number func(time.Time) int
		}{
			"day":     {0, day, time.Time.YearDay},
			"week":    {0, 7 * day, func(t time.Time) int { _, week := t.ISOWeek(); return week }},
			"month":   {1, ratelimit.MeanMonth, func(t time.Time) int { return int(t.Month()) }},
			"quarter": {3, 3 * ratelimit.MeanMonth, func(t time.Time) int { return int(t.Month()-1) / 3 }},
		} {
			c, number := ratelimit.Calendar{Months: w.months, Zone: zone}, func(t time.Time) int { return w.number(t.In(zone)) }
			at, _ := c.Window(time.Date(2011, 6, 1, 0, 0, 0, 0, zone), w.period)
			for at.Year() < 2029 {
				start, end := c.Window(at, w.period)
				last := end.Add(-1)
				if again, _ := c.Window(last, w.period); !start.Equal(at) || !again.Equal(at) || number(last) != number(at) || number(end) == number(at) {
					t.Fatalf("the %s of %v is from %v to %v", kind, at.In(zone), start.In(zone), end.In(zone))
				}
				at = end
			}
		}
	}
}
