package quota

import (
	"strings"
	"unsafe"

	"github.com/adaptived/adaptived/internal/support/callerkey"
)

// Resolve applies the policy's list of keys, if it has one, to a request. A listed key gets its
// labels, and any other gives way to the client's address. The list's labels come only from
// the list, so that no client can choose its own plan. What Resolve puts in the request
// lasts until r is released.
func (r *Reservation) Resolve(rules *RuleSet, request *Request) (listed bool) {
	if rules.keys == nil {
		return false
	}
	start := len(r.resolvedLabels)
	if r.resolvedLabels, listed = rules.keys.AppendLabels(r.resolvedLabels, rules.issued(request.Key)); !listed {
		start := len(r.resolvedKeys)
		r.resolvedKeys = callerkey.AppendAddress(r.resolvedKeys, request.Address)
		request.Key = unsafe.String(unsafe.SliceData(r.resolvedKeys[start:]), len(r.resolvedKeys)-start)
	}
	for _, label := range request.Labels {
		if !rules.keys.HasLabel(label.Name) {
			r.resolvedLabels = append(r.resolvedLabels, label)
		}
	}
	request.Labels = r.resolvedLabels[start:]
	return listed
}

// issued returns a key as its owner was given it: with no scheme, and not marked as a header's.
func (s *RuleSet) issued(key string) string {
	// A header that spells an address must not pass for a client that is listed by that address.
	if value, marked := strings.CutPrefix(key, callerkey.HeaderPrefix); marked && callerkey.NeedsPrefix(value) && !callerkey.IsAddress(value) {
		return value
	}
	if s.keysAreCredentials {
		if _, token := callerkey.Split(key); !callerkey.IsAddress(token) {
			return token
		}
	}
	return key
}

// forgetResolved also drops the request's own labels, to which no reference may be kept.
func (r *Reservation) forgetResolved() {
	clear(r.resolvedLabels)
	r.resolvedLabels, r.resolvedKeys = r.resolvedLabels[:0], r.resolvedKeys[:0]
}
