package adaptive

import (
	"context"
	"errors"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/circuit"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/routes"
	"github.com/adaptived/adaptived/internal/quota"
	"github.com/adaptived/adaptived/internal/ratelimit"
)

// The reasons for refusing a call.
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
const Never = ratelimit.Never

// Outcome is how an admitted call ended.
type Outcome = breaker.Outcome

const (
	// Success is a call that the service answered, even if only to say that
	// the caller made a mistake.
	Success = breaker.Success
	// Failure is a call that the service failed. It counts against the route's breaker.
	Failure = breaker.Failure
	// Ignored is a call that says nothing of the resource's health, such as
	// one that its caller gave up on.
	Ignored = breaker.Ignored
)

// Decision is the answer to one call. It may be copied.
type Decision struct {
	// RetryAfter is how long a call that was refused should stay away, or [Never].
	RetryAfter time.Duration
	// Rule names the rule that refused the call, if one did.
	Rule string
	// Remaining is what is left of the tightest rule that matched, if one did.
	Remaining int
	// Degrade says that the call was refused but may be given a fallback.
	Degrade bool

	prefersDegrade bool
	// nested says that the call shares another's slot.
	nested bool
	mode   Mode

	entry    *resourceEntry
	route    *routes.Route
	tightest quota.Quota

	gatePermit    gate.Permit
	breakerPermit breaker.Permit
	lease         quota.Lease
}

// Quota describes one rule's limit on a call.
type Quota struct {
	Rule string
	// Limit is the cost allowed in each Period, or at once if Period is 0.
	Limit  int
	Period time.Duration
	// Months is 0 unless the limit is by the calendar's. Period is then the length of the present ones.
	Months    int
	Remaining int
	// Reset is the time until the whole quota is back or, if it refused the call,
	// until the call would pass. It is 0 if that is unknown, and may be [Never].
	Reset time.Duration
}

// Quota returns the rule that refused the call, or else the one with the least
// left. Rules that only shadow are left out.
func (d Decision) Quota() (q Quota, ok bool) { return describeQuota(d.tightest) }

func describeQuota(q quota.Quota) (_ Quota, ok bool) {
	if q.Rule() == "" {
		return Quota{}, false
	}
	spec := q.Spec()
	if spec.Calendar.Months > 0 {
		start, end := spec.Calendar.Window(time.Now(), spec.Period)
		spec.Period = end.Sub(start)
	}
	return Quota{Rule: q.Rule(), Limit: spec.Limit, Period: spec.Period, Months: spec.Calendar.Months, Remaining: q.Remaining, Reset: max(q.Reset, 0)}, true
}

func (d *Decision) setQuota(q quota.Quota) { d.tightest, d.Remaining = q, q.Remaining }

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

// Done reports how an admitted call ended and frees its slots. A second Done,
// on d or on a copy of it, does nothing; nor does one after a refusal.
func (d Decision) Done(outcome Outcome) { d.end(outcome) }

func (d *Decision) end(outcome Outcome) {
	d.report(outcome)
	d.lease.End()
}

// Answered is for a call that goes on after its answer has begun, without using
// the service, such as a WebSocket. See also [Decision.Stream]. It reports the outcome and frees the call's slot in the adaptive
// limit. Its slots in concurrency rules are held until [Decision.Done].
func (d Decision) Answered(outcome Outcome) { d.report(outcome) }

func (d *Decision) report(outcome Outcome) {
	if outcome == Failure {
		d.lease.Failed()
	}
	if outcome > Ignored || outcome == Failure && d.gatePermit.Excused() {
		outcome = Ignored
	}
	latency, first := d.gatePermit.DoneTimed(outcome)
	if !first {
		return
	}
	d.breakerPermit.Done(outcome)
	d.route.CountOn(routes.Succeeded+routes.Event(outcome), d.gatePermit.Stripe())
	if latency > 0 && outcome == Success {
		d.route.Time(latency)
	}
}

// HoldsSlots reports whether the call holds a slot in a concurrency rule.
func (d Decision) HoldsSlots() bool { return d.lease.HoldsSlots() }

// WatchCaller is for a call that has a fallback. If ctx is canceled after half a
// second or more, while no call to the resource succeeds, the call counts against
// the breaker at once, so that a resource that hangs gets its fallback. With
// atDeadline the same goes for the deadline of ctx: set it if a call that passes
// its deadline is reported as [Ignored]. Call stop before [Decision.Done].
// [Do], the middleware and the gRPC server interceptor do this themselves.
func (d Decision) WatchCaller(ctx context.Context, atDeadline bool) (stop func()) {
	return circuit.WatchCaller(ctx, d.breakerPermit, atDeadline)
}

// Keep promises that [Decision.Done] will be called, so the call's slots in
// concurrency rules do not lapse at the lease timeout.
func (d Decision) Keep() { d.lease.Keep() }

// hasCheaperAnswer reports whether the policy or the mode would degrade the call
// if the adaptive limit or the breaker refused it.
func (d *Decision) hasCheaperAnswer() bool {
	return d.mode == Lenient || d.mode != Strict && d.entry.fallback != nil
}

func (d *Decision) refuseByRule(a quota.Answer) {
	d.Rule, d.RetryAfter, d.Degrade, d.prefersDegrade = a.Rule(), a.Reset, a.Degrade, a.Degrade
}

// refuse records a refusal by the adaptive limit or the breaker.
func (d *Decision) refuse(retryAfter time.Duration) {
	d.RetryAfter, d.Degrade, d.prefersDegrade = retryAfter, d.mode != Strict, d.hasCheaperAnswer()
}
