// Package seldom spaces out a warning that every call could otherwise give.
package seldom

import (
	"sync/atomic"
	"time"
)

// Warning is one kind of line in the log. The zero value is due at once, and is
// safe for concurrent use.
type Warning struct {
	quietUntil atomic.Pointer[time.Time]
}

// Due reports whether the warning may be given, and if so puts off the next by quiet.
func (w *Warning) Due(quiet time.Duration) bool {
	now, until := time.Now(), w.quietUntil.Load()
	if until != nil && now.Before(*until) {
		return false
	}
	next := now.Add(quiet)
	return w.quietUntil.CompareAndSwap(until, &next)
}
