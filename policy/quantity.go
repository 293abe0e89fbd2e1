package policy

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const day = 24 * time.Hour

var (
	decimal = regexp.MustCompile(`^[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?$`)
	// grouped has its thousands set apart, in threes or in the Indian way.
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}((,\d\d)*,\d{3}|([, '’]\d{3})+)(\.\d+)?$`)
	// dotted is 10.000: ten to some writers, and ten thousand to others.
	dotted = regexp.MustCompile(`^[1-9]\d{0,2}\.\d\d0$`)
	// rate is a count, perhaps of requests, and then a period.
	rate          = regexp.MustCompile(`(?i)^(.*?\d\.? ?k?) ?(?:[rq]|reqs?|requests?|calls?)?(?: ?/| per | an? | every |p([smh])$) ?(.*)$`)
	months        = regexp.MustCompile(`(?i)^(\d{0,3}) ?(?:(mo|mon|months?)|y|yr|years?)\.?$`)
	numberAndUnit = regexp.MustCompile(`^([\d.,_]*) ?(\pL+)\.? ?`)
)

func parseNumber(text string) (float64, *textError) {
	if grouped.MatchString(text) {
		text = strings.NewReplacer(",", "", " ", "", "'", "", "’", "").Replace(text)
	}
	if !decimal.MatchString(text) {
		if decimal.MatchString(strings.Replace(text, ",", ".", 1)) {
			return 0, &textError{"has a comma that does not set thousands apart", "write a fraction with a point, as in 1.5"}
		}
		return 0, &textError{"is not a number", "write it in digits, as in 100 or 0.5"}
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil {
		return 0, &textError{"is too large", "use a smaller number"}
	}
	return number, nil
}

// parseRatio reads a number near 1, where a comma can only be a decimal one.
func parseRatio(text string) (float64, *textError) {
	text, percent := strings.CutSuffix(normalText(text), "%")
	number, f := parseNumber(strings.Replace(strings.TrimSpace(text), ",", ".", 1))
	if percent {
		number /= 100
	}
	return number, f
}

// parseCount reads a number of calls, such as 10,000 or 10k.
func parseCount(text string) (float64, *textError) {
	text, thousands := strings.CutSuffix(strings.ToLower(normalText(text)), "k")
	if thousands {
		return parseNumber(strings.TrimSpace(text) + "e3")
	} else if dotted.MatchString(text) {
		fraction := strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		return 0, &textError{"has a point that may set thousands apart", "write " + strings.Replace(text, ".", "", 1) + " or " + fraction}
	}
	return parseNumber(text)
}

func parseWhole(text string) (int, *textError) {
	number, f := parseCount(text)
	switch {
	case f != nil:
		return 0, f
	case number != math.Trunc(number):
		return 0, &textError{"is not a whole number", "round it"}
	case math.Abs(number) > math.MaxInt/2:
		return 0, &textError{"is too large", "use a smaller number"}
	}
	return int(number), nil
}

func parseLimit(text string) (adaptive.Limit, *textError) {
	text = normalText(text)
	if strings.EqualFold(text, "unlimited") {
		return adaptive.Unlimited(), nil
	}
	if parts := rate.FindStringSubmatch(text); parts != nil {
		count, badCount := parseCount(parts[1])
		if calendar := months.FindStringSubmatch(parts[3]); calendar != nil {
			length := digits(cmp.Or(calendar[1], "1"))
			if calendar[2] == "" {
				length *= 12
			}
			return adaptive.PerMonths(count, length), badCount
		}
		period, badPeriod := parseTimeUnits(strings.ToLower(parts[2])+parts[3], "1")
		return adaptive.Per(count, period), cmp.Or(badCount, badPeriod)
	}
	count, f := parseWhole(text)
	if f != nil {
		f = &textError{"is not a limit", "write it as in 100/s, 5/m, 1000/10m, 10000/day or 5000/month, or unlimited, or a whole number for concurrency"}
	}
	return adaptive.AtOnce(count), f
}

func parseDuration(text string) (time.Duration, *textError) {
	if text = normalText(text); text == "0" {
		return 0, nil
	}
	return parseTimeUnits(text, "")
}

// parseTimeUnits reads a time such as 1h30m or 2 days. The first unit may stand
// alone if a number is implied for it.
func parseTimeUnits(text, implied string) (time.Duration, *textError) {
	const fix = "write a number and a unit, as in 500ms, 5s, 10m, 1h or 1d"
	if decimal.MatchString(text) {
		return 0, &textError{"has no unit of time", fix}
	} else if strings.HasPrefix(text, "-") {
		return 0, &textError{"has a negative time", fix}
	}
	var total float64
	for first := true; first || text != ""; first, implied = false, "" {
		parts := numberAndUnit.FindStringSubmatch(text)
		if parts == nil || parts[1] == "" && implied == "" {
			return 0, &textError{"does not give a length of time", fix}
		}
		count, badCount := parseNumber(cmp.Or(parts[1], implied))
		unit, badUnit := parseUnit(parts[2])
		if f := cmp.Or(badCount, badUnit); f != nil {
			return 0, f
		}
		total, text = total+count*float64(unit), text[len(parts[0]):]
	}
	if total >= math.MaxInt64 {
		return 0, &textError{"has too long a time", "use a shorter one"}
	}
	return time.Duration(math.Round(total)), nil
}

func parseUnit(unit string) (time.Duration, *textError) {
	if unit == "M" {
		return 0, &textError{"has M, which may be a minute or a month", "write m for a minute, or month"}
	}
	switch strings.ToLower(unit) {
	case "us", "μs":
		return time.Microsecond, nil
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return day, nil
	case "w", "wk", "week", "weeks":
		return 7 * day, nil
	case "mo", "mon", "month", "months":
		return 0, &textError{"counts in months, which differ in length", "write the days, as in 30d"}
	case "y", "yr", "year", "years":
		return 0, &textError{"counts in years, which differ in length", "write the days, as in 365d"}
	}
	return 0, &textError{"has the unknown unit " + quote(unit), suggest(unit, []string{"ms", "second", "minute", "hour", "day", "week", "month"})}
}
