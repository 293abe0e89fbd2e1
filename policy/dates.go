package policy

import (
	"cmp"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// moment is a date or a time as it was typed. Its zone may be given later in the file.
type moment func(zone *time.Location) time.Time

func (m moment) in(zone *time.Location) time.Time {
	if m == nil {
		return time.Time{}
	}
	return m(cmp.Or(zone, time.UTC))
}

// parseMoment takes only dates that begin with the year, which no country reads in another order.
func parseMoment(text string) (moment, *textError) {
	text = strings.ToUpper(normalText(text))
	date, clock, timed := strings.Cut(strings.Replace(text, "T", " ", 1), " ")
	date = strings.NewReplacer("/", "-", ".", "-").Replace(date)
	if t, err := time.Parse("2006-1-2", date); err == nil && !timed {
		return func(zone *time.Location) time.Time { return ratelimit.Calendar{Zone: zone}.Midnight(t.Date()) }, nil
	}
	text = date + " " + strings.ReplaceAll(clock, " ", "")
	for _, layout := range []string{"2006-1-2 15:04", "2006-1-2 15:04:05", "2006-1-2 15:04Z07:00", "2006-1-2 15:04:05Z07:00"} {
		if _, err := time.Parse(layout, text); err == nil {
			return func(zone *time.Location) time.Time {
				t, _ := time.ParseInLocation(layout, text, zone) // it has just been parsed
				return t.UTC()
			}, nil
		}
	}
	return nil, &textError{"is not a date", "write it as in 2027-02-01 or 2027-02-01 18:00"}
}
