package quota

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/internal/quota/match"
)

// The errors of a reset that was asked for wrongly.
var (
	ErrUnknownRule = errors.New("the policy has no such rule")
	ErrNoQuota     = errors.New("there is no quota to reset")
)

// Reset gives back all that a request's caller has spent of the named rule, whether or not the
// request matches it.
func (e *Engine) Reset(ctx context.Context, rules *RuleSet, name string, request Request) error {
	i := slices.IndexFunc(rules.rules, func(r *rule) bool { return r.name == name })
	if i < 0 {
		return fmt.Errorf("%w: %.60q", ErrUnknownRule, name)
	}
	of, r := rules.rules[i], &Reservation{engine: e}
	counting := slices.IndexFunc(of.limits, func(l limit) bool { return l.amount != nil && l.amount.Spec().Limit > 0 })
	if of.holdsSlots || counting < 0 {
		return fmt.Errorf("%w: rule %q counts nothing over time", ErrNoQuota, name)
	}
	hasKey := request.Key != ""
	if listed := r.Resolve(rules, &request); rules.keys != nil && hasKey && !listed && !request.Address.IsValid() {
		return fmt.Errorf("%w: the key is not listed, so give its client's address", ErrNoQuota)
	}
	s := subject{Request: &request}
	if request.Address.IsValid() {
		_, s.addressKey = r.nameAddress(request.Address)
	}
	if absent := of.absentDimensions(&s, byKey); len(absent) > 0 {
		return fmt.Errorf("%w: rule %q also goes by %s, which was not given", ErrNoQuota, name, strings.Join(absent, " and "))
	}
	// A call under any one limit is charged in all the rule's periods.
	alone := *rules
	alone.rules, alone.index, request.Preflight = []*rule{of.withOnly(of.limits[counting])}, match.NewMatcher([]match.Selector{{}}), false
	r.listCharges(&alone, &Call{Requests: []Request{request}})
	defer e.queues.wakeWaiters(r)
	if of.shared {
		return e.store.Reset(ctx, r.shared)
	}
	e.table.Clear(r.local)
	return nil
}
