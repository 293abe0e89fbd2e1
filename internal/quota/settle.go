package quota

import (
	"slices"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// A call is charged its estimate before it runs, so that calls in parallel cannot overrun a
// quota. Settling then moves each charge to what the call turned out to cost. What it gives
// back comes from when the call was charged. What it adds counts from now, and needs no room.

// settlement is what has been settled of a call so far.
type settlement struct {
	// added has, for each local and then each shared charge, the cost added since it was made.
	added []int
	// stated says that the cost has been given, so that no count of tokens replaces it.
	stated bool
	// changes is room for what is sent to the table or the store.
	changes []keytable.Charge
}

// Settle replaces the call's charges in the rules that count its cost or its tokens.
func (l Lease) Settle(cost int) {
	l.whileLive(func(r *Reservation) {
		r.settlement.stated = true
		r.settle(cost, false, func(rule *rule) bool { return rule.counts != Calls })
	})
}

// SettleTokens is Settle for only the rules that count tokens. It does nothing after a Settle.
func (l Lease) SettleTokens(tokens int) {
	l.whileLive(func(r *Reservation) {
		r.settle(tokens, false, func(rule *rule) bool { return rule.counts == Tokens && !r.settlement.stated })
	})
}

// Answered gives back, for good, the charges of the rules that refund an HTTP status.
func (l Lease) Answered(status int) {
	if status != failure {
		l.refundFor(status)
	}
}

// Failed is Answered for a call that failed.
func (l Lease) Failed() { l.refundFor(failure) }

func (l Lease) refundFor(answer int) {
	if l.mayRefund {
		l.whileLive(func(r *Reservation) { r.settle(0, true, func(rule *rule) bool { return rule.refund.has(answer) }) })
	}
}

// whileLive calls use unless the call has ended. An end that comes meanwhile waits for it.
func (l Lease) whileLive(use func(*Reservation)) {
	if l.reservation == nil {
		return
	}
	s := &l.reservation.lease
	s.users.Add(1)
	defer s.users.Add(-1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.Live() {
		use(l.reservation)
	}
}

// settle brings the charges of some rules to cost. If final is set, they are never settled again.
func (r *Reservation) settle(cost int, final bool, applies func(*rule) bool) {
	s, count := &r.settlement, len(r.local)+len(r.shared)
	if len(s.added) == 0 {
		s.added = slices.Grow(s.added, count)[:count]
		clear(s.added)
	}
	gaveBack := false
	for side, charges := range [...][]keytable.Charge{r.local, r.shared} {
		// A store needs all the periods of a rule side by side, changed or not.
		s.changes = append(append(s.changes[:0], charges...), charges...)
		adjustments, refunds, added := s.changes[:len(charges)], s.changes[len(charges):], s.added[side*len(r.local):]
		for i := range charges {
			c := &charges[i]
			adjustments[i].Cost, refunds[i].Made = 0, false
			if !c.Made || isSlot(c) || !applies(r.rules.byID[c.Group]) {
				continue
			}
			gaveBack = gaveBack || cost < c.Cost+added[i]
			adjustments[i].Cost, refunds[i].Cost, refunds[i].Made = max(cost-c.Cost, 0)-added[i], c.Cost-cost, cost < c.Cost
			added[i], c.Cost, c.Made = added[i]+adjustments[i].Cost, min(c.Cost, cost), !final
		}
		if side == 0 {
			r.engine.table.Adjust(adjustments)
			r.engine.table.Refund(refunds)
		} else if len(charges) > 0 {
			r.engine.store.Adjust(adjustments)
			r.engine.store.Refund(refunds)
		}
	}
	if gaveBack {
		r.engine.queues.wakeWaiters(r)
	}
}

// CountsTokens reports whether a request meets a rule that counts tokens.
func (e *Engine) CountsTokens(rules *RuleSet, request *Request) bool {
	r := e.Begin()
	defer r.Release()
	requests := [1]Request{*request}
	r.Resolve(rules, &requests[0])
	r.listCharges(rules, &Call{Requests: requests[:]})
	return slices.ContainsFunc(r.items, func(it item) bool { return it.limit.rule.counts == Tokens })
}
