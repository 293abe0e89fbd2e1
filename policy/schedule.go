package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for machines with no zone files

	"github.com/adaptived/adaptived/adaptive"
)

var (
	rangeMark = regexp.MustCompile(` ?(?:-|~|〜|\.\.) ?| to `)
	clock     = regexp.MustCompile(`^(\d\d?)(?:[:.]([0-5]\d)(?::([0-5]\d))?)? ?(?:([ap])\.?m\.?)?$`)
	utcOffset = regexp.MustCompile(`(?i)^(?:utc|gmt)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?$`)
	// In the names Etc/GMT+8 and Etc/GMT-8 the sign is the reverse of the usual one.
	reversedOffset = regexp.MustCompile(`(?i)^etc/gmt[-+][1-9]`)
	zoneName       = regexp.MustCompile(`^[A-Za-z_-]+(/[A-Za-z_-]+){1,2}$`)
	zoneWord       = regexp.MustCompile(`[A-Za-z]+`)
)

func (d *decoder) schedule(v value) *adaptive.Schedule {
	var s adaptive.Schedule
	var from, until moment
	zoned := 0
	count := d.fields(v,
		field{"days", func(v value) {
			if len(v.Content) > 7 {
				d.fail(v.Node, "days has more items than a week has days", "remove the repeats")
				return
			}
			var days daySet
			for _, some := range alternatives(d, v, func(v value) daySet { return scalar(d, v, parseDays) }) {
				days |= some
			}
			s.Days = days.list()
		}},
		field{"hours", func(v value) {
			hours := scalar(d, v, parseHours)
			s.From, s.To = hours[0], hours[1]
		}},
		field{"from", func(v value) { from = scalar(d, v, parseMoment) }},
		field{"until", func(v value) { until = scalar(d, v, parseMoment) }},
		field{"zone", func(v value) { s.Zone, zoned = scalar(d, v, d.zone), 1 }},
	)
	if count == zoned && !d.failed[v.Node] {
		d.fail(v.Node, "when has no days, hours, from or until", "give it one of them, or remove it")
	}
	d.awaitingZone = append(d.awaitingZone, func(ofRule *time.Location) {
		zone := cmp.Or(s.Zone, ofRule)
		s.Start, s.End = from.in(zone), until.in(zone)
	})
	return &s
}

// daySet has a bit for each time.Weekday.
type daySet uint8

func (s daySet) list() (days []time.Weekday) {
	for d := range time.Weekday(7) {
		if s&(1<<d) != 0 {
			days = append(days, d)
		}
	}
	return days
}

// parseDays reads days and ranges of them, such as "mon-wed, sat".
func parseDays(text string) (days daySet, _ *textError) {
	for part := range strings.SplitSeq(strings.ToLower(normalText(text)), ",") {
		ends := rangeMark.Split(part, 2)
		first, badFirst := parseDay(ends[0])
		last, badLast := parseDay(ends[len(ends)-1])
		if f := cmp.Or(badFirst, badLast); f != nil {
			return 0, f
		}
		for d := first; d != last; d = (d + 1) % 7 {
			days |= 1 << d
		}
		days |= 1 << last
	}
	return days, nil
}

func parseDay(text string) (time.Weekday, *textError) {
	text = strings.Trim(text, " .")
	names := []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}
	if i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, text) }); i >= 0 && len(text) >= 2 {
		return time.Weekday(i), nil
	}
	switch {
	case strings.HasPrefix(text, "week"):
		return 0, &textError{"differs from country to country", "name the days, as in mon-fri or [sat, sun]"}
	case nearest(text, names) >= 0:
		return 0, &textError{"is not a day", suggest(text, names)}
	}
	return 0, &textError{"is not a day", "use one of mon, tue, wed, thu, fri, sat, sun"}
}

// parseHours returns the times since midnight at which a span begins and ends.
func parseHours(text string) (span [2]time.Duration, _ *textError) {
	const fix = `write it as in "09:00-17:00" or "22:00-06:00"`
	ends := rangeMark.Split(strings.ToLower(normalText(text)), -1)
	if len(ends) != len(span) {
		return span, &textError{"is not one range of times", fix}
	}
	var halves [2]string
	for i, end := range ends {
		parts := clock.FindStringSubmatch(end)
		if parts == nil {
			return span, &textError{"has " + quote(end) + ", which is not a time of day", fix}
		}
		hour := digits(parts[1])
		if halves[i] = parts[4]; halves[i] == "" && parts[2] == "" {
			return span, &textError{"has an hour with no minutes", fix}
		} else if halves[i] != "" && hour > 12 {
			return span, &textError{"has am or pm on an hour past 12", fix}
		} else if halves[i] != "" {
			hour = hour%12 + 12*strings.Index("ap", halves[i])
		}
		span[i] = time.Duration(hour*3600+digits(parts[2])*60+digits(parts[3])) * time.Second
	}
	switch {
	case (halves[0] == "") != (halves[1] == ""):
		return span, &textError{"has am or pm at one end only", fix}
	case span[0] >= day || span[1] > day:
		return span, &textError{"goes past the end of the day", "begin before 24:00, and " + fix}
	}
	span[1] %= day
	return span, nil
}

// digits reads what a pattern has shown to be a few digits, or nothing.
func digits(text string) int {
	number, _ := strconv.Atoi(text)
	return number
}

func (d *decoder) zone(text string) (zone *time.Location, f *textError) {
	if zone = d.zones[text]; zone == nil {
		if zone, f = parseZone(normalText(text)); f == nil {
			d.zones[text] = zone
		}
	}
	return zone, f
}

func parseZone(text string) (*time.Location, *textError) {
	const fix = "use a name such as Europe/Berlin or America/New_York, or UTC, or a fixed offset such as UTC+8"
	if parts := utcOffset.FindStringSubmatch(text); parts != nil {
		hours, minutes := digits(parts[2]), digits(parts[3])
		seconds := digits(parts[1]+"1") * (hours*3600 + minutes*60)
		return time.FixedZone(fmt.Sprintf("UTC%s%02d:%02d", parts[1], hours, minutes), seconds), nil
	}
	switch lower := strings.ToLower(text); {
	case lower == "utc" || lower == "gmt" || lower == "z" || lower == "etc/utc":
		return time.UTC, nil
	case lower == "local":
		return nil, &textError{"would differ from machine to machine", fix}
	case reversedOffset.MatchString(text):
		return nil, &textError{"has its sign reversed: Etc/GMT+8 is 8 hours behind UTC", fix}
	case len(text) <= 4 && zoneWord.MatchString(text) && text == strings.ToUpper(text):
		return nil, &textError{"is an abbreviation, which leaves the place or its daylight saving time unclear", fix}
	}
	if text = strings.ReplaceAll(text, " ", "_"); zoneName.MatchString(text) {
		capitalised := zoneWord.ReplaceAllStringFunc(text, func(word string) string {
			return strings.ToUpper(word[:1]) + strings.ToLower(word[1:])
		})
		for _, name := range []string{text, capitalised} {
			if zone, err := time.LoadLocation(name); err == nil {
				return zone, nil
			}
		}
	}
	return nil, &textError{"is not a known Area/City", fix}
}
