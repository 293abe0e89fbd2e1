package adaptive

import (
	"context"
	"slices"

	"github.com/adaptived/adaptived/internal/circuit"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/quota"
)

// parentCall is the context of an admitted call. Its key is the call's Limiter.
type parentCall struct {
	context.Context
	limiter *Limiter
	permit  gate.Permit
	// nested says that the call has no slot of its own to pass on.
	nested  bool
	breaker *circuit.Circuit
	// rules is nil if the call met none.
	rules *rulesMet
}

type rulesMet struct {
	// ids is sorted.
	ids   []uint64
	lease quota.Lease
}

func (p *parentCall) Value(key any) any {
	if l, ok := key.(*Limiter); ok && l == p.limiter {
		return p
	}
	return p.Context.Value(key)
}

// Within returns the context for the work of an admitted call. Until d is done,
// a call admitted under that context shares d's slot: it is neither shed nor
// counted again, unless its resource is isolated from d's. It meets only the
// rules and the breaker that d did not. If it is refused, and has no fallback
// in [Do], a failure of d counts as [Ignored].
//
// [Do] and the middleware do this themselves.
func (l *Limiter) Within(ctx context.Context, _ Request, d Decision) context.Context {
	return l.within(ctx, &d)
}

func (l *Limiter) within(ctx context.Context, d *Decision) context.Context {
	if d.route == nil {
		return ctx
	}
	var p *parentCall
	if d.lease.Live() {
		// One allocation holds all three.
		whole := new(struct {
			call  parentCall
			rules rulesMet
			ids   [3]uint64
		})
		whole.rules = rulesMet{d.lease.AppendRuleIDs(whole.ids[:0]), d.lease}
		slices.Sort(whole.rules.ids)
		p, whole.call.rules = &whole.call, &whole.rules
	} else {
		p = new(parentCall)
	}
	p.Context, p.limiter, p.permit, p.breaker = ctx, l, d.gatePermit, d.entry.breakerFor(d.route)
	p.nested = d.nested
	return p
}

// Excuse notes that a call made under ctx was refused by something other than
// l, such as the server that it went to. A failure of the calls around it then
// counts as [Ignored]. The Transport and the gRPC client interceptors do this themselves.
func (l *Limiter) Excuse(ctx context.Context) { l.parentIn(ctx).excuse() }

func (l *Limiter) parentIn(ctx context.Context) *parentCall {
	parent, _ := ctx.Value(l).(*parentCall)
	return parent
}

// anyOuter reports whether p, or a call around it, satisfies is.
func (p *parentCall) anyOuter(is func(*parentCall) bool) bool {
	for ; p != nil; p = p.limiter.parentIn(p.Context) {
		if is(p) {
			return true
		}
	}
	return false
}

// excuse follows the refusal of a call inside p. The calls around it may fail for
// that alone, which must not open their breakers against callers that do have room.
func (p *parentCall) excuse() {
	for ; p != nil; p = p.limiter.parentIn(p.Context) {
		p.permit.Excuse()
	}
}

// holdsSlotIn reports whether a call inside p can share a slot in g.
func (p *parentCall) holdsSlotIn(g *gate.Gate) bool {
	return p.anyOuter(func(p *parentCall) bool { return !p.nested && p.permit.Live() && p.permit.In(g) })
}

// passedBreaker reports whether a call inside p can skip a breaker.
func (p *parentCall) passedBreaker(c *circuit.Circuit) bool {
	return p.anyOuter(func(p *parentCall) bool { return p.breaker == c && p.permit.Live() })
}

// metRule reports whether a call inside p can skip a rule. Once a stream is
// answered, its work skips only the concurrency rules in which it still has a slot.
func (p *parentCall) metRule(id uint64, holdsSlots bool) bool {
	return p.anyOuter(func(p *parentCall) bool {
		if p.rules == nil {
			return false
		}
		_, met := slices.BinarySearch(p.rules.ids, id)
		return met && (p.permit.Live() || holdsSlots && p.rules.lease.Live())
	})
}
