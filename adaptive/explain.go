package adaptive

import (
	"context"
	"fmt"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/roundup"
)

// Explanation says how a call would be treated now, and why. It does not hold the key.
type Explanation struct {
	// Decision is what the rules and the breaker would do: "allow", "wait",
	// "degrade" or "refuse". Summary says why, in a sentence.
	Decision string `json:"decision"`
	Summary  string `json:"summary"`
	// Reason is "rule" or "breaker", unless the call would be allowed.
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
	b.draw(c.plan, []Request{r}, nil)
	l.queues.lookAhead(b)
	ok := l.keys.PeekAt(time.Now(), b.local)
	if b.askedStore = len(b.shared) > 0; b.askedStore {
		ok = l.settings.store.Peek(ctx, b.shared) && ok
	}
	// The items are in the rules' order, and an unlimited rule has none.
	items := b.items
	for _, position := range b.findRules(c.plan, &r) {
		rule := b.explainRule(c.rules[position], &r)
		if len(items) > 0 && items[0].clause.rule == c.rules[position] {
			rule.QuotaExplanation, items = b.explainQuota(&items[0]), items[1:]
		}
		e.Rules = append(e.Rules, rule)
	}

	switch {
	case !ok:
		e.byRule(b, &d)
	case d.entry.breakers != nil:
		e.byBreaker(d.entry, &r, &d)
	}
	if e.Decision != "allow" && d.mode == Observe {
		e.Decision, e.Summary = "allow", e.Summary+", but the mode is observe"
	} else if e.Decision == "allow" && e.Shedding && d.mode != Observe {
		e.Summary += ", but the service is overloaded and sheds low priorities and heavy callers first"
	}
	return e, nil
}

func (e *Explanation) byRule(b *bill, d *Decision) {
	b.describeRefusal(d)
	e.Decision, e.Reason, e.Rule, e.RetryAfterMillis = "refuse", "rule", d.Rule, millis(d.RetryAfter)
	blocker, unanimous := b.blocker()
	if unanimous && blocker.clause.onLimit == Wait && b.chargeOf(blocker).Result.RetryAfter <= blocker.clause.rule.maxWait {
		e.Decision = "wait"
	} else if d.Degrade {
		e.Decision = "degrade"
	}
	if d.RetryAfter == Never {
		e.Summary = fmt.Sprintf("rule %q allows %v, and can never pass a call of this cost", d.Rule, d.tightest.limitInForce())
	} else {
		e.Summary = fmt.Sprintf("rule %q allows %v, and has room again in %v", d.Rule, d.tightest.limitInForce(), time.Duration(e.RetryAfterMillis)*time.Millisecond)
	}
}

func (e *Explanation) byBreaker(entry *resourceEntry, r *Request, d *Decision) {
	permit, retryAfter, closed := entry.breakers.Allow(entry.breakerName(r), r.Key)
	if permit.Done(breaker.Ignored); closed {
		return
	}
	d.turnAway(retryAfter)
	e.Decision, e.Reason, e.RetryAfterMillis = "refuse", "breaker", millis(retryAfter)
	if d.degrades() {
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
		HasRoom: c.Result.OK, Remaining: c.Result.Remaining, Queued: c.Ahead, ResetMillis: millis(c.Reset),
	}
	if c.Result.OK {
		e.Remaining = b.uncharged(it).Result.Remaining
	} else {
		e.RetryAfterMillis = millis(b.retryAfter(it))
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
