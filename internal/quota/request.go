package quota

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/internal/quota/match"
	"github.com/adaptived/adaptived/internal/support/spelling"
)

// Request is what a rule can see of a call. An adaptive.Request converts to it.
type Request struct {
	Resource string
	Aliases  []string
	// Route is not read: rules match the resource.
	Route             string
	Method            string
	Preflight         bool
	Key               string
	Address           netip.Addr
	Priority          Priority
	Cost              int
	Tokens, MaxTokens int
	Labels            []Label
}

// Label is a named attribute of a Request.
type Label = match.Label

// Priority is from -1, for low, to 2, for critical.
type Priority int8

// A store keeps hashes of these names, so they never change.
func priorityNames() []string { return []string{"low", "normal", "high", "critical"} }

// String returns the priority's name in lower case.
func (p Priority) String() string {
	if p < -1 || p > 2 {
		return fmt.Sprintf("Priority(%d)", int8(p))
	}
	return priorityNames()[p+1]
}

// MarshalText encodes the priority by name.
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a priority's name, in any letter case.
func (p *Priority) UnmarshalText(text []byte) error {
	i, err := spelling.Find("priority", priorityNames(), text)
	if err == nil {
		*p = Priority(i - 1)
	}
	return err
}

// dimension is one entry of Rule.Per: a field of a Request that splits a rule's quota.
type dimension struct {
	field field
	label string
}

type field uint8

const (
	byKey field = iota
	byResource
	byPriority
	byMethod
	byAddress
	byLabel
)

func fieldNames() []string { return []string{"key", "resource", "priority", "method", "address"} }

// IsDimension reports whether name may stand in Rule.Per.
func IsDimension(name string) bool {
	_, ok := dimensionOf(name)
	return ok
}

func dimensionOf(name string) (d dimension, ok bool) {
	if i := slices.Index(fieldNames(), name); i >= 0 {
		return dimension{field: field(i)}, true
	}
	label, ok := strings.CutPrefix(name, "labels.")
	return dimension{byLabel, label}, ok && label != ""
}

// parameter is d's name in a call to the daemon.
func (d *dimension) parameter() string {
	if d.field == byLabel {
		return "label." + d.label
	}
	return fieldNames()[d.field]
}

// of returns r's value in d, with key and resource for r's own. A store keeps
// hashes of these, so they never change.
func (d *dimension) of(r *subject, key, resource string) string {
	switch d.field {
	case byKey:
		return key
	case byResource:
		return resource
	case byPriority:
		return r.Priority.String()
	case byMethod:
		return match.Method(r.Method)
	case byAddress:
		return r.addressKey
	}
	for _, label := range r.Labels {
		if label.Name == d.label {
			return label.Value
		}
	}
	return ""
}
