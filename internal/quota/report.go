package quota

// A gateway that holds no lease settles in a call of its own, after the work.

// Report charges a call that was refused to the rules for which it may be such a report: those
// that count tokens, and those that gateways ask for room without being charged.
func (r *Reservation) Report(rules *RuleSet, call Call) {
	r.adjust(rules, call, 1, func(rule *rule) bool { return rule.counts == Tokens || rule.askedForFree.Load() })
}

// Credit gives a call's cost back to the rules that it matches, though never more than is spent.
func (r *Reservation) Credit(rules *RuleSet, call Call) {
	r.adjust(rules, call, -1, func(rule *rule) bool { return rule.counts != Calls })
	r.engine.queues.wakeWaiters(r)
}

func (r *Reservation) adjust(rules *RuleSet, call Call, sign int, applies func(*rule) bool) {
	call.Inherits = func(id uint64, holdsSlots bool) bool { return holdsSlots || !applies(rules.byID[id]) }
	r.listCharges(rules, &call)
	for i := range r.local {
		r.local[i].Cost *= sign
	}
	for i := range r.shared {
		r.shared[i].Cost *= sign
	}
	if r.engine.table.Adjust(r.local); len(r.shared) > 0 {
		r.engine.store.Adjust(r.shared)
	}
}

// noteAskedForFree follows a dry run.
func (r *Reservation) noteAskedForFree() {
	for i := range r.items {
		if asked := r.items[i].limit.rule.askedForFree; !asked.Load() {
			asked.Store(true)
		}
	}
}
