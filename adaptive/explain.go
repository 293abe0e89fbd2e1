package adaptive

import (
	"context"
	"fmt"
	"time"

	"github.com/adaptived/adaptived/internal/support/roundup"
	"github.com/adaptived/adaptived/limiters"
)

// Explanation says how a call would be treated now, and why. It does not hold the key.
type Explanation struct {
	// Decision is what the rules and the breaker would do: "allow", "wait",
	// "degrade" or "refuse". Summary says why, in a sentence.
	Decision string `json:"decision"`
	Summary  string `json:"summary"`
	// Reason is "rule" or "breaker", if one stands in the way.
	Reason string `json:"reason,omitempty"`
	Rule   string `json:"rule,omitempty"`
	// RetryAfterMillis is 0 if the call would pass now, or never.
	RetryAfterMillis int64 `json:"retry_after_ms,omitempty"`

	Mode     Mode     `json:"mode"`
	Priority Priority `json:"priority"`
	// Entry is the pattern of the policy's entry for the resource, if it has one.
	Entry    string `json:"entry,omitempty"`
	Exempt   bool   `json:"exempt"`
	Isolated bool   `json:"isolated"`
	// Shedding says that the resource's adaptive limit is turning some calls away.
	Shedding bool `json:"shedding"`

	Rules []RuleExplanation `json:"rules"`
}

// RuleExplanation is the state of one rule that matches a call.
type RuleExplanation struct {
	Name string `json:"name"`
	// Override is the number, from 1, of the override in force, or 0 for none.
	Override int    `json:"override,omitempty"`
	Limit    string `json:"limit"`
	// The rest is left out if Limit is "unlimited".
	*QuotaExplanation
}

// QuotaExplanation is what a caller has left of a rule.
type QuotaExplanation struct {
	Algorithm string `json:"algorithm"`
	Burst     int    `json:"burst,omitempty"`
	OnLimit   string `json:"on_limit"`
	Shared    bool   `json:"shared"`
	HasRoom   bool   `json:"has_room"`
	Remaining int    `json:"remaining"`
	// Overflow says that there is no room for another key, so the figures are those
	// of the quota that the rule's newcomers share.
	Overflow bool `json:"overflow,omitempty"`
	// Queued is the cost of the calls that wait for this quota.
	Queued int `json:"queued,omitempty"`
	// ResetMillis is the time until all of the quota is back, and RetryAfterMillis
	// until it has room for the call. Each is 0 if that is now, never or unknown.
	ResetMillis      int64 `json:"reset_ms"`
	RetryAfterMillis int64 `json:"retry_after_ms,omitempty"`
}

// Explain says how r would be treated now, and charges nothing. Its only error
// matches [ErrInvalidRequest].
func (l *Limiter) Explain(ctx context.Context, r Request) (Explanation, error) {
	if err := r.validate(); err != nil {
		return Explanation{}, err
	}
	var d Decision
	c := l.config.Load()
	l.classify(c, &r, &d)
	e := Explanation{
		Decision: "allow", Summary: "no rule or breaker stands in the way", Mode: d.mode, Priority: r.Priority, Rules: []RuleExplanation{},
		Entry: d.entry.name, Exempt: d.entry.exempt, Isolated: d.entry.pool != l.pools.main, Shedding: d.entry.pool.shedding.Load(),
	}
	if e.Exempt {
		e.Summary, e.Shedding = "the resource is exempt", false
		return e, nil
	}
	b := &bill{limiter: l}
	b.draw(c, []Request{r}, nil)
	l.queues.lookAhead(b)
	b.lookLocally()
	if b.askedStore = len(b.shared) > 0; b.askedStore {
		l.settings.store.Peek(ctx, b.shared)
	}
	// The items are in the rules' order, and an unlimited rule has none.
	items := b.items
	for _, position := range b.findRules(&r) {
		rule := b.explainRule(c.rules[position], &r)
		if len(items) > 0 && items[0].clause.rule == c.rules[position] {
			rule.QuotaExplanation, items = b.explainQuota(&items[0]), items[1:]
		}
		e.Rules = append(e.Rules, rule)
	}

	if refused := b.wholeRefusal(); refused.by != nil {
		e.byRule(b, refused, &d)
	} else if d.entry.breakers != nil {
		e.byBreaker(d.entry, &r, &d)
	}
	if e.Decision != "allow" && d.mode == Observe {
		e.Decision, e.Summary = "allow", e.Summary+", but the mode is observe"
	} else if e.Decision == "allow" && e.Shedding && d.mode != Observe {
		e.Summary += ", but the service is overloaded and sheds low priorities and heavy callers first"
	}
	return e, nil
}

