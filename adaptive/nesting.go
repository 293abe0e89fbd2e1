package adaptive

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/adaptived/adaptived/internal/gate"
)

// parentCall is the context of an admitted call. Its key is the call's Limiter.
type parentCall struct {
	context.Context
	limiter *Limiter
	pass    gate.Pass
	// nested says that the call has no place of its own to pass on.
	nested bool
	// breaker is a hash of its name, because keeping the name would move the
	// caller's whole Request to the heap.
	breaker uint64
	// rules has the family of each rule that the call met.
	rules []uint64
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
// rules and the breaker that d did not.
//
// [Do] and the middleware do this themselves.
func (l *Limiter) Within(ctx context.Context, r Request, d Decision) context.Context {
	if d.entry == nil || d.entry.exempt {
		return ctx
	}
	var p *parentCall
	if d.bill.live() {
		withRoom := new(struct {
			parentCall
			room [4]uint64
		})
		p = &withRoom.parentCall
		p.rules = append(withRoom.room[:0], d.bill.bill.met...)
	} else {
		p = new(parentCall)
	}
	p.Context, p.limiter, p.pass, p.breaker = ctx, l, d.pass, maphash.String(l.seed, d.entry.breakerName(&r))
	p.nested = d.nested
	return p
}

func (l *Limiter) parentIn(ctx context.Context) *parentCall {
	parent, _ := ctx.Value(l).(*parentCall)
	return parent
}

// running reports whether p, or a call around it, is still running and satisfies is.
func (p *parentCall) running(is func(*parentCall) bool) bool {
	for ; p != nil; p = p.limiter.parentIn(p.Context) {
		if p.pass.Live() && is(p) {
			return true
		}
	}
	return false
}

// shares reports what a call inherits: a place at g, and a permit from its breaker.
func (p *parentCall) shares(g *gate.Gate, breaker string) (place, permit bool) {
	hash := maphash.String(p.limiter.seed, breaker)
	return p.running(func(p *parentCall) bool { return !p.nested && p.pass.In(g) }),
		p.running(func(p *parentCall) bool { return p.breaker == hash })
}

func (p *parentCall) met(rule uint64) bool {
	return p.running(func(p *parentCall) bool { return slices.Contains(p.rules, rule) })
}
