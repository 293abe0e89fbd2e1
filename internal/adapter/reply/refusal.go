// Package reply says what a caller is told of a decision: a refusal's status and
// headers, and the RateLimit headers. Every interface uses it, so that they agree.
package reply

import (
	"errors"
	"net/http"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// PlainText is the content type of a refusal's text, and of a fallback that names none.
const PlainText = "text/plain; charset=utf-8"

// Refusal says why a request was refused. It is public as adaptivehttp.Refusal,
// and so are its fields and methods.
type Refusal struct {
	// Status is 429 for a rule, 400 for an invalid request, and otherwise 503.
	Status int
	// Reason is "rule", "overload", "breaker" or "invalid". A context that
	// ended before there was a slot is "overload".
	Reason string
	// Rule names the rule that refused the request, if one did.
	Rule string
	// RetryAfter is how long the client should stay away, or [adaptive.Never].
	RetryAfter time.Duration
	// Quota is that of the tightest rule that matched, or zero if none did.
	Quota adaptive.Quota
	// Degraded says that the request gets a fallback.
	Degraded bool
	// Err is the error from [adaptive.Limiter.Admit].
	Err error
}

// RefusalOf translates what [adaptive.Limiter.Admit] returned for a call that
// it refused.
func RefusalOf(d adaptive.Decision, err error) Refusal {
	r := Refusal{Status: http.StatusServiceUnavailable, Reason: "overload", Rule: d.Rule, RetryAfter: d.RetryAfter, Err: err}
	r.Quota, _ = d.Quota()
	switch {
	case errors.Is(err, adaptive.ErrOverloaded):
	case errors.Is(err, adaptive.ErrBreakerOpen):
		r.Reason = "breaker"
	case errors.Is(err, adaptive.ErrLimited):
		r.Status, r.Reason = http.StatusTooManyRequests, "rule"
	case errors.Is(err, adaptive.ErrInvalidRequest):
		r.Status, r.Reason = http.StatusBadRequest, "invalid"
	}
	return r
}

// Decision returns "degrade" if the request gets a fallback, and otherwise "refuse".
func (r Refusal) Decision() string {
	if r.Degraded {
		return "degrade"
	}
	return "refuse"
}

// CanRetry reports whether the same request may pass later.
func (r Refusal) CanRetry() bool {
	return r.Status != http.StatusBadRequest && r.RetryAfter != adaptive.Never
}

// SetHeaders calls set for each of Adaptived-Decision, Adaptived-Reason,
// Adaptived-Rule if a rule refused, Retry-After unless a retry is of no use, and
// the RateLimit headers if a rule matched. Retry-After is in whole seconds,
// rounded up, and at least 1. A rule's wait is also in Retry-After-Ms.
func (r Refusal) SetHeaders(set func(name, value string)) {
	var buffer Buffer
	headers := RefusalHeaders(buffer[:0], &r)
	headers.Each(set)
}

// AppendHeaders appends a line "Name: value\r\n" for each header of [Refusal.SetHeaders].
func (r Refusal) AppendHeaders(lines []byte) []byte {
	var buffer Buffer
	headers := RefusalHeaders(buffer[:0], &r)
	return headers.AppendLines(lines)
}
