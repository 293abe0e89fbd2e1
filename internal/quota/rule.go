package quota

import (
	"fmt"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/quota/match"
	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// Rule is a valid adaptive.Rule with its defaults filled in.
type Rule struct {
	Name      string
	Match     match.Selector
	Per       []string
	Algorithm ratelimit.Algorithm
	// Limits starts with the rule's own, and its overrides follow.
	Limits []Limit
	// Periods has the different periods of a window's limits, in order of first use.
	Periods  []time.Duration
	MaxWait  time.Duration
	Shared   bool
	OnOutage keytable.OnOutage
	Counts   Counts
	Refund   []string
	Zone     *time.Location
}

// reads reports whether r goes by a field, in Per or in one of its selectors.
func (r *Rule) reads(per string, reads func(*match.Selector) bool) bool {
	return slices.Contains(r.Per, per) || reads(&r.Match) || slices.ContainsFunc(r.Limits, func(l Limit) bool { return reads(&l.Match) })
}

// Limit is how much a rule, or one of its overrides, allows.
type Limit struct {
	// Match and When say where an override applies. A nil When is always.
	Match match.Selector
	When  *Schedule
	// Spec is nil if there is no limit, and Text is the limit as a policy writes it.
	Spec *ratelimit.Spec
	Text string
	// Inherited marks an override that changes only OnLimit. It has no Spec or Text.
	Inherited bool
	OnLimit   OnLimit
}

// OnLimit is what becomes of a call that a rule has no room for.
type OnLimit uint8

// The choices, which package adaptive documents.
const (
	Reject OnLimit = iota
	Wait
	Degrade
	Shadow
)

// String returns the name that a policy file uses.
func (o OnLimit) String() string {
	if o > Shadow {
		return fmt.Sprintf("OnLimit(%d)", uint8(o))
	}
	return [...]string{"reject", "wait", "degrade", "shadow"}[o]
}
