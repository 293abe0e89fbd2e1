package adaptive

import (
	"net/netip"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
)

// The limits of a Policy.
const (
	MaxRules     = 10_000
	MaxResources = 10_000
	// maxIsolated bounds the resources that have a control loop of their own.
	maxIsolated = 256
	// MaxOverrides bounds the overrides of all rules together.
	MaxOverrides = 100_000
	// maxPeriods bounds the different periods among a window's limit and its overrides.
	maxPeriods = 8
	// MaxNameBytes bounds a rule's name.
	MaxNameBytes = 256
)

// Policy is what a person decides: quotas, how resources are treated, and how
// a request is read. Package policy reads one from a file. The zero Policy is valid.
type Policy struct {
	// Adaptive sets what no [Option] has set.
	Adaptive Tuning
	Identify Identify
	// Keys, unless it is nil, gives each key its labels. Any other key counts as its client's address.
	Keys *Keys
	// Refusal is for every call that is refused.
	Refusal *Refusal
	// Rules are quotas. Every rule that matches a call applies, all or nothing.
	Rules     []Rule
	Resources []Resource
}

// Identify says how an HTTP request is read. An empty name reads no header.
type Identify struct {
	// TrustedProxies are the peers, besides 127.0.0.1, ::1 and Unix sockets, whose
	// X-Forwarded-For and priority header count. A list that is empty and not nil
	// trusts nothing, not even those.
	TrustedProxies []netip.Prefix
	// AddressHeader holds the client's address, in place of X-Forwarded-For.
	AddressHeader string
	// KeyHeader holds the caller's key. Without it the key is the client's address.
	// If it is Authorization, a token is one caller under any scheme, or none.
	KeyHeader      string
	PriorityHeader string
	// LabelHeaders maps a label's name to the header that holds its value.
	LabelHeaders map[string]string
}

// Resource says how the calls to some resources are treated. They share one
// breaker. Where several entries match a call, the one whose pattern spells out
// the most characters applies, and among equals the first.
type Resource struct {
	// Match holds patterns, as [Match.Resource] does.
	Match []string
	// Isolate gives these resources a control loop and a capacity of their own.
	Isolate bool
	// Mode replaces the Limiter's mode, unless that is [Observe].
	Mode *Mode
	// Priority is for the calls whose own priority is [Normal].
	Priority Priority
	// MaxWait replaces that of [WithMaxWait], unless it is 0.
	MaxWait time.Duration
	// Breaker's zero fields are those of [WithBreaker].
	Breaker   breaker.Settings
	NoBreaker bool
	// Fallback answers the HTTP calls that are degraded.
	Fallback *degrade.Response
	// Exempt calls are never refused, counted or sampled.
	Exempt bool
}
