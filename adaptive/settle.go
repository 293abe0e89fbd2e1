package adaptive

import (
	"context"

	"github.com/adaptived/adaptived/internal/quota"
)

// Settle replaces the call's estimate with what it really cost, in the rules that count cost or
// tokens. Here 0 means nothing. A quota may go into debt, which later calls wait out.
//
// Call it before [Decision.Done], after which it does nothing. A later Settle replaces an
// earlier one. Its only error matches [ErrInvalidRequest], and then the estimate stands.
func (d Decision) Settle(cost int) error {
	err := checkCost("cost", cost)
	if err == nil {
		d.lease.Settle(cost)
	}
	return err
}

// SettleTokens is [Decision.Settle] for only the rules that count tokens. It does nothing once
// Settle has been called. The middleware, the proxy and the Transport do this themselves.
func (d Decision) SettleTokens(tokens int) error {
	err := checkCost("tokens", tokens)
	if err == nil {
		d.lease.SettleTokens(tokens)
	}
	return err
}

// SetStatus gives the HTTP status of the call's answer, and so the charge back to the rules
// whose Refund has it. Call it before [Decision.Done]. The adapters do this themselves.
func (d Decision) SetStatus(status int) { d.lease.Answered(status) }

// Settle is [Decision.Settle] for the calls that ctx is within, as in [Do], the
// middleware and the gRPC server interceptors.
func (l *Limiter) Settle(ctx context.Context, cost int) error {
	err := checkCost("cost", cost)
	for p := l.parentIn(ctx); err == nil && p != nil; p = l.parentIn(p.Context) {
		if p.rules != nil {
			p.rules.lease.Settle(cost)
		}
	}
	return err
}

// CountsTokens reports whether r meets a rule that counts tokens, and so needs an estimate.
func (l *Limiter) CountsTokens(r *Request) bool {
	c := l.config.Load()
	if !c.rules.CountsTokens() {
		return false
	}
	classified := *r
	c.classify(&classified, new(Decision))
	return l.quotas.CountsTokens(&c.rules, (*quota.Request)(&classified))
}
