package adaptive

import (
	"net/netip"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/quota"
	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// DefaultMaxWait is the MaxWait of a Rule that has none.
const DefaultMaxWait = time.Second

// Rule limits the calls that it matches. Only Name and Limit are needed.
type Rule struct {
	// Name is unique. What has been spent follows it from one Policy to the next.
	Name  string
	Match Match
	// Per gives a quota to each value of "key", "resource", "priority", "method",
	// "address" or "labels.NAME", or to each combination. With none, all calls share one.
	Per []string
	// Algorithm defaults to the token bucket if the rule or one of its overrides
	// has a burst, to the fixed window with a Zone or a limit by months, and otherwise
	// to the sliding window.
	Algorithm Algorithm
	Limit     Limit
	Counts    Counts
	// Refund lists the answers that give the charge back: a status such as "404", a class
	// such as "2xx", or "failure". See [Decision.SetStatus].
	Refund []string
	// Zone is where a fixed window's days, weeks and months begin, a week on Monday.
	// It is also the default of the overrides' schedules.
	Zone *time.Location
	// Burst is what a token bucket holds, or what may queue at a leaky bucket.
	// The default is one period's worth, rounded up.
	Burst   int
	OnLimit OnLimit
	// MaxWait bounds a [Wait]. The default is [DefaultMaxWait].
	MaxWait time.Duration
	// Shared counts across every process that uses the store of [WithStore].
	Shared bool
	// OnOutage is what a shared rule does while the store is out of reach.
	OnOutage OnOutage
	// Refusal is laid over the policy's, for the calls that this rule refuses.
	Refusal *Refusal
	// Overrides are tried in order, and the first that fits applies.
	Overrides []Override
}

// Match selects calls. Every field that is set must fit, and a field fits if
// any of its values does. In a value, * is any run of characters.
type Match struct {
	// In a path, {id} is one segment. A pattern may begin with a method: "POST /users/{id}".
	Resource []string
	// GET also fits HEAD.
	Method   []string
	Key      []string
	Address  []netip.Prefix
	Priority []Priority
	// Labels never matches a label that the call lacks, not even with *.
	Labels map[string][]string
}

// Override changes a rule for some calls, or at some times.
type Override struct {
	Match Match
	When  *Schedule
	// Limit and Burst replace the rule's two together. Both may be left out if
	// OnLimit is set.
	Limit   Limit
	Burst   int
	OnLimit *OnLimit
}

// Schedule is a span of each of some days, by the clocks of one zone.
type Schedule struct {
	// Days are those on which the span begins. None means every day.
	Days []time.Weekday
	// From and To are what the clock shows, as times since midnight. The span
	// includes From and not To. If To is not after From, it ends on the next day.
	From, To time.Duration
	// Zone defaults to the rule's, and then to UTC.
	Zone *time.Location
	// Start and End bound the whole schedule, unless they are zero. End is not included.
	Start, End time.Time
}

// Algorithm names the way in which a rule counts.
type Algorithm = ratelimit.Algorithm

// The algorithms.
const (
	TokenBucket   = ratelimit.TokenBucketAlgorithm
	LeakyBucket   = ratelimit.LeakyBucketAlgorithm
	FixedWindow   = ratelimit.FixedWindowAlgorithm
	SlidingWindow = ratelimit.SlidingWindowAlgorithm
	Concurrency   = ratelimit.ConcurrencyAlgorithm
)

// Counts is what a rule's limit is a number of.
type Counts = quota.Counts

const (
	// CountCost counts a call's Cost, or what it is settled at. It is the default.
	CountCost = quota.Cost
	// CountCalls counts 1 for a call, whatever it costs.
	CountCalls = quota.Calls
	// CountTokens is as CountCost, and has the HTTP adapters count a language model's tokens.
	CountTokens = quota.Tokens
)

// OnLimit is what becomes of a call that a rule has no room for.
type OnLimit = quota.OnLimit

const (
	// Reject refuses the call. It is the default.
	Reject = quota.Reject
	// Wait queues the call if its turn will come within the rule's MaxWait.
	Wait = quota.Wait
	// Degrade refuses the call with [Decision.Degrade] set.
	Degrade = quota.Degrade
	// Shadow admits the call, and counts that it would have been refused.
	Shadow = quota.Shadow
)

// OnOutage is what a shared rule does while its store is out of reach.
type OnOutage = keytable.OnOutage

const (
	// EnforceShare holds each node to the limit divided by the number of nodes.
	// It is the default.
	EnforceShare = keytable.EnforceShare
	// AllowAll lets every call pass the rule.
	AllowAll = keytable.AllowAll
	// RefuseAll refuses every call that the rule matches.
	RefuseAll = keytable.RefuseAll
)

func (r *Rule) algorithm() Algorithm {
	switch {
	case r.Algorithm != 0:
		return r.Algorithm
	case r.Burst != 0 || slices.ContainsFunc(r.Overrides, func(o Override) bool { return o.Burst != 0 }):
		return TokenBucket
	case r.Zone != nil || r.anyLimit(func(l Limit) bool { return l.months != 0 }):
		return FixedWindow
	}
	return SlidingWindow
}

// anyLimit reports whether the rule's own limit, or an override's, satisfies is.
func (r *Rule) anyLimit(is func(Limit) bool) bool {
	return is(r.Limit) || slices.ContainsFunc(r.Overrides, func(o Override) bool { return is(o.Limit) })
}

// windowPeriods lists the different periods in which a window counts, in order of
// first use. It stops at one more than maxPeriods.
func (r *Rule) windowPeriods() (periods []time.Duration) {
	if !r.algorithm().IsWindow() {
		return nil
	}
	add := func(l Limit) {
		if _, period := l.whole(); l.kind == perPeriod && l.count > 0 && len(periods) <= maxPeriods && !slices.Contains(periods, period) {
			periods = append(periods, period)
		}
	}
	add(r.Limit)
	for i := range r.Overrides {
		add(r.Overrides[i].Limit)
	}
	return periods
}
