package pace

import (
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// Kind is what an answer says of the server's limits.
type Kind uint8

// The kinds of answer.
const (
	// Unknown says nothing, like a call that was canceled or could not connect.
	Unknown Kind = iota
	// Accepted got past the limits and was served.
	Accepted
	// Failed got past the limits, and then failed.
	Failed
	// Limited is a 429 or RESOURCE_EXHAUSTED.
	Limited
	// Unavailable is a 503 or a server's UNAVAILABLE, which may be a limit or a failure.
	Unavailable
	// CutOff is the refusal of a server that says its breaker is open. Only its RetryAfter counts.
	CutOff
)

// Answer is what a server said to a call.
type Answer struct {
	Kind Kind
	// RetryAfter is the wait that a refusal asks for, or 0.
	RetryAfter time.Duration
	Quota      Quota
}

// Quota says that Remaining more calls may come before Reset has passed. The zero Quota says nothing.
type Quota struct {
	Remaining int
	Reset     time.Duration
	// Limit is the whole quota, or 0 if it is not told.
	Limit int
}

func (q Quota) isSpent() bool { return q.Reset > 0 && q.Remaining == 0 }

// LongestWait keeps one mistaken header from stopping the calls to a server for days.
const LongestWait = 5 * time.Minute

// Refuses reports whether the server turned the call away.
func (a Answer) Refuses() bool { return a.Kind >= Limited }

// wait is how long a refusal says that calls should stay away, or 0.
func (a Answer) wait() time.Duration {
	if a.RetryAfter <= 0 && a.Quota.isSpent() {
		return a.Quota.Reset
	}
	return max(a.RetryAfter, 0)
}

// cause is the error for the calls that a holds back.
func (a Answer) cause() error {
	if a.Kind > Limited {
		return adaptive.ErrOverloaded
	}
	return adaptive.ErrLimited
}

// hold is why a call may not go yet, and for how long. The zero hold lets it go.
type hold struct {
	cause error
	wait  time.Duration
}
