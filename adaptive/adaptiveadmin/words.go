package adaptiveadmin

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/support/chart"
)

const (
	// longestName keeps a caller's long path from burying the summary.
	longestName = 60
	mostNames   = 3
)

func perSecond(rate float64) string { return chart.PerSecond.Format(rate) }

// quoted keeps a name from posing as part of the summary, or reversing the rest of it.
func quoted(name string) string {
	runes := []rune(strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) || r == '”' {
			return '\uFFFD'
		}
		return r
	}, name))
	if len(runes) > longestName {
		runes = append(runes[:longestName], '…')
	}
	return "“" + string(runes) + "”"
}

// percent never rounds to 0% or 100%.
func percent(part, whole float64) string {
	switch share := 100 * part / max(whole, part); {
	case part == 0:
		return "0%"
	case share < 1:
		return "under 1%"
	case share > 99 && share < 100:
		return "over 99%"
	default:
		return fmt.Sprintf("%.0f%%", share)
	}
}

func roughly(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", max(d, 0).Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.0f h", d.Hours())
}

// quotedList writes one name or more, such as “a”, “b”, “c” and 2 more.
func quotedList(names []string) string {
	var parts []string
	for _, name := range names[:min(len(names), mostNames)] {
		parts = append(parts, quoted(name))
	}
	if left := len(names) - len(parts); left > 0 {
		parts = append(parts, fmt.Sprint(left, " more"))
	}
	last := len(parts) - 1
	if last == 0 {
		return parts[0]
	}
	return strings.Join(parts[:last], ", ") + " and " + parts[last]
}

// byNumber chooses between the singular and the plural.
func byNumber(count int, one, several string) string {
	if count == 1 {
		return one
	}
	return several
}
