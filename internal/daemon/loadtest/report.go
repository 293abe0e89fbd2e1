package loadtest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Limit is what kept the rate of successes from rising.
type Limit string

// The limits. Only LimitTarget means that the capacity was found.
const (
	LimitTarget     Limit = "target"
	LimitGenerator  Limit = "generator"
	LimitRateCap    Limit = "rate_cap"
	LimitQuota      Limit = "quota"
	LimitErrors     Limit = "errors"
	LimitUnfinished Limit = "unfinished"
)

// Finding is what the search found.
type Finding struct {
	Limit Limit `json:"limit"`
	// Detail is the commonest way in which requests did not succeed at the limit.
	Detail string `json:"detail,omitempty"`
	// Capacity is in successes a second, give or take the share Margin. Unless
	// Limit is LimitTarget, the target's own is at least that.
	Capacity float64 `json:"capacity_qps"`
	Margin   float64 `json:"capacity_margin"`
	// Collapses says that throughput falls when the rate passes the capacity.
	Collapses bool `json:"collapses"`
	// NoLoad is the median latency at light load, where ErrorShare of the requests fail.
	NoLoad     Millis  `json:"no_load_latency_ms"`
	NoLoadP99  Millis  `json:"no_load_p99_ms"`
	ErrorShare float64 `json:"error_share"`
	Redirects  bool    `json:"redirects"`
}

// Report is the result of a test. It holds no header's value, no body, and of
// the URL only the host and the plain words of the path.
type Report struct {
	Method      string    `json:"method"`
	Target      string    `json:"target"`
	HeaderNames []string  `json:"header_names"`
	BodyBytes   int       `json:"body_bytes"`
	MaxRate     float64   `json:"max_rate_qps"`
	Started     time.Time `json:"started"`
	Seconds     float64   `json:"seconds"`

	Summary string `json:"summary"`
	Finding
	Comparison *Comparison `json:"comparison"`
	Advice     *Advice     `json:"advice"`
	Notes      []string    `json:"notes"`
	Steps      []Step      `json:"steps"`
}

func newReport(c Config) Report {
	return Report{
		Method: c.Method, Target: withoutSecrets(c.Target), HeaderNames: slices.Sorted(maps.Keys(c.header())), BodyBytes: len(c.Body),
		MaxRate: c.MaxRate, Started: time.Now(), Notes: []string{}, Steps: []Step{},
	}
}

func (r *Report) note(format string, values ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, values...))
}

func (r *Report) conclude() {
	r.Summary = r.summary()
	if r.Redirects {
		r.note("The target answers with redirects, which were not followed: these figures are for the redirect alone.")
	}
	if r.ErrorShare >= 0.01 {
		r.note("%.0f%% of the requests fail even at light load. Only successes are counted.", 100*r.ErrorShare)
	}
	if slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Stage == trial && s.Limit != LimitTarget && !s.KeptUp }) {
		r.note("The generator or a quota held back some trials, so the ratios may differ by more or less than shown.")
	}
	if r.Limit != LimitTarget || r.Capacity == 0 {
		return
	}
	if r.Collapses {
		r.note("Past its capacity the target does less, not the same: it gains most from a limiter.")
	}
	if r.Margin > usableMargin {
		r.note("No flags are recommended, since the capacity is too uncertain.")
		return
	}
	r.Advice = advise(r.Capacity, r.Comparison)
}

// usableMargin is the largest Margin at which half the capacity is still a safe --min-qps.
const usableMargin = 0.5

func (r *Report) summary() string {
	rate := figure(r.Capacity)
	switch {
	case r.Limit == LimitErrors:
		return fmt.Sprintf("The target answers only errors (%s): check the URL, method, headers and body.", r.Detail)
	case r.Limit == LimitQuota && r.NoLoad == 0 && r.Capacity == 0:
		return fmt.Sprintf("A quota (%s) refuses every request, so the capacity is unknown. Lift the quota for the test.", r.Detail)
	case r.Limit == LimitQuota:
		return fmt.Sprintf("A quota (%s) was the limit, at about %s requests a second. The target's own capacity may be higher: lift the quota for the test.", r.Detail, rate)
	case r.Limit == LimitGenerator:
		return fmt.Sprintf("The generator was the limit, at about %s requests a second: it ran short of CPU, files or ports. The target's capacity may be higher: test from another or a larger machine.", rate)
	case r.Limit == LimitRateCap:
		return fmt.Sprintf("The rate cap was the limit: the target kept up with --max-rate %s. Raise that to find its capacity.", figure(r.MaxRate))
	case r.Limit == LimitUnfinished:
		return fmt.Sprintf("The test ended before it found the capacity. The target kept up with %s requests a second.", rate)
	case r.Capacity == 0:
		return "The target answered single requests, but kept up with no steady rate."
	}
	return fmt.Sprintf("Capacity: %s requests a second (±%.0f%%).", rate, max(1, 100*r.Margin))
}

// WriteText writes what an operator needs, without the steps.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s, tested for %.0f s\n%s\n", r.Method, r.Target, r.Seconds, r.Summary)
	if r.NoLoad > 0 {
		fmt.Fprintf(&text, "No-load latency: %v (p99 %v).\n", r.NoLoad, r.NoLoadP99)
	}
	if c := r.Comparison; c != nil {
		fmt.Fprintf(&text, "\nOverloaded with %s requests a second:\n", figure(c.Offered))
		table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', tabwriter.AlignRight)
		fmt.Fprint(table, "β/α\tgoodput\tp99\t\n")
		for _, result := range c.Results {
			fmt.Fprintf(table, "%v\t%s/s\t%v\t\n", result.Ratio(), figure(result.Goodput), result.P99)
		}
		table.Flush()
	}
	if a := r.Advice; a != nil {
		fmt.Fprintf(&text, "\nRecommended: %s\n  %s\n", a.Flags, strings.Join(a.Reasons, "\n  "))
	}
	if len(r.Notes) > 0 {
		fmt.Fprintf(&text, "\n%s\n", strings.Join(r.Notes, "\n"))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// WriteJSON writes the whole report.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Millis is a latency in milliseconds, or 0 if no answer gave one.
type Millis float64

func millis(d time.Duration) Millis { return Millis(d) / Millis(time.Millisecond) }

func (m Millis) String() string {
	if m == 0 {
		return "-"
	}
	return figure(float64(m)) + " ms"
}

// MarshalJSON writes null for no latency.
func (m Millis) MarshalJSON() ([]byte, error) {
	if m == 0 {
		return []byte("null"), nil
	}
	return json.Marshal(float64(m))
}

// figure writes three significant digits, and no exponent.
func figure(value float64) string { return strconv.FormatFloat(rounded(value, 3), 'f', -1, 64) }

func rounded(value float64, digits int) float64 {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
	return value
}
