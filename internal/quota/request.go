package quota

import (
	"slices"
	"strings"

	"github.com/adaptived/adaptived/internal/quota/match"
)

// Request is what a rule can see of a call. Its fields are those of adaptive.Request.
type Request struct {
	Resource string
	Aliases  []string
	Key      string
	// Priority is from -1 to 2.
	Priority int8
	Cost     int
	Labels   []Label
}

// Label is a named attribute of a Request.
type Label = match.Label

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
	byLabel
)

// IsDimension reports whether name may stand in Rule.Per.
func IsDimension(name string) bool {
	_, ok := dimensionOf(name)
	return ok
}

func dimensionOf(name string) (d dimension, ok bool) {
	if i := slices.Index([]string{"key", "resource", "priority"}, name); i >= 0 {
		return dimension{field: field(i)}, true
	}
	label, ok := strings.CutPrefix(name, "labels.")
	return dimension{byLabel, label}, ok && label != ""
}

// of returns r's value in d. A store keeps hashes of these, so they never change.
func (d *dimension) of(r *Request) string {
	switch d.field {
	case byKey:
		return r.Key
	case byResource:
		return r.Resource
	case byPriority:
		return [...]string{"low", "normal", "high", "critical"}[r.Priority+1]
	}
	for _, label := range r.Labels {
		if label.Name == d.label {
			return label.Value
		}
	}
	return ""
}
