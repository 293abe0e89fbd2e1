package pace

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/adapter/reply"
)

// A Reset from earliestUnixTime on is a date in this century, and no delay. From a thousand times that, it is in milliseconds.
const earliestUnixTime = 946_684_800

// quotaHeaders lists the sets of separate headers, in canonical form.
var quotaHeaders = [...]struct{ remaining, reset, limit string }{
	{"Ratelimit-Remaining", "Ratelimit-Reset", "Ratelimit-Limit"},
	{"X-Ratelimit-Remaining", "X-Ratelimit-Reset", "X-Ratelimit-Limit"},
	{"X-Rate-Limit-Remaining", "X-Rate-Limit-Reset", "X-Rate-Limit-Limit"},
}

// RetryAfterIn returns the wait that a refusal's headers ask for. It is 0 if they are
// absent, malformed or in the past.
func RetryAfterIn(header http.Header) time.Duration {
	// A wait of a millisecond, rounded up to a second, would leave most of a quota unused.
	if millis, err := strconv.ParseUint(header.Get(reply.RetryAfterMsHeader), 10, 32); err == nil {
		return min(time.Duration(millis)*time.Millisecond, LongestWait)
	}
	value := header.Get("Retry-After")
	if strings.Trim(value, "0123456789") == "" {
		seconds, _ := strconv.ParseUint(value, 10, 32) // the largest, if there are too many digits
		return min(time.Duration(seconds)*time.Second, LongestWait)
	}
	then, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	return min(max(then.Sub(serverTime(header)), 0), LongestWait)
}

// serverTime goes by the server's own clock, which gives the right wait even if it is wrong.
func serverTime(header http.Header) time.Time {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}

// QuotaIn returns the tightest quota in an answer's RateLimit headers.
func QuotaIn(header http.Header) (tightest Quota) {
	for _, line := range header["Ratelimit"] {
		// Draft 7 has one quota, in a dictionary. Later ones have a list, with parameters that draft 12 renames.
		tightest = tightest.tighter(parseQuota(parameter(line, "remaining"), parameter(line, "reset"), parameter(line, "limit"), header))
		for item := range strings.SplitSeq(line, ",") {
			// A quota of bytes or of calls at once is no count of calls.
			if policy := policyOf(item, header); parameter(policy, "qu") == "" || parameter(policy, "qu") == `"requests"` {
				remaining, reset := cmp.Or(parameter(item, "r"), parameter(item, "a")), cmp.Or(parameter(item, "t"), parameter(item, "w"))
				tightest = tightest.tighter(parseQuota(remaining, reset, parameter(policy, "q"), header))
			}
		}
	}
	for _, names := range quotaHeaders {
		if remaining := header[names.remaining]; len(remaining) > 0 {
			// Early drafts list the policies after the limit.
			limit, _, _ := strings.Cut(header.Get(names.limit), ",")
			tightest = tightest.tighter(parseQuota(remaining[0], header.Get(names.reset), limit, header))
		}
	}
	return tightest
}

func (q Quota) tighter(other Quota) Quota {
	if other.Reset > 0 && (q.Reset == 0 || cmp.Or(cmp.Compare(other.Remaining, q.Remaining), cmp.Compare(q.Reset, other.Reset)) < 0) {
		return other
	}
	return q
}

// policyOf returns the item of RateLimit-Policy that has the name of an item of RateLimit, or "".
func policyOf(item string, header http.Header) string {
	for _, line := range header["Ratelimit-Policy"] {
		for policy := range strings.SplitSeq(line, ",") {
			if nameOf(policy) == nameOf(item) {
				return policy
			}
		}
	}
	return ""
}

func nameOf(item string) string {
	name, _, _ := strings.Cut(item, ";")
	return strings.TrimSpace(name)
}

// parameter returns the value of the last name=value in a structured field, or "".
func parameter(field, name string) (value string) {
	for field != "" {
		end := strings.IndexAny(field, ",;")
		if end < 0 {
			end = len(field)
		}
		if key, v, _ := strings.Cut(strings.TrimSpace(field[:end]), "="); key == name {
			value = v
		}
		field = field[min(end+1, len(field)):]
	}
	return value
}

func parseQuota(remaining, reset, limit string, header http.Header) Quota {
	calls, seconds := parseNumber(remaining), parseNumber(reset)
	if calls < 0 || seconds < 0 {
		return Quota{}
	}
	if seconds >= 1000*earliestUnixTime {
		seconds /= 1000
	}
	if seconds >= earliestUnixTime {
		// Date is rounded down to a second, so our own clock is better while the two agree.
		now, date := time.Now(), serverTime(header)
		if ahead := now.Sub(date); ahead < 0 || ahead > time.Second {
			now = date
		}
		seconds -= float64(now.UnixMicro()) / 1e6
	}
	return Quota{Remaining: count(calls), Reset: duration(min(max(seconds, 0), LongestWait.Seconds())), Limit: count(parseNumber(limit))}
}

// parseNumber returns -1 for anything but digits with an optional fraction.
func parseNumber(text string) float64 {
	if text == "" || strings.Trim(text, "0123456789.") != "" {
		return -1
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return -1
	}
	return n
}

func count(n float64) int { return int(min(max(n, 0), math.MaxInt32)) }

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
