// Package lease times a hold that must end even if its holder never reports back.
package lease

import (
	"math"
	"time"
)

// Timer times one lease after another, without allocating. Its owner guards it
// with a lock.
type Timer struct {
	timer *time.Timer
	// deadline is zero while the Timer is stopped.
	deadline time.Time
}

// NewTimer returns a stopped Timer. onTimeout runs on a goroutine of its own. It
// must take the owner's lock and check [Timer.Expired], because it may have been
// started for an earlier lease.
func NewTimer(onTimeout func()) Timer {
	timer := time.AfterFunc(math.MaxInt64, onTimeout)
	timer.Stop()
	return Timer{timer: timer}
}

// Start begins a lease that lasts for ttl.
func (t *Timer) Start(ttl time.Duration) {
	t.deadline = time.Now().Add(ttl)
	t.timer.Reset(ttl)
}

// Stop keeps the present lease from expiring.
func (t *Timer) Stop() {
	t.deadline = time.Time{}
	t.timer.Stop()
}

// Expired reports whether the present lease has run out.
func (t *Timer) Expired() bool { return !t.deadline.IsZero() && !time.Now().Before(t.deadline) }
