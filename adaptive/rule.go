package adaptive

import (
	"fmt"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/limiters"
)

// The bounds on waiting for a rule.
const (
	DefaultMaxWait = time.Second
	LongestMaxWait = time.Hour
	// MaxWaiters bounds the calls that wait for all rules together. One quota's
	// queue may take at most half of the places that the others leave.
	MaxWaiters = 10_000
)

// Rule is a quota. Only Name and Limit are needed.
type Rule struct {
	// Name is unique. What has been spent follows it from one Policy to the next.
	Name  string
	Match Match
	// Per gives a quota to each value of "key", "resource", "priority" or
	// "labels.NAME", or to each combination. With none, all calls share one.
	Per []string
	// Algorithm defaults to the token bucket if the rule or one of its overrides
	// has a burst, and otherwise to the sliding window.
	Algorithm Algorithm
	Limit     Limit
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
	// Overrides are tried in order, and the first that fits applies.
	Overrides []Override
}

// Match selects calls. Every field that is set must fit, and a field fits if
// any of its values does. In a value, * is any run of characters.
type Match struct {
	Resource []string
	Key      []string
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

// Algorithm names the way in which a rule counts.
type Algorithm = limiters.Algorithm

// The algorithms.
const (
	TokenBucket   = limiters.TokenBucketAlgorithm
	LeakyBucket   = limiters.LeakyBucketAlgorithm
	FixedWindow   = limiters.FixedWindowAlgorithm
	SlidingWindow = limiters.SlidingWindowAlgorithm
	Concurrency   = limiters.ConcurrencyAlgorithm
)

// OnLimit is what becomes of a call that a rule has no room for.
type OnLimit uint8

const (
	// Reject refuses the call. It is the default.
	Reject OnLimit = iota
	// Wait queues the call if its turn will come within the rule's MaxWait.
	Wait
	// Degrade turns the call away with [Decision.Degrade] set.
	Degrade
	// Shadow admits the call, and counts that it would have been refused.
	Shadow
)

// String returns the name that a policy file uses.
func (o OnLimit) String() string {
	if o > Shadow {
		return fmt.Sprintf("OnLimit(%d)", uint8(o))
	}
	return [...]string{"reject", "wait", "degrade", "shadow"}[o]
}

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
