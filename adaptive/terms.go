package adaptive

import (
	"cmp"
	"time"
)

// Terms is how the policy and the mode treat a call. It is for an adapter that
// holds calls back for a reason of its own, such as a server's rate limit.
type Terms struct {
	// Enforced is false for a call that must not be held back: one that is exempt,
	// in [Observe] mode, or invalid.
	Enforced bool
	// Priority is the call's own, or else its resource's.
	Priority Priority
	// MaxWait is about the longest that [Limiter.Admit] would keep it waiting for a slot.
	MaxWait time.Duration
}

// Terms returns the terms of a call. It counts and charges nothing.
func (l *Limiter) Terms(r Request) Terms {
	if r.validate() != nil {
		return Terms{}
	}
	var d Decision
	c := l.config.Load()
	c.classify(&r, &d)
	return Terms{
		Enforced: !d.entry.exempt && d.mode != Observe,
		Priority: r.Priority,
		MaxWait:  cmp.Or(d.entry.maxWait, l.settings.maxWait, c.law.Allowance),
	}
}

// Withdraw is [Decision.Done] for an admitted call that will not be made after all.
// It counts as [Ignored], and the rules get their charges back.
func (d Decision) Withdraw() {
	d.report(Ignored)
	d.lease.Withdraw()
}
