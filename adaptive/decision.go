package adaptive

import (
	"errors"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/limiters"
)

// The reasons for turning a call away.
var (
	ErrLimited     = errors.New("adaptive: a rule's limit is reached")
	ErrOverloaded  = errors.New("adaptive: the service is overloaded")
	ErrBreakerOpen = errors.New("adaptive: the resource's circuit breaker is open")
)

func isRefusal(err error) bool {
	return errors.Is(err, ErrLimited) || errors.Is(err, ErrOverloaded) || errors.Is(err, ErrBreakerOpen)
}

// Never is the RetryAfter of a call that cannot pass under the present policy.
// It is the largest Duration, so test for it before adding to RetryAfter.
const Never = limiters.Never

// Outcome is how an admitted call ended.
type Outcome = breaker.Outcome

const (
	// Success is a call that the service answered, even if only to say that
	// the caller made a mistake.
	Success = breaker.Success
	// Failure is a call that the service failed. It counts against the resource's breaker.
	Failure = breaker.Failure
	// Ignored is a call that says nothing of the resource's health, such as
	// one that its caller gave up on.
	Ignored = breaker.Ignored
)

// Decision is the answer to one call. It may be copied.
type Decision struct {
	// RetryAfter is how long a call that was turned away should stay away, or [Never].
	RetryAfter time.Duration
	// Rule names the rule that refused the call, if one did.
	Rule string
	// Remaining is what is left of the tightest rule that matched, if one did.
	Remaining int
	// Degrade says that the call was turned away but may be given a fallback.
	Degrade bool

	prefersDegrade bool
	// nested says that the call shares another's place.
	nested bool
	mode   Mode

	entry    *resourceEntry
	tightest *clause
	reset    time.Duration

	pass   gate.Permit
	permit breaker.Permit
	bill   billRef
}

// Quota describes one rule's limit on a call.
type Quota struct {
	Rule string
	// Limit is the cost allowed in each Period, or at once if Period is 0.
	Limit     int
	Period    time.Duration
	Remaining int
	// Reset is the time until the whole quota is back or, if it refused the call,
	// until the call would pass. It is 0 if that is unknown, and may be [Never].
	Reset time.Duration
}

func (c *clause) describe(remaining int, reset time.Duration) Quota {
	spec := c.quota.Spec()
	return Quota{Rule: c.rule.name, Limit: spec.Limit, Period: spec.Period, Remaining: remaining, Reset: max(reset, 0)}
}

// Quota returns the rule that refused the call, or else the one with the least
// left. Rules that only shadow are left out.
func (d Decision) Quota() (q Quota, ok bool) {
	if d.tightest == nil {
		return q, false
	}
	return d.tightest.describe(d.Remaining, d.reset), true
}

// Fallback returns the policy's answer for the resource when it is degraded, or nil.
// Do not write through the pointer.
func (d Decision) Fallback() *degrade.Response {
	if d.entry == nil {
		return nil
	}
	return d.entry.fallback
}

// PrefersDegrade reports that the policy or the mode asks for this call to be
// degraded: by a rule, the lenient mode, or a fallback for the resource. Degrade
// alone only permits it.
func (d Decision) PrefersDegrade() bool { return d.prefersDegrade }

// Exempt reports that the policy exempts the resource, so the call holds nothing.
func (d Decision) Exempt() bool { return d.entry != nil && d.entry.exempt }

// Done reports how an admitted call ended and frees its places. A second Done,
// on d or on a copy of it, does nothing; nor does one after a refusal.
func (d Decision) Done(outcome Outcome) { d.end(outcome) }

func (d *Decision) end(outcome Outcome) {
	d.report(outcome)
	if d.bill.bill != nil {
		d.bill.end()
	}
}

// Answered is for a call that goes on after its answer has begun, such as a
// stream. It reports the outcome and frees the call's place in the adaptive
// limit. Its places in concurrency rules are held until [Decision.Done].
func (d Decision) Answered(outcome Outcome) { d.report(outcome) }

func (d *Decision) report(outcome Outcome) {
	if outcome > Ignored || outcome == Failure && d.pass.Excused() {
		outcome = Ignored
	}
	if d.pass.Done(outcome) {
		d.permit.Done(outcome)
	}
}

// Keep promises that [Decision.Done] will be called, so the call's places in
// concurrency rules do not lapse at the lease timeout.
func (d Decision) Keep() { d.bill.keep() }

// hasCheaperAnswer reports whether the policy or the mode would degrade the call
// if the adaptive limit or the breaker turned it away.
func (d *Decision) hasCheaperAnswer() bool {
	return d.mode == Lenient || d.mode != Strict && d.entry.fallback != nil
}

// overlook is for a refusal that is only observed.
func (d *Decision) overlook() {
	d.Rule, d.RetryAfter, d.Degrade, d.prefersDegrade = "", 0, false, false
}

// turnAway is for the adaptive limit and the breaker.
func (d *Decision) turnAway(retryAfter time.Duration) {
	d.RetryAfter, d.Degrade, d.prefersDegrade = retryAfter, d.mode != Strict, d.hasCheaperAnswer()
}
