package hiddenlimit

import (
	"cmp"
	"net/http"
	"strconv"
	"time"
)

// Hint is what an API's headers tell of its limit. The zero Hint is nothing.
type Hint string

// The hints. Both are in whole seconds, rounded up.
const (
	RetryAfter Hint = "Retry-After"
	RateLimit  Hint = "RateLimit headers"
)

// ServeHTTP answers a call.
func (a *API) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	answer := a.Call()
	reset := strconv.Itoa(int(answer.Reset / time.Second))
	if a.spec.Hint == RateLimit {
		w.Header().Set("RateLimit-Limit", strconv.Itoa(answer.Limit))
		w.Header().Set("RateLimit-Remaining", strconv.Itoa(answer.Remaining))
		w.Header().Set("RateLimit-Reset", reset)
	}
	if answer.Accepted {
		return
	}
	if a.spec.Hint == RetryAfter {
		w.Header().Set("Retry-After", reset)
	}
	w.WriteHeader(cmp.Or(a.spec.Status, http.StatusTooManyRequests))
}
