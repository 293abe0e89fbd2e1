package quota

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/support/roundup"
)

// Explanation says how the rules would treat a call now.
type Explanation struct {
	Answer
	// Waits says that the refused call would queue, and Summary why it is refused.
	Waits    bool
	Summary  string
	Rules    []RuleExplanation
	NotGiven []NotGiven
	// Listed is nil unless the policy has a list of keys. Labels are then the call's, with the list's.
	Listed *bool
	Labels map[string]string
}

// RuleExplanation is the state of one rule that matches a call.
type RuleExplanation struct {
	Name string `json:"name"`
	// Override is the number, from 1, of the override in force, or 0 for none.
	Override int    `json:"override,omitempty"`
	Limit    string `json:"limit"`
	// Until is when that override expires, if it does.
	Until time.Time `json:"until,omitzero"`
	// Refund lists the answers that give the charge back.
	Refund string `json:"refund,omitempty"`
	// The rest is left out if Limit is "unlimited".
	*QuotaExplanation
}

// QuotaExplanation is what a caller has left of a rule.
type QuotaExplanation struct { //nolint:revive // the name is that of an embedded field which users see
	Algorithm string `json:"algorithm"`
	Burst     int    `json:"burst,omitempty"`
	Counts    string `json:"counts"`
	OnLimit   string `json:"on_limit"`
	// Zone is where the days of a fixed window begin, unless that is the default.
	Zone      string `json:"zone,omitempty"`
	Shared    bool   `json:"shared"`
	HasRoom   bool   `json:"has_room"`
	Remaining int    `json:"remaining"`
	// Overflow says that there is no room for another key, so the figures are those
	// of the quota that the rule's new keys share.
	Overflow bool `json:"overflow,omitempty"`
	// Queued is the cost of the calls that wait for this quota.
	Queued int `json:"queued,omitempty"`
	// ResetMillis is the time until all of the quota is back, and RetryAfterMillis
	// until it has room for the call. Each is 0 if that is now, never or unknown.
	ResetMillis      int64 `json:"reset_ms"`
	RetryAfterMillis int64 `json:"retry_after_ms,omitempty"`
}

// Explain charges and counts nothing.
func (e *Engine) Explain(ctx context.Context, p Policy, request Request) Explanation {
	r := &Reservation{engine: e, explaining: true}
	listed := r.Resolve(p.Rules, &request)
	r.listCharges(p.Rules, &Call{Requests: []Request{request}})
	e.queues.setCostAhead(r)
	r.peekLocal()
	if r.askedStore = len(r.shared) > 0; r.askedStore {
		e.store.Peek(ctx, r.shared)
	}
	x := Explanation{Rules: []RuleExplanation{}, NotGiven: r.notGiven}
	if p.Rules.keys != nil {
		x.Listed, x.Labels = &listed, map[string]string{}
		for _, label := range slices.Backward(request.Labels) {
			x.Labels[strings.Clone(label.Name)] = strings.Clone(label.Value)
		}
	}
	// The items are in the rules' order, and an unlimited rule has none.
	items := r.items
	for _, l := range r.applied {
		explained := RuleExplanation{Name: l.rule.name, Override: l.number, Limit: l.text, Refund: strings.Join(l.rule.refundNames, ", ")}
		if l.when != nil {
			explained.Until = l.when.End
		}
		for ; len(items) > 0 && items[0].limit.rule == l.rule; items = items[1:] {
			q, shown := r.explainQuota(&items[0]), explained.QuotaExplanation
			if shown == nil || shown.HasRoom && (!q.HasRoom || q.Remaining < shown.Remaining) {
				explained.Override, explained.Limit, explained.QuotaExplanation = items[0].limit.number, items[0].limit.text, q
			}
		}
		x.Rules = append(x.Rules, explained)
	}
	if f := r.refusalOfCall(); f.by != nil {
		x.Answer, x.Waits, x.Summary = r.refusedAnswer(f, p.DegradeAll), r.wouldWait(), r.summarize(f)
	}
	return x
}

func (r *Reservation) explainQuota(it *item) *QuotaExplanation {
	c, spec := r.chargeOf(it), it.limit.amount.Spec()
	x := &QuotaExplanation{
		Algorithm: spec.Algorithm.String(), Burst: spec.Burst, Counts: it.limit.rule.counts.String(), OnLimit: it.limit.onLimit.String(), Shared: it.limit.rule.shared,
		HasRoom: c.Result.OK, Remaining: c.Result.Remaining, Overflow: c.Overflowed, Queued: c.Ahead, ResetMillis: Millis(c.Reset),
	}
	if spec.Calendar.Zone != nil {
		x.Zone = spec.Calendar.Zone.String()
	}
	if c.Result.OK {
		x.Remaining = r.uncharged(it).Result.Remaining
	} else {
		x.RetryAfterMillis = Millis(r.retryAfter(it, false))
	}
	return x
}

func (r *Reservation) wouldWait() bool {
	f := r.refusalBy(r.items, true)
	return f.asks(Wait) && f.wait <= f.by.limit.rule.maxWait && r.engine.queues.hasRoom(r.queueID(f.by), r.chargeOf(f.by))
}

func (r *Reservation) summarize(f refusal) string {
	l, c := f.by.limit, r.chargeOf(f.by)
	outlook := fmt.Sprint("has room again in ", time.Duration(Millis(f.wait))*time.Millisecond)
	if f.wait == never {
		outlook = "can never pass a call of this cost"
	} else if c.Result.RetryAfter == ratelimit.Unknown {
		outlook = "has room again when a call ends"
	}
	summary := fmt.Sprintf("rule %q allows %s, and %s", l.rule.name, l.text, outlook)
	if c.Overflowed {
		summary += "; every key that can be held is at its limit, so newcomers share this quota"
	}
	if l.rule.shared && !r.engine.store.Status().Up {
		summary += fmt.Sprintf("; Redis is out of reach, so this node goes by on_outage: %v", l.rule.onOutage)
	}
	return summary
}

// Millis gives a wait as an explanation does: rounded up, and 0 for never or unknown.
func Millis(d time.Duration) int64 {
	if d <= 0 || d == never {
		return 0
	}
	return roundup.To(time.Millisecond, d)
}
