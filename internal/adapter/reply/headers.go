package reply

import (
	"strconv"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/support/roundup"
)

// The headers that a client of adaptived reads. All names here are spelled as the keys of an http.Header.
const (
	DecisionHeader     = "Adaptived-Decision"
	ReasonHeader       = "Adaptived-Reason"
	RetryAfterMsHeader = "Retry-After-Ms"
)

// header is an index in names. A name kept in [Headers] would, once handed on,
// make the compiler move the Buffer to the heap too.
type header uint8

const (
	decision header = iota
	reason
	rule
	retryAfter
	retryAfterMs
	policy
	remaining
	maxHeaders
)

var names = [maxHeaders]string{
	decision: DecisionHeader, reason: ReasonHeader, rule: "Adaptived-Rule",
	retryAfter: "Retry-After", retryAfterMs: RetryAfterMsHeader, policy: "Ratelimit-Policy", remaining: "Ratelimit",
}

// largestInteger is the most that a structured field (RFC 9651) can carry.
const largestInteger = 999_999_999_999_999

// Buffer holds the values of [Headers] on the stack, unless the rule's name is long.
type Buffer [256]byte

// Headers is a list of headers whose values lie end to end in the caller's buffer.
type Headers struct {
	// Values is that buffer, which may have grown.
	Values []byte

	count int
	which [maxHeaders]header
	// The value of header i is Values[bounds[i]:bounds[i+1]].
	bounds [maxHeaders + 1]int
}

// RefusalHeaders returns the headers that [Refusal.SetHeaders] lists. It overwrites buffer.
func RefusalHeaders(buffer []byte, r *Refusal) (h Headers) {
	values := h.add(decision, append(buffer[:0], r.Decision()...))
	values = h.add(reason, append(values, r.Reason...))
	if r.Rule != "" {
		values = h.add(rule, appendName(values, r.Rule))
	}
	if r.CanRetry() {
		values = h.add(retryAfter, appendInteger(values, "", roundup.To(time.Second, r.RetryAfter)))
		if r.Rule != "" {
			values = h.add(retryAfterMs, appendInteger(values, "", roundup.To(time.Millisecond, r.RetryAfter)))
		}
	}
	h.Values = h.addQuota(values, r.Quota)
	return h
}

// QuotaHeaders returns RateLimit-Policy and RateLimit, as in
// draft-ietf-httpapi-ratelimit-headers-11, or none for the zero Quota. It overwrites buffer.
func QuotaHeaders(buffer []byte, q adaptive.Quota) (h Headers) {
	h.Values = h.addQuota(buffer[:0], q)
	return h
}

// add takes what was appended to values since the last header as the value of name.
// It does not store values: a store through h would move a Buffer to the heap.
func (h *Headers) add(name header, values []byte) []byte {
	h.which[h.count], h.bounds[h.count+1] = name, len(values)
	h.count++
	return values
}

func (h *Headers) addQuota(values []byte, q adaptive.Quota) []byte {
	if q.Rule == "" {
		return values
	}
	values = h.add(policy, appendPolicy(values, q))
	return h.add(remaining, appendRemaining(values, q))
}

// Len returns the number of headers.
func (h *Headers) Len() int { return h.count }

// At returns a header whose value is still in the buffer.
func (h *Headers) At(i int) (name string, value []byte) {
	return names[h.which[i]], h.Values[h.bounds[i]:h.bounds[i+1]]
}

// Each calls set for each header. One allocation copies all the values.
func (h *Headers) Each(set func(name, value string)) {
	values := string(h.Values)
	for i := range h.count {
		set(names[h.which[i]], values[h.bounds[i]:h.bounds[i+1]])
	}
}

// AppendLines appends a line "Name: value\r\n" for each header.
func (h *Headers) AppendLines(lines []byte) []byte {
	for i := range h.count {
		name, value := h.At(i)
		lines = append(append(lines, name...), ": "...)
		lines = append(append(lines, value...), "\r\n"...)
	}
	return lines
}

func appendPolicy(value []byte, q adaptive.Quota) []byte {
	value = appendName(append(value, '"'), q.Rule)
	if q.Period == 0 {
		return append(appendInteger(value, `";q=`, int64(q.Limit)), `;qu="concurrent-requests"`...)
	}
	count, seconds := InWholeSeconds(q.Limit, q.Period)
	return appendInteger(appendInteger(value, `";q=`, count), ";w=", seconds)
}

func appendRemaining(value []byte, q adaptive.Quota) []byte {
	value = appendInteger(appendName(append(value, '"'), q.Rule), `";r=`, int64(q.Remaining))
	if q.Reset > 0 && q.Reset != adaptive.Never {
		value = appendInteger(value, ";t=", roundup.To(time.Second, q.Reset))
	}
	return value
}

// InWholeSeconds restates a limit at no higher a rate: 5 in 100 ms is 50 in 1 s.
func InWholeSeconds(limit int, period time.Duration) (count, seconds int64) {
	if seconds = roundup.To(time.Second, period); period%time.Second == 0 {
		return int64(limit), seconds
	}
	return int64(min(float64(limit)*float64(time.Duration(seconds)*time.Second)/float64(period), largestInteger)), seconds
}

func appendInteger(value []byte, before string, n int64) []byte {
	return strconv.AppendInt(append(value, before...), min(max(n, 0), largestInteger), 10)
}

// appendName percent-encodes what a header or a quoted string would not carry as it is.
func appendName(value []byte, name string) []byte {
	const hexDigits = "0123456789ABCDEF"
	for i := range len(name) {
		b := name[i]
		outerSpace := b == ' ' && (i == 0 || i == len(name)-1)
		if b < ' ' || b > '~' || b == '"' || b == '\\' || b == '%' || outerSpace {
			value = append(value, '%', hexDigits[b>>4], hexDigits[b&0xf])
		} else {
			value = append(value, b)
		}
	}
	return value
}
