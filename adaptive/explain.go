package adaptive

import (
	"context"
	"fmt"
	"strings"

	"github.com/adaptived/adaptived/internal/quota"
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
	// Shedding says that the resource's adaptive limit is refusing some calls.
	Shedding bool `json:"shedding"`

	// Listed says whether the key is among the policy's Keys, and Labels has the call's labels
	// with those that it gets there. Both are nil if the policy has no Keys.
	Listed *bool             `json:"listed,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`

	Rules []RuleExplanation `json:"rules"`
	// NotGiven lists up to 20 rules and overrides that go by something which the call does not give.
	NotGiven []NotGiven `json:"not_given,omitempty"`
}

// NotGiven has a Rule, the number of an Override or 0, and what it Needs: "method",
// "address" or "label.NAME".
type NotGiven = quota.NotGiven

// RuleExplanation is the state of one rule that matches a call: its Name, the
// Override and Limit in force and, unless that is unlimited, a [QuotaExplanation].
type RuleExplanation = quota.RuleExplanation

// QuotaExplanation is what a caller has left of a rule, such as HasRoom and Remaining.
type QuotaExplanation = quota.QuotaExplanation

// Explain says how r would be treated now, and charges nothing. Its only error
// matches [ErrInvalidRequest].
func (l *Limiter) Explain(ctx context.Context, r Request) (Explanation, error) {
	if err := r.validate(); err != nil {
		return Explanation{}, err
	}
	var d Decision
	c := l.config.Load()
	c.classify(&r, &d)
	r.addressInKey()
	e := Explanation{
		Decision: "allow", Summary: "no rule or breaker stands in the way", Mode: d.mode, Priority: r.Priority, Rules: []RuleExplanation{},
		Entry: d.entry.name, Exempt: d.entry.exempt, Isolated: d.entry.pool != l.overload.Main, Shedding: d.entry.pool.Shedding.Load(),
	}
	if e.Exempt {
		e.Summary, e.Shedding = "the resource is exempt", false
		return e, nil
	}
	rules := l.quotas.Explain(ctx, c.quotaPolicy(d.mode), quota.Request(r))
	if e.Rules = rules.Rules; rules.Refused {
		d.refuseByRule(rules.Answer)
		if e.refuse("rule", rules.Summary, &d); rules.Waits {
			e.Decision = "wait"
		}
	} else if b := d.entry.breakerFor(l.routes.Peek(r.Resource, r.Route)); b != nil {
		if retryAfter := b.RetryAfter(c.rules.Caller(r.Key)); retryAfter != 0 {
			d.refuse(retryAfter)
			e.refuse("breaker", "the route keeps failing, so its breaker is open", &d)
		}
	}
	if e.Decision != "allow" && d.mode == Observe {
		e.Decision, e.Summary = "allow", e.Summary+", but the mode is observe"
	} else if e.Decision == "allow" && e.Shedding && d.mode != Observe {
		e.Summary += ", but the service is overloaded and sheds low priorities and heavy callers first"
	}
	e.Listed, e.Labels, e.NotGiven = rules.Listed, rules.Labels, rules.NotGiven
	if e.Listed != nil && !*e.Listed {
		e.Summary += "; the key is not listed, so the call counts as its client's address"
	} else if len(e.NotGiven) > 0 {
		first := e.NotGiven[0]
		e.Summary += fmt.Sprintf("; rule %q goes by %s, which was not given", first.Rule, strings.Join(first.Needs, " and "))
	}
	return e, nil
}

func (e *Explanation) refuse(reason, summary string, d *Decision) {
	e.Decision, e.Reason, e.Summary, e.Rule, e.RetryAfterMillis = "refuse", reason, summary, d.Rule, quota.Millis(d.RetryAfter)
	if d.prefersDegrade {
		e.Decision = "degrade"
	}
}
