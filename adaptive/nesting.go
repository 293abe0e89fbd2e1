package adaptive

import (
	"context"

	"github.com/adaptived/adaptived/internal/gate"
)

// parentCall is the context of an admitted call. Its key is the call's Limiter.
type parentCall struct {
	context.Context
	limiter  *Limiter
	pass     gate.Pass
	resource string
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
	return &parentCall{Context: ctx, limiter: l, pass: d.pass, resource: r.Resource}
}

// parentIn returns the nearest call of l that ctx lies within and that is still running.
func (l *Limiter) parentIn(ctx context.Context) *parentCall {
	for {
		parent, _ := ctx.Value(l).(*parentCall)
		if parent == nil || parent.pass.Live() {
			return parent
		}
		ctx = parent.Context
	}
}
