package adaptivehttp

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// Refusal says, in HTTP's terms, why a request was turned away.
type Refusal struct {
	// Status is 429 for a rule, 400 for an invalid request, and otherwise 503.
	Status int
	// Reason is "rule", "overload", "breaker" or "invalid". A context that
	// ended before there was a place is "overload".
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
// it turned away. It lets other servers refuse as [Handler] does.
func RefusalOf(d adaptive.Decision, err error) Refusal {
	r := Refusal{Status: http.StatusServiceUnavailable, Reason: "overload", Rule: d.Rule, RetryAfter: d.RetryAfter, Err: err}
	if quota, matched := d.Quota(); matched {
		r.Quota = quota
	}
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

func writeAsText(w http.ResponseWriter, _ *http.Request, r Refusal) {
	var text string
	switch r.Reason {
	case "invalid":
		http.Error(w, r.Err.Error(), r.Status)
		return
	case "rule":
		text = "too many requests; try again later\n"
		if !r.CanRetry() {
			text = "a rule does not allow this request\n"
		}
	case "breaker":
		text = "this resource keeps failing; try again later\n"
	default:
		text = "the service is overloaded; try again later\n"
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(r.Status)
	_, _ = io.WriteString(w, text) // fails only when the client has gone
}

// WasTurnedAway reports whether an answer's headers say that a limiter refused or
// degraded the call. No work was done, so it is neither a success nor a failure.
func WasTurnedAway(header http.Header) bool { return reasonIn(header) != "" }

func reasonIn(header http.Header) string {
	if lines := header["Adaptived-Reason"]; len(lines) > 0 {
		return lines[0]
	}
	return ""
}