func (e *Explanation) byRule(b *bill, r refusal, d *Decision) {
	b.describeRefusal(d, r)
	e.Decision, e.Reason, e.Rule, e.RetryAfterMillis = "refuse", "rule", d.Rule, millis(d.RetryAfter)
	in, c := r.by.clause, b.chargeOf(r.by)
	if b.wouldWait() {
		e.Decision = "wait"
	} else if d.Degrade {
		e.Decision = "degrade"
	}
	outlook := fmt.Sprint("has room again in ", time.Duration(e.RetryAfterMillis)*time.Millisecond)
	if d.RetryAfter == Never {
		outlook = "can never pass a call of this cost"
	} else if c.Result.RetryAfter == limiters.Unknown {
		outlook = "has room again when a call ends"
	}
	e.Summary = fmt.Sprintf("rule %q allows %v, and %s", d.Rule, in.limitInForce(), outlook)
	if c.Overflowed {
		e.Summary += "; every key that can be held is at its limit, so newcomers share this quota"
	}
	if in.rule.shared && !b.limiter.settings.store.Status().Up {
		e.Summary += fmt.Sprintf("; Redis is out of reach, so this node goes by on_outage: %v", in.rule.onOutage)
	}
}

func (b *bill) wouldWait() bool {
	r := b.refusal(b.items, true)
	return r.asks(Wait) && r.wait <= r.by.clause.rule.maxWait && b.limiter.queues.hasRoom(b.lineID(r.by), b.chargeOf(r.by))
}

func (e *Explanation) byBreaker(entry *resourceEntry, r *Request, d *Decision) {
	retryAfter := entry.breakers.RetryAfter(entry.breakerName(r), r.Key)
	if retryAfter == 0 {
		return
	}
	d.turnAway(retryAfter)
	e.Decision, e.Reason, e.RetryAfterMillis = "refuse", "breaker", millis(retryAfter)
	if d.prefersDegrade {
		e.Decision = "degrade"
	}
	e.Summary = "the resource keeps failing, so its breaker is open"
}

func (b *bill) explainRule(rule *plannedRule, r *Request) RuleExplanation {
	in := &rule.clauses[0]
	if rule.overrideIndex != nil {
		in = rule.clauseAt(b.find(rule.overrideIndex, r), b.now)
	}
	return RuleExplanation{Name: rule.name, Override: in.number, Limit: in.limitInForce().String()}
}

func (b *bill) explainQuota(it *item) *QuotaExplanation {
	in := it.clause
	c, spec := b.chargeOf(it), in.quota.Spec()
	e := &QuotaExplanation{
		Algorithm: spec.Algorithm.String(), Burst: spec.Burst, OnLimit: in.onLimit.String(), Shared: in.rule.shared,
		HasRoom: c.Result.OK, Remaining: c.Result.Remaining, Overflow: c.Overflowed, Queued: c.Ahead, ResetMillis: millis(c.Reset),
	}
	if c.Result.OK {
		e.Remaining = b.uncharged(it).Result.Remaining
	} else {
		e.RetryAfterMillis = millis(b.retryAfter(it, false))
	}
	return e
}

func (c *clause) limitInForce() Limit {
	if c.limit.kind == noLimit {
		return c.rule.clauses[0].limit
	}
	return c.limit
}

func millis(d time.Duration) int64 {
	if d <= 0 || d == Never {
		return 0
	}
	return roundup.To(time.Millisecond, d)
}
