package adaptivehttp

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/support/roundup"
)

const (
	// usualHeaderBytes holds a refusal's headers, unless the rule's name is long.
	usualHeaderBytes = 384
	// largestInteger is the most that a structured field can carry.
	largestInteger = 999_999_999_999_999

	// These are spelled as the keys of an http.Header.
	policyHeader    = "Ratelimit-Policy"
	remainingHeader = "Ratelimit"
	exactWaitHeader = "Retry-After-Ms"
)

// SetHeaders calls set for each of the headers of [Refusal.AppendHeaders].
func (r Refusal) SetHeaders(set func(name, value string)) {
	var room [usualHeaderBytes]byte
	eachHeader(string(r.AppendHeaders(room[:0])), set)
}

// AppendHeaders appends a line "Name: value\r\n" for each of Adaptived-Decision,
// Adaptived-Reason, Adaptived-Rule if a rule refused, Retry-After unless a retry
// is of no use, and the headers of [AppendQuotaHeaders] if a rule matched.
// Retry-After is in whole seconds, rounded up, and at least 1. A rule's wait is
// also in Retry-After-Ms.
func (r Refusal) AppendHeaders(lines []byte) []byte {
	lines = append(append(lines, "Adaptived-Decision: "...), r.Decision()...)
	lines = append(append(lines, "\r\nAdaptived-Reason: "...), r.Reason...)
	if r.Rule != "" {
		lines = appendName(append(lines, "\r\nAdaptived-Rule: "...), r.Rule)
	}
	if r.CanRetry() {
		lines = appendInteger(lines, "\r\nRetry-After: ", wholeSeconds(r.RetryAfter))
		if r.Rule != "" {
			lines = appendInteger(lines, "\r\n"+exactWaitHeader+": ", roundup.To(time.Millisecond, r.RetryAfter))
		}
	}
	return AppendQuotaHeaders(append(lines, "\r\n"...), r.Quota)
}

// AppendQuotaHeaders appends the lines of RateLimit-Policy and RateLimit, as in
// draft-ietf-httpapi-ratelimit-headers-11, or nothing for the zero Quota.
func AppendQuotaHeaders(lines []byte, q adaptive.Quota) []byte {
	if q.Rule == "" {
		return lines
	}
	lines = appendPolicy(append(lines, policyHeader+": "...), q)
	lines = appendRemaining(append(lines, "\r\n"+remainingHeader+": "...), q)
	return append(lines, "\r\n"...)
}

func appendPolicy(value []byte, q adaptive.Quota) []byte {
	value = appendName(append(value, '"'), q.Rule)
	if q.Period == 0 {
		return append(appendInteger(value, `";q=`, int64(q.Limit)), `;qu="concurrent-requests"`...)
	}
	count, seconds := inWholeSeconds(q.Limit, q.Period)
	return appendInteger(appendInteger(value, `";q=`, count), ";w=", seconds)
}

func appendRemaining(value []byte, q adaptive.Quota) []byte {
	value = appendInteger(appendName(append(value, '"'), q.Rule), `";r=`, int64(q.Remaining))
	if q.Reset > 0 && q.Reset != adaptive.Never {
		value = appendInteger(value, ";t=", wholeSeconds(q.Reset))
	}
	return value
}

func wholeSeconds(d time.Duration) int64 { return roundup.To(time.Second, d) }

// inWholeSeconds restates a limit at no higher a rate: 5 in 100 ms is 50 in 1 s.
func inWholeSeconds(limit int, period time.Duration) (count, seconds int64) {
	if seconds = wholeSeconds(period); period%time.Second == 0 {
		return int64(limit), seconds
	}
	return int64(math.Floor(float64(limit) * float64(time.Duration(seconds)*time.Second) / float64(period))), seconds
}

func appendInteger(lines []byte, before string, n int64) []byte {
	return strconv.AppendInt(append(lines, before...), min(max(n, 0), largestInteger), 10)
}

// appendName percent-encodes what a header or a quoted string would not carry as it is.
func appendName(lines []byte, name string) []byte {
	const hexDigits = "0123456789ABCDEF"
	for i := range len(name) {
		b := name[i]
		outerSpace := b == ' ' && (i == 0 || i == len(name)-1)
		if b < ' ' || b > '~' || b == '"' || b == '\\' || b == '%' || outerSpace {
			lines = append(lines, '%', hexDigits[b>>4], hexDigits[b&0xf])
		} else {
			lines = append(lines, b)
		}
	}
	return lines
}

func eachHeader(lines string, set func(name, value string)) {
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(line, ":")
		set(name, strings.TrimSpace(value))
	}
}

// setAll spends two allocations on all the headers, where Header.Set spends two on each.
func setAll(header http.Header, lines []byte) {
	text := string(lines)
	values := make([]string, 0, strings.Count(text, "\n"))
	eachHeader(text, func(name, value string) {
		values = append(values, value)
		n := len(values)
		header[name] = values[n-1 : n : n]
	})
}

func (r Refusal) addTo(header http.Header) {
	var room [usualHeaderBytes]byte
	setAll(header, r.AppendHeaders(append(room[:0], "Cache-Control: no-store\r\n"...)))
}

// addQuota is on the path of admitted requests, so it allocates only the text.
func addQuota(header http.Header, q adaptive.Quota, values *[2]string) {
	var room [usualHeaderBytes / 2]byte
	policy := appendPolicy(room[:0], q)
	text := string(appendRemaining(policy, q))
	values[0], values[1] = text[:len(policy)], text[len(policy):]
	header[policyHeader], header[remainingHeader] = values[:1:1], values[1:]
}
