package adaptive

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/adaptived/adaptived/internal/overload/gate"
)

// parentCall is the context of an admitted call. Its key is the call's Limiter.
type parentCall struct {
	context.Context
	limiter *Limiter
	pass    gate.Permit
	// nested says that the call has no place of its own to pass on.
	nested bool
	// breaker is a hash of its name, because keeping the name would move the
	// caller's whole Request to the heap.
	breaker uint64
	// rules is nil if the call met none.
	rules *rulesMet
}

type rulesMet struct {
	// families is in order of value.
	families []uint64
	bill     billRef
}

func (p *parentCall) Value(key any) any {
	if l, ok := key.(*Limiter); ok && l == p.limiter {
		return p
	}
	return p.Context.Value(key)
}

// Within returns the context for the work of an admitted call. Until d is done,
// a call admitted under that context shares d's place: it is neither shed nor
// counted again, unless its resource is isolated from d's. It meets only the
// rules and the breaker that d did not. If it is turned away, and has no fallback
// in [Do], a failure of d counts as [Ignored].
//
// [Do] and the middleware do this themselves.
func (l *Limiter) Within(ctx context.Context, r Request, d Decision) context.Context {
	return l.within(ctx, &r, &d)
}

func (l *Limiter) within(ctx context.Context, r *Request, d *Decision) context.Context {
	if d.entry == nil || d.entry.exempt {
		return ctx
	}
	var p *parentCall
	if d.bill.live() {
		whole := new(struct {
			call  parentCall
			rules rulesMet
			room  [3]uint64
		})
		whole.rules = rulesMet{append(whole.room[:0], d.bill.bill.met...), d.bill}
		slices.Sort(whole.rules.families)
		p, whole.call.rules = &whole.call, &whole.rules
	} else {
		p = new(parentCall)
	}
	p.Context, p.limiter, p.pass, p.breaker = ctx, l, d.pass, maphash.String(l.seed, d.entry.breakerName(r))
	p.nested = d.nested
	return p
}

// Excuse notes that a call made under ctx was turned away by something other than
// l, such as the server that it went to. A failure of the calls around it then
// counts as [Ignored]. The Transport and the gRPC client interceptors do this themselves.
func (l *Limiter) Excuse(ctx context.Context) { l.parentIn(ctx).excuse() }

func (l *Limiter) parentIn(ctx context.Context) *parentCall {
	parent, _ := ctx.Value(l).(*parentCall)
	return parent
}

// orOuter reports whether p, or a call around it, satisfies is.
func (p *parentCall) orOuter(is func(*parentCall) bool) bool {
	for ; p != nil; p = p.limiter.parentIn(p.Context) {
		if is(p) {
			return true
		}
	}
	return false
}

// excuse is for a call that was turned away inside p. The calls around it may fail
// for that alone, and their breakers would then cut off those that do have room.
func (p *parentCall) excuse() {
	for ; p != nil; p = p.limiter.parentIn(p.Context) {
		p.pass.Excuse()
	}
}

// shares reports what a call inherits: a place at g, and a permit from its breaker.
func (p *parentCall) shares(g *gate.Gate, breaker string) (place, permit bool) {
	hash := maphash.String(p.limiter.seed, breaker)
	return p.orOuter(func(p *parentCall) bool { return !p.nested && p.pass.Live() && p.pass.In(g) }),
		p.orOuter(func(p *parentCall) bool { return p.breaker == hash && p.pass.Live() })
}

// met reports whether a call inherits a rule. Once a stream is answered, its work
// inherits only the places that it still holds.
func (p *parentCall) met(rule *plannedRule) bool {
	return p.orOuter(func(p *parentCall) bool {
		if p.rules == nil {
			return false
		}
		_, met := slices.BinarySearch(p.rules.families, rule.family)
		return met && (p.pass.Live() || rule.holds && p.rules.bill.live())
	})
}
