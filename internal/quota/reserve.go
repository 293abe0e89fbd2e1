package quota

import (
	"context"
	"errors"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// Policy is what is in force for one call.
type Policy struct {
	Rules *RuleSet
	// Observe says that a refusal will not be enforced, so the call must not wait.
	Observe bool
	// DegradeAll degrades the call whatever the rule that refuses it asks.
	DegradeAll bool
	// Replaced is closed when another Policy is in force.
	Replaced <-chan struct{}
}

// Call is what a Reservation is made for. The engine keeps no reference to it.
type Call struct {
	// Requests are matched one by one, and charged all or none.
	Requests []Request
	// Limits has an entry for each of the first requests, or for none.
	Limits []OwnLimit
	Options
	// Inherits reports whether a call around this one has met a rule, which then
	// does not apply again. It is nil if there is no such call.
	Inherits func(ruleID uint64, holdsSlots bool) bool
	// CurrentPolicy is called after each wait.
	CurrentPolicy func() Policy
}

func (c *Call) skips(r *rule) bool { return c.Inherits != nil && c.Inherits(r.id, r.holdsSlots) }

// Options changes how a call is charged.
type Options struct {
	// NoFeedback marks a call whose end will not be reported. It needs a free slot in
	// each concurrency rule, but does not hold it.
	NoFeedback bool
	// DryRun checks for room and charges nothing.
	DryRun bool
	// DeadlineFallback says that the context's deadline is a gateway's, which needs an
	// answer by then. A call that still waits for a rule is refused, and one that waits
	// for the store is decided as in an outage.
	DeadlineFallback bool
	// Patient makes the call wait for a limit that would refuse it, with no regard to max_wait.
	Patient bool
}

// Reserve charges a call to the rules that match it, after a wait if they ask for
// one. Its only error is the context's.
func (r *Reservation) Reserve(ctx context.Context, p Policy, call *Call) (Answer, error) {
	if r.listCharges(p.Rules, call); len(r.items) == 0 {
		return Answer{}, nil
	}
	if call.DryRun {
		r.noteAskedForFree()
	}
	r.engine.queues.setCostAhead(r)
	ok := r.charge(ctx, time.Time{}, call.Options)
	if !ok && r.mayWait && !p.Observe && (call.DeadlineFallback || ctx.Err() == nil) {
		var err error
		ok, err = r.wait(ctx, &p, call)
		if err != nil && (!call.DeadlineFallback || !errors.Is(err, context.DeadlineExceeded)) {
			return Answer{}, err
		}
	}
	if ok {
		return Answer{Quota: r.countPassed()}, nil
	}
	// The store refuses a call whose context ends while it is being asked.
	if (r.askedStore || r.mayWait) && !call.DeadlineFallback && ctx.Err() != nil {
		return Answer{}, ctx.Err()
	}
	// A shared rule may keep the call away for longer than the local one that refused it.
	if r.recalled = !r.askedStore && len(r.shared) > 0; r.recalled {
		r.engine.store.Recall(r.shared)
	}
	answer := r.refusedAnswer(r.refusalOfCall(), p.DegradeAll)
	r.countRefused(answer.Degrade)
	r.tightest = answer.Quota
	return answer, nil
}

// Peek finds what the local rules would say to a call, for [Reservation.AnswerFor].
func (r *Reservation) Peek(rules *RuleSet, call *Call) {
	r.listCharges(rules, call)
	r.peekLocal()
}

func (r *Reservation) peekLocal() (ok bool) { return r.engine.table.PeekAt(time.Now(), r.local) }

// charge makes every charge or none, as of at unless that is zero. The local rules
// go first, so that what they refuse never reaches the store.
func (r *Reservation) charge(ctx context.Context, at time.Time, o Options) (ok bool) {
	e := r.engine
	// Taking a slot and giving it back would keep others out for a round trip to the store.
	if o.NoFeedback && r.holdsSlots {
		for i := range r.items {
			it := &r.items[i]
			r.chargeOf(it).DryRun = it.limit.rule.holdsSlots
		}
	}
	// A call to a full shared concurrency rule still costs a round trip. A flood of
	// those would keep the local rules full meanwhile, so they are charged there last.
	storeFirst := !o.DryRun && at.IsZero() && r.mayLackSharedSlot()
	switch {
	case o.DryRun || storeFirst:
		ok = r.peekLocal()
	case at.IsZero():
		ok = len(r.local) == 0 || e.table.Take(r.local)
	default:
		ok = e.table.TakeAt(at, r.local)
	}
	if r.askedStore = ok && len(r.shared) > 0; !r.askedStore {
		return ok
	}
	for i := range r.shared {
		r.shared[i].DeadlineFallback = o.DeadlineFallback
	}
	if o.DryRun {
		return e.store.Peek(ctx, r.shared)
	}
	if ok = e.store.Take(ctx, r.shared); !ok {
		// No shared slot was freed. Waking those that wait for one would wake this very call.
		e.table.Refund(r.local)
		e.queues.wakeSlotWaiters(r, false)
	} else if storeFirst {
		if ok = e.table.Take(r.local); !ok {
			r.refundCharges()
		}
	}
	return ok
}

// mayLackSharedSlot reports whether a shared concurrency rule was full when the
// store last heard of it. It is false if the call has no local charges.
func (r *Reservation) mayLackSharedSlot() bool {
	if !r.holdsSlots || len(r.local) == 0 || len(r.shared) == 0 {
		return false
	}
	r.engine.store.Recall(r.shared)
	for i := range r.shared {
		if c := &r.shared[i]; !c.Result.OK && c.Role == keytable.Enforced && isSlot(c) {
			return true
		}
	}
	return false
}

func isSlot(c *keytable.Charge) bool {
	return c.Limit.Spec().Algorithm == ratelimit.ConcurrencyAlgorithm
}

// Refund gives back every charge, for a call that a later layer has refused. It
// returns the quota that Reserve reported, as it is after the refund.
func (r *Reservation) Refund() Quota {
	for i := range r.items {
		it := &r.items[i]
		if c := r.chargeOf(it); it.limit == r.tightest.limit && c.Result.Remaining == r.tightest.Remaining && (c.Made || c.DryRun && c.Result.OK) {
			r.tightest.Remaining = remainingBefore(c)
			break
		}
	}
	r.refundCharges()
	return r.tightest
}

// refundSlots gives back the slots in concurrency rules, and lets the other charges stand.
func (r *Reservation) refundSlots() {
	for i := range r.local {
		if isSlot(&r.local[i]) {
			r.engine.table.Refund(r.local[i : i+1])
		}
	}
	for i := range r.shared {
		if isSlot(&r.shared[i]) {
			r.engine.store.Refund(r.shared[i : i+1])
		}
	}
	r.engine.queues.wakeSlotWaiters(r, r.askedStore)
}

func (r *Reservation) refundCharges() {
	r.engine.table.Refund(r.local)
	if r.askedStore {
		r.engine.store.Refund(r.shared)
	}
	r.engine.queues.wakeSlotWaiters(r, r.askedStore)
}

// countPassed counts a call that passed, and returns its tightest quota.
func (r *Reservation) countPassed() (tightest Quota) {
	result := passed
	for i := range r.items {
		it := &r.items[i]
		if c := r.chargeOf(it); !c.Result.OK {
			result = shadowed
		} else if it.limit.onLimit != Shadow {
			tightest = tightest.Tighter(Quota{it.limit, c.Result.Remaining, c.Reset})
		}
		if i+1 == len(r.items) || !r.items[i+1].repeats {
			r.count(it, result)
			result = passed
		}
	}
	r.tightest = tightest
	return tightest
}

func (r *Reservation) countRefused(degrade bool) {
	result, counted := refused, false
	if degrade {
		result = degraded
	}
	for i := range r.items {
		it := &r.items[i]
		if counted = counted && it.repeats; !counted && r.refuses(it) {
			r.count(it, result)
			counted = true
		}
	}
}
