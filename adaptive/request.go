package adaptive

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/adaptived/adaptived/internal/quota"
)

// The limits of a Request. Past them it is refused with [ErrInvalidRequest].
const (
	MaxResourceBytes = 8192
	MaxAliases       = 4
	MaxKeyBytes      = 1024
	MaxCost          = 1_000_000_000
	MaxLabels        = 32
	// MaxLabelBytes bounds a label's name, and also its value.
	MaxLabelBytes = 1024
)

// ErrInvalidRequest is matched by the error for a Request outside the limits.
var ErrInvalidRequest = errors.New("adaptive: invalid request")

// Request describes one call. Every field is optional, and the Limiter keeps
// no reference to any of them.
type Request struct {
	// Resource is what is called, such as a path. Rules match it.
	Resource string
	// Aliases are other names under which a router may look up the resource, such
	// as a path before it was cleaned. A rule that matches any of them applies.
	// An exemption, or an override or entry that loosens, must match them all.
	Aliases []string
	// Route is the pattern that a router matched, such as /users/{id}. Each route has
	// its own breaker and figures. If it is empty, it is learned from Resource.
	Route string
	// Method is that of an HTTP request, in any letter case.
	Method string
	// Preflight marks a browser's CORS preflight, which meets only the rules that name OPTIONS.
	Preflight bool
	// Key is who calls, and Address is the client's.
	Key      string
	Address  netip.Addr
	Priority Priority
	// Cost is the call's weight in quotas until [Decision.Settle], where 0 counts as 1.
	// The adaptive limit counts calls, whatever they cost.
	Cost int
	// Tokens, unless it is 0, replaces Cost in the rules that count tokens. The call needs room
	// for that many. It is charged MaxTokens, if that is more, until it is settled.
	Tokens, MaxTokens int
	Labels            []Label
}

// Label is an attribute of a Request: a struct of two strings, Name and Value.
type Label = quota.Label

// Priority ranks calls. Under overload the lowest is shed first. It is written
// and read as text by its name.
type Priority = quota.Priority

// The priorities. Normal is the zero value.
const (
	Low Priority = iota - 1
	Normal
	High
	Critical
)

func isPriority(p Priority) bool { return p >= Low && p <= Critical }

func (r *Request) validate() error {
	switch {
	case len(r.Resource) > MaxResourceBytes:
		return tooLong("resource", len(r.Resource), MaxResourceBytes)
	case len(r.Route) > MaxResourceBytes:
		return tooLong("route", len(r.Route), MaxResourceBytes)
	case len(r.Key) > MaxKeyBytes:
		return tooLong("key", len(r.Key), MaxKeyBytes)
	case max(uint(r.Cost), uint(r.Tokens), uint(r.MaxTokens)) > MaxCost:
		return cmp.Or(checkCost("cost", r.Cost), checkCost("tokens", r.Tokens), checkCost("the most tokens", r.MaxTokens))
	case !isPriority(r.Priority):
		return fmt.Errorf("%w: priority is %d, and must be Low, Normal, High or Critical", ErrInvalidRequest, int8(r.Priority))
	case len(r.Labels) > MaxLabels:
		return fmt.Errorf("%w: there are %d labels, and may be at most %d", ErrInvalidRequest, len(r.Labels), MaxLabels)
	}
	if len(r.Aliases) > MaxAliases || slices.ContainsFunc(r.Aliases, func(name string) bool { return len(name) > MaxResourceBytes }) {
		return fmt.Errorf("%w: there may be %d aliases, of %d bytes each", ErrInvalidRequest, MaxAliases, MaxResourceBytes)
	}
	for _, label := range r.Labels {
		switch {
		case label.Name == "":
			return fmt.Errorf("%w: a label has no name", ErrInvalidRequest)
		case len(label.Name) > MaxLabelBytes:
			return tooLong("a label's name", len(label.Name), MaxLabelBytes)
		case len(label.Value) > MaxLabelBytes:
			return tooLong(fmt.Sprintf("label %.40q", []byte(label.Name)), len(label.Value), MaxLabelBytes)
		}
	}
	return nil
}

func checkCost(name string, cost int) error {
	if cost < 0 || cost > MaxCost {
		return fmt.Errorf("%w: %s is %d, and must be from 0 to %d", ErrInvalidRequest, name, cost, MaxCost)
	}
	return nil
}

func tooLong(field string, length, limit int) error {
	return fmt.Errorf("%w: %s is %d bytes long, and may be at most %d", ErrInvalidRequest, field, length, limit)
}
