package adaptive

import (
	"context"
	"hash/maphash"

	"github.com/adaptived/adaptived/internal/gate"
)

// parentCall is the context of an admitted call. Its key is the call's Limiter.
type parentCall struct {
	context.Context
	limiter *Limiter
	pass    gate.Pass
	// resource is a hash, because keeping the name would move the caller's
	// whole Request to the heap.
	resource uint64
	nested   bool
}

func (p *parentCall) Value(key any) any {
	if l, ok := key.(*Limiter); ok && l == p.limiter {
		return p
	}
	return p.Context.Value(key)
}

// Within returns the context for the work of an admitted call. Until d is done,
// a call admitted under that context shares d's place: it is neither shed nor
// counted again, and meets a breaker only if it names another resource.
//
// [Do] and the middleware do this themselves.
func (l *Limiter) Within(ctx context.Context, r Request, d Decision) context.Context {
	return &parentCall{Context: ctx, limiter: l, pass: d.pass, resource: maphash.String(l.seed, r.Resource), nested: d.nested}
}

func (l *Limiter) parentIn(ctx context.Context) *parentCall {
	parent, _ := ctx.Value(l).(*parentCall)
	return parent
}

// shares reports what a call inherits from p and the calls around p that are
// still running: a place, and a permit for its resource. A nested call has no
// place of its own to pass on.
func (p *parentCall) shares(resource string) (place, permit bool) {
	l := p.limiter
	hash := maphash.String(l.seed, resource)
	for ; p != nil; p = l.parentIn(p.Context) {
		if p.pass.Live() {
			place = place || !p.nested
			permit = permit || p.resource == hash
		}
		if place && permit {
			break
		}
	}
	return place, permit
}
